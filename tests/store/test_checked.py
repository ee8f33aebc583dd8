"""No way of reading gives a damaged blob's bytes as data."""

from pathlib import Path

import pytest

from shardline.errors import StoreError
from shardline.inspection.show import show
from shardline.store import FEATURES, VALUE, checked
from tests.store.damage import flip, shard

READERS = {
    "feed": lambda data: list(data.feed(1).epoch()),
    "feed in order": lambda data: list(data.feed(1, shuffle=False).epoch()),
    "feed by window": lambda data: list(data.feed(1, window=2, shards_at_once=1).epoch()),
    "feed without a thread": lambda data: list(data.feed(1, prefetch=0).epoch()),
    "to_arrow": lambda data: data.to_arrow(),
    "to_huggingface": lambda data: data.to_huggingface(),
    "show": lambda data: show(data.manifest_uri),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_flipped_bit_in_a_shard_is_named(built, reader):
    data, path = built.open(), shard(built, 1)
    data.to_arrow()  # having been sound once does not vouch for it
    flip(path)
    with pytest.raises(StoreError, match=f"{path.name} is damaged"):
        READERS[reader](data)


def test_rows_set_aside_and_fitted_values_are_checked(built):
    built.edit("steps.py", "v * n", "n // (v - 1)")
    built.settings["stages"][1]["max_bad_rows"] = 1
    built.configure().materialize()
    data = built.open()
    flip(built.store / data.manifest.set_aside[0].parts[-1].blob.path)
    with pytest.raises(StoreError, match="is damaged"):
        data.set_aside()
    (built.store / data.store.latest("test", "total", "train").files[VALUE].path).write_text("7")
    with pytest.raises(StoreError, match="is damaged"):
        show(built.config, stage="total")


def test_an_export_is_checked_before_tensorflow_reads_it(built):
    built.configure(export=["tfrecord"]).materialize()
    data = built.open()
    flip(path := Path(data.files("tfrecord")[2]))
    with pytest.raises(StoreError, match=f"{path.name} is damaged"):
        data.tfrecord_feed(1).to_tf()
    flip(built.store / data.manifest.files[FEATURES].path)
    with pytest.raises(StoreError, match="json is damaged"):
        _ = data.features


def test_a_process_checks_a_shard_once(built, monkeypatch):
    read, digest = [], checked.digest_file
    monkeypatch.setattr(
        checked, "digest_file", lambda *given: read.append(given[0]) or digest(*given)
    )
    for _ in range(2):
        list(built.open().feed(1, window=1).repeat(9))
        built.open().to_arrow()
    assert sorted(read) == sorted(
        shard(built, index) for index in range(3)
    )  # the run read the rest


def test_a_feed_in_order_gives_the_rows_after_a_damaged_shard_that_it_skips(built):
    flip(shard(built, 0))
    batches = built.open().feed(1, shuffle=False).epoch(start_step=1)
    assert [batch["w"].item() for batch in batches] == [4, 6]
