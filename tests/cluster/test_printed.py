"""What code printed before it raised travels with the error."""

import logging
import sys

import pytest

from shardline.cluster.failures.printed import WIDTH, keeping_printed, printed_before
from shardline.errors import StageError

CODE = """
    def fail(*args, **kwargs):
        print("so far, so good")
        raise ValueError("no further")

    class Fit:
        partial = merge = finish = fail

    def rows():
        yield {"v": 1}
        fail()
"""


def kept(action, secrets=()):
    def fail():
        action()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught, keeping_printed():
        fail()
    return printed_before(caught.value, secrets)


@pytest.mark.parametrize(
    "settings",
    [
        {"stages": [{"name": "s", "map": "steps:fail"}]},
        {"stages": [{"name": "s", "filter": "steps:fail"}]},
        {"stages": [{"name": "s", "fit": "steps:Fit"}]},
        {"source": {"splits": {"train": [{"generator": "steps:rows"}]}}},
        pytest.param({"train": {"model": "steps:fail", "label": "v"}}, marks=pytest.mark.slow),
    ],
    ids=["map", "filter", "fit", "generator", "model"],
)
def test_each_kind_of_code_leaves_its_lines(project, settings):
    project.data([{"v": 1, "w": 2}]).write({"steps.py": CODE})
    with pytest.raises(StageError, match="no further") as caught:
        project.configure(**settings, feed={"batch_size": 1}).materialize(train=True)
    assert printed_before(caught.value).endswith("so far, so good")


def test_lines_are_kept_once_and_in_order_and_are_still_printed(capsys):
    def speak():
        logger = logging.Logger("alone")
        logger.addHandler(logging.StreamHandler())
        print("one")
        logger.info("two")
        print("\x1b[1m10%\r100%\x00", end="", file=sys.stderr)

    assert kept(speak) == "one\nINFO alone: two\n100%"
    assert capsys.readouterr().out == "one\n"


def test_a_long_line_is_masked_before_it_is_cut():
    start = "x" * (WIDTH - 4)
    text = kept(lambda: print(start + "open sesame" + "y" * 10**6), ["open sesame"])
    assert text == f"{start}***y…"


def test_secrets_of_the_environment_and_in_urls_are_masked(monkeypatch):
    monkeypatch.setenv("SIGNING_KEY", "first half\nsecond half")
    text = kept(lambda: print("first half\nsecond half db://me:pw@host/a?sig=abc&page=2"))
    assert text == "***\n*** db://me:***@host/a?sig=***&page=2"


def test_lines_come_back_from_a_ray_worker(project, ray_address):
    project.data([{"v": 1}]).write({"steps.py": CODE})
    project.configure(cluster="local", stages=[{"name": "s", "map": "steps:fail"}])
    with pytest.raises(StageError, match="no further") as caught:
        project.materialize()
    assert printed_before(caught.value) == "so far, so good"


def test_a_library_that_closes_the_stream_that_it_kept_leaves_the_real_one_open(capsys):
    with keeping_printed():
        stream = sys.stderr
    stream.close()
    print("still here", file=sys.stderr)
    assert capsys.readouterr().err == "still here\n"
