"""Rows that failed in an outage come back."""

import pytest

from shardline import StageError
from tests.projects import ran, reasons

CODE = """
    import json, random
    OWN = random.Random(0)

    def f(batch, down, log, rng):
        with open(log, "a") as file:
            print(*batch["v"], file=file)
        if set(batch["v"]) & set(json.load(open(down))):
            raise ConnectionError("down")
        return RESULT
"""
RESULTS = {
    "a row each": '{"w": [v * 2 for v in batch["v"]]}',
    "other counts": '{"v": [v for v in batch["v"] for _ in range(v % 3)]}',
}
RANDOM = {
    name: f'{{"w": [{name}.random() for v in batch["v"]]}}' for name in ("rng", "random", "OWN")
}


@pytest.fixture
def outage(project, tmp_path):
    down, log = tmp_path / "down", tmp_path / "log"

    def begin(rows, budget, result=RESULTS["a row each"]):
        project.data(*([{"v": v} for v in range(at, at + 8)] for at in (0, 8, 16)))
        args = {"down": str(down), "log": str(log)}
        project.map(CODE.replace("RESULT", result), args=args, max_bad_rows=budget, batch_size=4)
        down.write_text(str(rows))

    def end():
        down.write_text("[]")
        log.write_text("")
        return lambda: sorted(map(int, log.read_text().split()))

    return begin, end


def clean_digest(project):
    from shardline import open_dataset

    project.materialize({"store": "clean"})
    return open_dataset(project.config, overrides={"store": "clean"}).digest


def test_a_run_over_budget_tries_those_rows_again(project, outage):
    begin, end = outage
    begin([1, 2, 9, 10], budget=3)
    for _ in range(2):
        with pytest.raises(StageError, match="more than 3 rows failed"):
            project.materialize()
    seen = end()
    assert reasons(project.plan(), "m") == ["rows that were set aside are tried again"]
    assert ran(project.materialize()) == {"m": 2}
    assert seen() == [1, 2, 9, 10]
    assert project.open().digest == clean_digest(project)


@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_the_flag_retries_the_rows_set_aside_alone(project, outage, result):
    begin, end = outage
    lost = [0, 3, 4, 7, *range(16, 24)]
    begin(lost, budget=20, result=result)
    project.materialize()
    seen = end()
    assert project.materialize().stages[1].rows_set_aside == len(lost)
    assert ran(project.plan(retry_set_aside=True)) == {"m": 2}
    assert project.materialize(retry_set_aside=True).stages[1].rows_set_aside == 0
    assert seen() == lost
    assert project.materialize(retry_set_aside=True).is_cached
    assert project.open().digest == clean_digest(project)


def test_rows_that_fail_again_can_be_retried_later(project, outage):
    begin, end = outage
    begin([1, 2, 6], budget=5)
    project.materialize()
    begin([2], budget=5)
    project.materialize(retry_set_aside=True)
    assert project.open().set_aside()["v"].to_pylist() == [2]
    end()
    project.materialize(retry_set_aside=True)
    assert project.open().digest == clean_digest(project)


@pytest.mark.parametrize("result", RANDOM.values(), ids=RANDOM)
def test_random_numbers_come_out_as_in_a_clean_build(project, outage, result):
    begin, end = outage
    begin([1], budget=5, result=result)
    project.materialize()
    end()
    project.materialize(retry_set_aside=True)
    assert project.open().digest == clean_digest(project)
