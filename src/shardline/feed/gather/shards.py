"""The data behind a feed, and the checks that make it safe to read by address."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import StoreError
from shardline.feed.gather.columns import Column, offset_size
from shardline.feed.gather.memory import ALIGNMENT
from shardline.feed.order.schedule import Indices
from shardline.formats.arrow import one_array

Parts = Sequence[tuple[pa.Table, Indices | None]]


@dataclass(frozen=True)
class Shards:
    """A dataset as the feed sees it.

    `load(i)` gives shard `i` as a memory-mapped table of `rows[i]` rows with exactly `schema`, in
    one record batch. The feed keeps the table, so it should hold no open file. `load` is called
    from background threads. `digest` identifies the data.

    In place of one table, `load` may give a list of `(table, rows)` that has the feed's columns
    among its tables. `rows` are the numbers of those rows that make up the shard, or None for all.

    `expect(indices)` announces the shards that a pass needs now and next, in that order, so that a
    cache can fetch them ahead. With `shards_at_once` the pass has let go of all others by then.
    `load` may block; `expect` should not.

    `load_by(i)` is like `load`, but need give only the column that a mix divides the rows by.
    """

    schema: pa.Schema
    rows: Sequence[int]
    load: Callable[[int], pa.Table | Parts]
    digest: str
    expect: Callable[[Sequence[int]], None] | None = None
    load_by: Callable[[int], pa.Table | Parts] | None = None


class Picked(NamedTuple):
    """A shard's column: `rows` of `array`, in any order and perhaps repeated, or else all of it."""

    array: pa.Array
    rows: NDArray[np.int32] | None
    part: int


def load_columns(shards: Shards, index: int, columns: Sequence[Column]) -> dict[str, Picked]:
    """`columns` of shard `index`, checked as far as reading them by address requires."""
    loaded = shards.load(index)
    names, picked = {column.name for column in columns}, {}
    narrowed: dict[int, NDArray[np.int32]] = {}  # parts under one selection go on sharing it
    is_whole = isinstance(loaded, pa.Table)
    parts: Parts = [(loaded, None)] if is_whole else loaded
    for part, (table, rows) in enumerate(parts):
        _check(shards, index, table, rows, is_whole=is_whole)
        own = None if rows is None else narrowed.setdefault(id(rows), rows.astype(np.int32))
        for name in names.intersection(table.schema.names):
            picked[name] = Picked(_aligned(one_array(table[name])), own, part)
    if lacking := names - picked.keys():
        raise StoreError(f"shard {index} lacks the column {min(lacking)!r}. Build the data again.")
    return picked


def offsets_of(array: pa.Array) -> NDArray[np.integer]:
    """Where each list, text or bytes begins, and where the last ends. They are not copied."""
    size = offset_size(array.type)
    return np.frombuffer(array.buffers()[1], f"i{size}", len(array) + 1, array.offset * size)


def check_spans(column: Column, offsets: NDArray[np.integer], rows: Indices | slice) -> None:
    """Offsets come from a file, and must not lead a read of `rows` outside of their buffer."""
    starts, ends = offsets[:-1][rows], offsets[1:][rows]
    if ((starts < 0) | (ends < starts) | (ends > offsets[-1])).any():
        raise StoreError(f"a shard is damaged in column {column.name!r}. Build the data again.")


def _aligned(array: pa.Array) -> pa.Array:
    """A mapped file's buffers always are. One that views other memory may need a copy."""
    addresses = (buffer.address for buffer in array.buffers() if buffer)
    return pa.concat_arrays([array]) if any(at % ALIGNMENT for at in addresses) else array


def _check(
    shards: Shards, index: int, table: pa.Table, rows: Indices | None, *, is_whole: bool
) -> None:
    try:
        table.validate()
    except pa.ArrowInvalid as error:
        raise StoreError(f"shard {index} is damaged ({error}). Build the data again.") from None
    if rows is not None and len(rows) and not 0 <= rows.min() <= rows.max() < len(table):
        raise StoreError(f"shard {index} selects rows that it lacks. Build the data again.")
    count, schema = len(table if rows is None else rows), shards.schema
    fits = table.schema.equals(schema) if is_whole else all(_has(schema, f) for f in table.schema)
    if count != shards.rows[index] or not fits:
        raise StoreError(
            f"shard {index} should hold {shards.rows[index]} rows of {_brief(schema)}, but "
            f"holds {count} of {_brief(table.schema)}. Build the data again."
        )


def _has(schema: pa.Schema, field: pa.Field) -> bool:
    place = schema.get_field_index(field.name)
    return place >= 0 and schema.field(place).type == field.type


def _brief(schema: pa.Schema) -> str:
    return "(" + ", ".join(f"{field.name}: {field.type}" for field in schema) + ")"
