"""Rows as the model got them in training: padded or collated by the feed itself."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.api.serving.code import Code
from shardline.api.serving.description import Batching
from shardline.feed import Batch, Feed, Shards
from shardline.feed.gather.columns import VALID
from shardline.usercode.code import blame


class Batcher:
    def __init__(self, folder: Path, batching: Batching) -> None:
        self._batching = batching
        if batching.collate:
            with blame("feed.collate"):
                self._code = Code(folder, batching.collate)
                self._function = self._code.build()

    def __call__(self, table: pa.Table) -> Iterator[Batch]:
        size = self._batching.batch_size
        return (self.one(table.slice(start, size)) for start in range(0, len(table), size))

    def one(self, table: pa.Table) -> Batch:
        """Makes one batch of all the rows."""
        batching, there = self._batching, table.schema.names
        table = table.select([name for name in batching.columns or there if name in there])
        pad_value = batching.pad_value
        if isinstance(pad_value, dict):
            pad_value = {name: v for name, v in pad_value.items() if name in table.schema.names}
        feed = Feed(
            Shards(table.schema, [len(table)], lambda _: table, digest=""),
            batch_size=len(table),
            shuffle=False,
            drop_remainder=not batching.collate,  # which may look for the flags in `valid`
            rank=0,
            world_size=1,
            pad_value=pad_value,
            pad_to_multiple=batching.pad_to_multiple,
            masks=batching.masks,
            collate=self._collate if batching.collate else None,
            prefetch=0,
        )
        [batch] = feed.epoch(0)
        return {name: v for name, v in batch.items() if not (batching.collate and name == VALID)}

    def _collate(self, batch: dict[str, Any]) -> Any:
        with blame("feed.collate"), self._code.running():
            return self._function(batch)
