"""Arrow shards: IPC streams of one record batch, the layout that `datasets` also maps."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardline import digests
from shardline.errors import StoreError
from shardline.formats.arrays import selectable
from shardline.formats.casting import recast
from shardline.formats.schema import is_bytes, is_text
from shardline.formats.shapes import is_any_list


def write_arrow(table: pa.Table, path: Path) -> None:
    with path.open("wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_arrow(path: Path) -> pa.Table:
    """The table in a shard, mapped and not copied. The mapping holds no descriptor open."""
    with pa.memory_map(str(path)) as file:
        try:
            return pa.ipc.open_stream(file.read_buffer()).read_all()
        except (OSError, pa.ArrowException):
            raise StoreError(
                f"{path} is damaged. Run `shardline verify CONFIG --repair`, then the pipeline "
                "again."
            ) from None


def digest_table(table: pa.Table) -> str:
    """A digest of names, types and values. Chunks, slices and bytes under nulls do not count."""
    state = digests.new_hash()
    for field, column in zip(table.schema, table.columns, strict=True):
        _update(state, f"{field.name!r}:{field.type}", column)
    return digests.finish(state)


def digest_column(column: pa.ChunkedArray) -> str:
    """A digest of one column's type and values, under the same rules as `digest_table`."""
    _update(state := digests.new_fast_hash(), str(column.type), column)
    return digests.finish(state)


def _update(state: digests.Hash, heading: str, column: pa.ChunkedArray) -> None:
    state.update(heading.encode())
    for part in _content(one_array(column)):
        state.update(part)


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """Like `combine_chunks`, but it does not copy a lone chunk, or fail on empty tensor columns."""
    if not column.num_chunks:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def row_sizes(table: pa.Table) -> npt.NDArray[np.int64]:
    """About how many bytes each row holds, from its values alone."""
    sizes = np.zeros(len(table), np.int64)
    for column in table.columns:
        if len(column):
            sizes += np.concatenate([_sizes(chunk) for chunk in column.chunks])
    return sizes


def _content(array: pa.Array) -> Iterator[bytes | memoryview]:
    """The bytes that say what `array` holds, in one canonical form."""
    array = plain(array)
    yield np.array([len(array), array.null_count], np.int64).tobytes()
    if array.null_count:
        yield np.packbits(array.is_valid().to_numpy(zero_copy_only=False)).tobytes()
        array = selectable(array).drop_null()
    kind = array.type
    if len(array) == 0:
        return
    if is_any_list(kind):
        yield lengths_of(array).tobytes()
        yield from _content(array.flatten())
    elif pa.types.is_struct(kind):
        for child in array.flatten():
            yield from _content(child)
    else:
        if is_text(kind) or is_bytes(kind):
            yield lengths_of(array).tobytes()
        yield value_bytes(array)


def value_bytes(array: pa.Array) -> bytes | memoryview:
    """The values of a plain array that is not nested and has no nulls, end to end."""
    kind = array.type
    if pa.types.is_boolean(kind):
        return array.to_numpy(zero_copy_only=False).tobytes()
    *_, offsets, data = array.buffers()
    if is_text(kind) or is_bytes(kind):
        is_large = pa.types.is_large_string(kind) or pa.types.is_large_binary(kind)
        ends = np.frombuffer(
            offsets, np.int64 if is_large else np.int32, array.offset + len(array) + 1
        )
        start, end = ends[array.offset], ends[-1]
    else:
        start, end = array.offset * kind.byte_width, (array.offset + len(array)) * kind.byte_width
    return memoryview(data or b"").cast("B")[start:end]


def _sizes(array: pa.Array) -> npt.NDArray[np.int64]:
    array = plain(array)
    kind = array.type
    if is_any_list(kind):
        lengths = lengths_of(array)
        if pa.types.is_primitive(kind.value_type) and not pa.types.is_null(kind.value_type):
            return lengths * max(1, kind.value_type.bit_width // 8)
        before = np.concatenate([[0], np.cumsum(_sizes(array.flatten()))])
        return np.diff(before[np.cumsum(lengths)], prepend=0)
    if pa.types.is_struct(kind):
        return sum(map(_sizes, array.flatten()), np.zeros(len(array), np.int64))
    if is_text(kind) or is_bytes(kind):
        return lengths_of(array) + 4
    return np.full(len(array), 0 if pa.types.is_null(kind) else max(1, kind.bit_width // 8))


def lengths_of(array: pa.Array) -> npt.NDArray[np.int64]:
    import pyarrow.compute as pc  # slow to import, and a plan measures nothing

    measure = pc.list_value_length if pa.types.is_nested(array.type) else pc.binary_length
    lengths = measure(array)
    return (lengths.fill_null(0) if array.null_count else lengths).to_numpy().astype(np.int64)


def plain(array: pa.Array) -> pa.Array:
    """The same values in one of the few layouts that the functions above know."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)  # Arrow cannot take from views
    if pa.types.is_map(kind):
        return recast(array, pa.list_(pa.struct([kind.key_field, kind.item_field])))
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return array.cast(pa.large_binary())
    return array
