"""A block of `tf.train.Example` records, parsed into one flat column for each key."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.formats.tfrecord.columns import Bytes, Column, Indices, offsets_of
from shardline.formats.tfrecord.features import Kind
from shardline.formats.tfrecord.kernels import decoding
from shardline.formats.tfrecord.kernels.decoding import DELIMITED, FIXED32, MALFORMED, VARINT

# An Example holds Features (1), a map (1) from a key (1) to a Feature (2). That holds one of three
# kinds of list (1 to 3), which holds the values (1). These are the tags of those field numbers.
_FIRST, _SECOND, _THIRD = (number << 3 | DELIMITED for number in (1, 2, 3))
_VALUE_TAGS = {
    Kind.BYTES_LIST: [_FIRST],
    Kind.FLOAT_LIST: [_FIRST, 1 << 3 | FIXED32],
    Kind.INT64_LIST: [_FIRST, 1 << 3 | VARINT],
}
_NOT_AN_EXAMPLE = (
    "it is not a tf.train.Example. Convert other messages, such as a SequenceExample, first."
)


class RecordError(Exception):
    """A problem with the record at `row` of its block."""

    def __init__(self, row: int | np.integer, problem: str) -> None:
        super().__init__(problem)
        self.row = int(row)


def refuse_any(bad: NDArray[np.bool_], rows: Indices, problem: str) -> None:
    if bad.any():
        raise RecordError(rows[bad.argmax()], problem)


@dataclass(frozen=True)
class Spans:
    """Pieces of `data`, each with the row that it lies in."""

    data: Bytes
    rows: Indices
    starts: Indices
    ends: Indices

    def __getitem__(self, which: Indices | NDArray[np.bool_]) -> "Spans":
        return Spans(self.data, self.rows[which], self.starts[which], self.ends[which])

    def fields(self, allowed: list[int]) -> tuple["Spans", Indices, Indices]:
        """The fields of these messages, with the tag of each and the message that holds it."""
        parents, tags, starts, ends = decoding.split_fields(self.data, self.starts, self.ends)
        rows = self.rows[parents]
        refuse_any(~np.isin(tags, allowed, kind="sort"), rows, _NOT_AN_EXAMPLE)
        return Spans(self.data, rows, starts, ends), tags, parents

    def joined(self) -> tuple[Indices, Bytes]:
        offsets = offsets_of(self.ends - self.starts)
        return offsets, decoding.join_spans(self.data, self.starts, offsets)

    def strings(self) -> pa.Array:
        buffers = [None, *map(pa.py_buffer, self.joined())]
        return pa.Array.from_buffers(pa.large_binary(), len(self.rows), buffers)


def parse(records: Spans) -> Iterator[tuple[str, Kind | None, Column]]:
    """Each key in order of first sight, with its kind (None if no row gives one) and its values."""
    features, _, _ = records.fields([_FIRST])
    entries, _, _ = features.fields([_FIRST])
    parts, tags, parents = entries.fields([_FIRST, _SECOND])
    keys = _one_each(entries, parts[tags == _FIRST], parents[tags == _FIRST])
    values = _one_each(entries, parts[tags == _SECOND], parents[tags == _SECOND])
    names = keys.strings().dictionary_encode()
    ids = names.indices.to_numpy()
    order, bounds = np.argsort(ids, kind="stable"), offsets_of(np.bincount(ids))
    for index, key in enumerate(names.dictionary.to_pylist()):
        found = values[order[bounds[index] : bounds[index + 1]]]
        try:
            name = key.decode()
        except UnicodeDecodeError:
            raise RecordError(found.rows[0], _NOT_AN_EXAMPLE) from None
        last_in_row = np.diff(found.rows, append=-1) != 0  # as in any protobuf map, the last wins
        yield name, *_column(name, found[last_in_row], len(records.rows))


def _one_each(entries: Spans, parts: Spans, parents: Indices) -> Spans:
    """The part that each entry holds. One that protobuf left out is empty."""
    refuse_any(np.diff(parents) == 0, parts.rows, _NOT_AN_EXAMPLE)
    starts, ends = np.zeros((2, len(entries.rows)), np.int64)
    starts[parents], ends[parents] = parts.starts, parts.ends
    return Spans(entries.data, entries.rows, starts, ends)


def _column(name: str, features: Spans, rows: int) -> tuple[Kind | None, Column]:
    lists, tags, _ = features.fields([_FIRST, _SECOND, _THIRD])
    refuse_any(np.diff(lists.rows) == 0, lists.rows, _NOT_AN_EXAMPLE)
    if not len(tags):
        return None, Column.of_nulls(rows)
    kind = Kind(tags[0] >> 3)
    refuse_any(tags != tags[0], lists.rows, other_kind(name, kind))
    pieces, _, _ = lists.fields(_VALUE_TAGS[kind])
    counts, values = _values(kind, pieces)
    present = np.zeros(rows, np.bool_)
    present[lists.rows] = True
    offsets = offsets_of(counts)[offsets_of(np.bincount(pieces.rows, minlength=rows))]
    return kind, Column(present, offsets, values)


def other_kind(name: str, expected: Kind) -> str:
    return f"feature {name!r} should be of kind {expected}, and is not. Give it one kind."


def _values(kind: Kind, pieces: Spans) -> tuple[Indices, pa.Array]:
    """How many values each piece holds, and all of them. An unpacked number is a piece of one."""
    sizes = pieces.ends - pieces.starts
    if kind is Kind.BYTES_LIST:
        return np.ones_like(sizes), pieces.strings()
    if kind is Kind.FLOAT_LIST:
        refuse_any(sizes % 4 != 0, pieces.rows, _NOT_AN_EXAMPLE)
        return sizes // 4, pa.array(pieces.joined()[1].view(np.float32))
    values = np.empty(sizes.sum(), np.int64)
    counts = decoding.unpack_varints(pieces.data, pieces.starts, pieces.ends, values)
    refuse_any(counts == MALFORMED, pieces.rows, _NOT_AN_EXAMPLE)
    return counts, pa.array(values[: counts.sum()].copy())
