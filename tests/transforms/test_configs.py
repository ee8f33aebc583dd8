"""The configs that curate data, as `shardline init` gives them."""

import csv
import runpy
import shutil
from collections import Counter
from datetime import date, timedelta

import pytest

import shardline
from shardline.engine.config import load_config

INLINE = {"cluster": "inline"}


def config(project, name):
    return project.root / f"configs/{name}.yaml"


def built(project, name, split="train", stage=None):
    return shardline.open_dataset(config(project, name), split, stage).to_arrow()


@pytest.mark.parametrize("name", ["corpus", "events"])
def test_a_sample_is_what_its_generator_writes(project, tmp_path_factory, name):
    def files(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*.[cj]s*")}

    shipped, fresh = project.init().root / "data" / name, tmp_path_factory.mktemp(name)
    runpy.run_path(shutil.copy(shipped / "generate.py", fresh), run_name="__main__")
    assert files(fresh) == files(shipped) != {}


@pytest.mark.slow
def test_the_corpus_loses_just_its_planted_faults_and_no_token_uncounted(project):
    report = shardline.materialize(config(project.init(), "corpus"), INLINE)
    dropped = {stage.name: stage.rows_dropped for stage in report.stages if stage.rows_dropped}
    assert dropped == {"good": 20, "unique": 12, "distinct": 8, "clean": 5}
    assert report.warnings == []
    texts, blocks = built(project, "corpus", stage="tokenize"), built(project, "corpus")
    assert Counter(texts["origin"].to_pylist()) == {"web": 160, "books": 30}
    assert sorted(blocks.column_names) == ["input_ids", "origin"]
    tokens = sum(len(ids) + 1 for ids in texts["input_ids"].to_pylist())
    assert tokens == 128 * len(blocks) + report.stages[-1].counts["tokens dropped"]
    feed = load_config(config(project, "corpus")).feed.model_dump(exclude_unset=True)
    batches = shardline.open_dataset(config(project, "corpus")).feed(**feed).epoch(0)
    origins = Counter(origin for batch in batches for origin in batch["origin"].tolist())
    assert origins["web"] * 3 == origins["books"] * 7 > 0


def test_no_feature_sees_past_a_users_first_week_and_training_not_past_the_cut(project):
    assert not shardline.materialize(config(project.init(), "events"), INLINE).warnings
    before = {split: built(project, "events", split) for split in ("train", "validation")}
    train, validation = (table["signed_up"].to_pylist() for table in before.values())
    assert max(train) + timedelta(28) <= date(2024, 5, 1) <= min(validation)
    assert max(validation) + timedelta(28) <= date(2024, 7, 1)
    assert all(set(table["label"].to_pylist()) == {0, 1} for table in before.values())

    with (project.root / "data/events/users.csv").open() as file:
        users = [(u["user_id"], date.fromisoformat(u["signed_up"])) for u in csv.DictReader(file)]
    late = "".join(f"{day + timedelta(7)},{id_},purchase,9.5\n" for id_, day in users)
    project.write({"data/events/log/late.csv": f"day,user_id,kind,amount\n{late}"})
    shardline.materialize(config(project, "events"), INLINE)
    for split, table in before.items():
        after = built(project, "events", split)
        assert after["features"] == table["features"]
        assert set(after["label"].to_pylist()) == {1}


@pytest.mark.slow
def test_the_events_model_beats_guessing_the_commoner_label(project):
    events = config(project.init(), "events")
    report = shardline.materialize(events, INLINE, train=True)
    labels = Counter(built(project, "events", "validation")["label"].to_pylist())
    assert report.train.metrics["validation_accuracy"] > max(labels.values()) / labels.total() + 0.1
