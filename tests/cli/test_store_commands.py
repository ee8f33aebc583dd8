"""`show`, `verify` and `gc`, as they print."""

import json
import shutil

import pytest

from shardline import ConfigError, StaleError
from shardline.inspection.show import show
from tests.store.damage import flip, shard

STEPS = """
import numpy as np

def f(batch):
    if 0 in batch["v"]:
        raise ValueError("zero")
    return {"image": np.zeros((len(batch["v"]), 4, 3), np.uint8), "x": [np.nan] * len(batch["v"])}

class Words:
    def partial(self, batch):
        return {f"w{i}": i for i in range(1000)}

    def merge(self, parts):
        return parts[0]
"""


@pytest.fixture
def built(project):
    project.data([{"v": 1, "text": "[red]\x1b[2J\x9b:smile:" + "a" * 5000}, {"v": 0, "text": ""}])
    stages = [
        {"name": "words", "fit": "steps:Words"},
        {"name": "m", "map": "steps:f", "max_bad_rows": 1},
    ]
    project.write({"steps.py": STEPS}).configure(stages=stages).materialize()
    return project


def test_show_prints_data_briefly_and_as_text(built):
    done = built.cli("show", built.config)
    assert r"[red]\u001b[2J\x9b:smile:" in done.stdout
    for part in ("<uint8 tensor 4×3>", "1 row set aside", "ValueError: zero", "in/000.jsonl"):
        assert part in done.stdout
    assert len(done.stdout) < 2000
    assert "pyarrow" in done.imported
    assert done.imported.isdisjoint({"tensorflow", "prefect", "ray"})


def test_show_takes_a_manifest(built):
    card = json.loads(built.cli("show", built.open().manifest_uri, "--json").stdout)
    assert (card["rows"], card["stale"], card["samples"][0]["x"]) == (1, None, "nan")
    assert [ancestor["stage"] for ancestor in card["lineage"]] == ["source", "m"]


def test_show_gives_a_fit_in_brief(built):
    value = show(built.config, stage="words").card.value
    assert (value["w0"], value["…"]) == (0, "988 more")


def test_show_says_why_the_last_version_is_stale(built):
    assert show(built.config).stale == []
    built.edit("steps.py", "4, 3", "5, 3")
    assert show(built.config).stale == ["m (train): steps.py: f changed"]
    shutil.rmtree(built.root / "in")
    shown = show(built.config)
    assert "matches no files" in shown.stale[0]
    assert shown.card.rows == 1


def test_show_names_what_there_is(project):
    project.data([{"v": 1}])
    with pytest.raises(StaleError, match="not built"):
        show(project.config)
    with pytest.raises(ConfigError, match="The stages are source"):
        show(project.config, stage="x")
    with pytest.raises(ConfigError, match="It has train"):
        show(project.config, split="x")


def test_verify_fails_until_it_repairs(built):
    flip(shard(built, 0))
    out = built.cli("verify", built.config, status=1).stdout
    assert "shard of test: m (train), from in/000.jsonl" in out
    assert "The pipeline test is whole." in built.cli("verify", built.config, "--repair").stdout
    assert json.loads(built.cli("verify", built.config, "--json").stdout)["faults"] == []


def test_gc_reports_what_it_removes(built):
    built.materialize({"stages.m.batch_size": 1})
    built.materialize()
    assert "Would remove 2 files" in built.cli("gc", built.config, "--keep=1", "--dry-run").stdout
    report = json.loads(built.cli("gc", built.config, "--keep=1", "--json").stdout)
    assert report["removed"]["files"] == 2
