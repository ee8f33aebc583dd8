"""The data behind a feed, and the checks that make it safe to read by address."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardline.errors import StoreError
from shardline.feed.gather.columns import Column
from shardline.feed.order.schedule import Indices


@dataclass(frozen=True)
class Shards:
    """A dataset as the feed sees it.

    `load(i)` gives shard `i` as a memory-mapped table of `rows[i]` rows with exactly `schema`, in
    one record batch. The feed keeps the table, so it should hold no open file. `load` is called
    from background threads. `digest` identifies the data.

    `expect(indices)` announces the shards that a pass needs now and next, in that order, so that a
    cache can fetch them ahead. With `shards_at_once` the pass has let go of all others by then.
    `load` may block; `expect` should not.
    """

    schema: pa.Schema
    rows: Sequence[int]
    load: Callable[[int], pa.Table]
    digest: str
    expect: Callable[[Sequence[int]], None] | None = None


def load_arrays(shards: Shards, index: int, columns: Sequence[Column]) -> list[pa.Array]:
    """`columns` of shard `index`, checked as far as reading them by address requires."""
    table = shards.load(index)
    try:
        table.validate()
    except pa.ArrowInvalid as error:
        raise StoreError(f"shard {index} is damaged ({error}). Build the data again.") from None
    if len(table) != shards.rows[index] or not table.schema.equals(shards.schema):
        raise StoreError(
            f"shard {index} should hold {shards.rows[index]} rows of {_brief(shards.schema)}, but "
            f"holds {len(table)} of {_brief(table.schema)}. Build the data again."
        )
    chunks = [table[column.name] for column in columns]
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in chunks]


def check_spans(column: Column, starts: Indices, counts: Indices, limits: Indices) -> None:
    """Offsets come from a file, and must not lead a read outside of their buffer."""
    if ((starts < 0) | (counts < 0) | (counts > limits - starts)).any():
        raise StoreError(f"a shard is damaged in column {column.name!r}. Build the data again.")


def _brief(schema: pa.Schema) -> str:
    return "(" + ", ".join(f"{field.name}: {field.type}" for field in schema) + ")"
