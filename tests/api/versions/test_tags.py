import json
import shutil
from pathlib import Path

import pytest

import shardline
from shardline import ConfigError, StaleError
from shardline.api.gc import gc
from shardline.api.verify import repair, verify
from shardline.errors import StoreError
from tests.store.damage import flip, shard

TRIPLE = {"stages.m.args.n": 3}


def move_on(project, **options):
    project.data([{"v": 7}], [{"v": 8}]).materialize(**options)
    return gc(project.config, keep=1, unfinished_days=0)


def test_gc_keeps_all_that_a_tag_needs_until_it_is_deleted(trainable):
    config = trainable.configure(export=["tfrecord"]).config
    model = trainable.materialize(train=True).train.model
    assert shardline.tag(config, "v1.0").model == model
    assert move_on(trainable, train=True).by_folder["blobs"].files == 0
    assert verify(config).ok

    data = shardline.open_dataset(config, version="v1.0")
    assert (data[:], len(data.files("tfrecord"))) == ({"v": [1, 2], "w": [2, 4]}, 2)
    assert (
        shardline.open_dataset(config, stage="some", version="v1.0").dropped()["v"][0].as_py() == 0
    )
    assert trainable.data([{"v": 0}, {"v": 1}], [{"v": 2}]).plan().is_cached

    shardline.untag(config, "v1.0")
    move_on(trainable, train=True)
    assert not Path(model).exists()


@pytest.mark.slow
def test_tags_are_listed_moved_only_on_purpose_and_deleted(built):
    def tag(*arguments, status=0):
        done = built.cli("tag", built.config, *arguments, "--json", status=status)
        return done.stderr if status else json.loads(done.stdout)

    first = tag("best")["id"]
    assert shardline.tag(built.config, "best").id == first
    built.materialize(TRIPLE)
    assert "--move" in tag("best", "--set", "stages.m.args.n=3", status=2)
    shardline.tag(built.config, "old", "best")
    second = tag("best", "--move", "--set", "stages.m.args.n=3")["id"]
    assert [(own["name"], own["id"]) for own in tag()["tags"]] == [("best", second), ("old", first)]
    tag("old", "--delete")
    assert [version.tags for version in shardline.log(built.config)] == [["best"], []]
    with pytest.raises(ConfigError, match=r"no tag 'old'. Its tags are best"):
        shardline.untag(built.config, "old")


def test_stale_data_is_refused_and_a_stale_model_is_left_out(trainable, caplog):
    trainable.materialize(train=True)
    with pytest.raises(StaleError, match="n 2 → 3"):
        shardline.tag(trainable.config, "v1", overrides=TRIPLE)
    assert shardline.tags(trainable.config) == {}
    tagged = shardline.tag(trainable.config, "v1", overrides={"train.epochs": 9})
    assert (tagged.model, tagged.reasons[-1]) == (None, "train: the model no longer holds")
    assert "holds no model" in caplog.text


def test_a_version_that_no_run_has_stored_can_be_tagged(built):
    built.edit("pipeline.yaml", '"m"', '"renamed"')
    assert shardline.tag(built.config, "v1").reasons == ["renamed: added", "m: removed"]
    move_on(built)
    assert shardline.open_dataset(built.config, stage="renamed", version="v1")["w"] == [2, 4]


@pytest.mark.parametrize(
    "name",
    ["2025-06-30", "2025-06-30T14", "deadbeef", "../x", "a/b", ".", "", "a b", "v\n", "x" * 65],
)
def test_a_name_that_looks_like_a_date_an_id_or_a_path_is_refused(project, name):
    with pytest.raises(ConfigError, match="cannot be a tag"):
        shardline.tag(project.config, name)


def test_verify_names_the_tag_that_a_bad_file_harms(built):
    shardline.tag(built.config, "v1")
    blob = shard(built, 0)
    move_on(built)
    flip(blob)
    assert "in an older version, tagged v1" in built.cli("verify", built.config, status=1).stdout
    assert not repair(built.config).ok


@pytest.mark.parametrize("lost", ["tag", "manifest"])
def test_gc_removes_nothing_while_it_cannot_tell_what_a_tag_needs(built, lost):
    shardline.tag(built.config, "v1")
    manifest = Path(built.open().manifest_uri)
    move_on(built)
    flip(built.store / "tags/test/v1.json") if lost == "tag" else manifest.unlink()
    assert not repair(built.config).ok
    with pytest.raises(StoreError, match="tag v1 of test is damaged, or has lost a manifest"):
        gc(built.config)
    shardline.untag(built.config, "v1")
    assert gc(built.config, keep=1).removed.files
    assert verify(built.config).ok


def test_a_model_or_a_copy_of_it_leads_to_the_data_that_trained_it(trainable):
    config = trainable.config
    with pytest.raises(ConfigError, match="no model in version"):
        shardline.training_data(config)
    model = trainable.materialize(train=True).train.model
    copy = shutil.copy(model, trainable.root / "served")
    shardline.tag(config, "v1")
    move_on(trainable, train=True)

    for way in ({"model": model}, {"model": copy}, {"version": "v1"}):
        assert shardline.training_data(config, **way)["train"]["w"] == [2, 4]
    assert shardline.training_data(config)["train"]["w"] == [14, 16]
    traced = json.loads(trainable.cli("trace", config, "--model", copy, "--json").stdout)
    assert shardline.Dataset.open(traced["splits"]["train"]["manifest"])["w"] == [2, 4]
    with pytest.raises(StoreError, match="no model identical to"):
        shardline.training_data(config, config)


def test_versions_and_tags_work_on_s3(built, s3_prefix):
    built.configure(store=s3_prefix).materialize()
    shardline.tag(built.config, "v1")
    move_on(built)
    with pytest.raises(ConfigError, match="names version"):
        shardline.tag(built.config, "v1")
    assert [version.tags for version in shardline.log(built.config)] == [[], ["v1"]]
    data = shardline.open_dataset(built.config, version="v1")
    assert (data["w"], str(data.source_of(0))) == ([2, 4], "row 2 of in/000.jsonl")
