"""A column that user code returns, as Arrow, with no value changed on the way."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.formats.arrays import from_numpy
from shardline.formats.casting import recast, without_views
from shardline.formats.python import to_python
from shardline.formats.schema import is_list
from shardline.formats.shapes import cast, holds_arrays, is_any_list
from shardline.usercode.batches import is_same
from shardline.usercode.objects import Column, as_array, from_objects
from shardline.usercode.snapshots import owned

Read = Callable[[pa.ChunkedArray], Any]

_ARROW_ERRORS = (pa.ArrowException, NotImplementedError, OverflowError, TypeError, ValueError)


def to_arrow(
    name: str,
    values: Any,
    was: pa.DataType | None,
    read: Read = to_python,
    inputs: Iterable[pa.ChunkedArray] = (),
) -> Column:
    """A returned column, which shares memory with nothing but `inputs`.

    Values keep the type that the column `was`, if `read` gives just those values for that type.
    """
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _decoded(values) if pa.types.is_dictionary(values.type) else owned(values, inputs)
    is_array = hasattr(values, "__array__")
    is_column = np.ndim(values) > 0 if is_array else isinstance(values, Sequence)
    if isinstance(values, str | bytes) or not is_column:
        raise DataError(
            f"column {name!r} is one {type(values).__name__}. Return a list or an array with a "
            "value for each row, or set `batched: false`."
        )
    try:
        if hasattr(values, "iloc"):  # a pandas Series
            if values.dtype != object:
                return to_arrow(name, pa.array(values), was, read, inputs)
        elif is_array and (values := as_array(values)).dtype.kind not in "OS":
            return owned(_from_array(values, was, read), inputs)
        return _from_objects(values if isinstance(values, list) else list(values), was, read)
    except _ARROW_ERRORS as error:
        kinds = sorted({type(value).__name__ for value in values if value is not None})
        raise DataError(
            f"column {name!r} cannot be stored. It holds {' and '.join(kinds)} ({error}). "
            "Give it one type: numbers, text, bytes, arrays, or lists or dicts of them."
        ) from None


def _decoded(values: Column) -> Column:
    kind = without_views(values.type.value_type)  # Arrow cannot decode to a view
    return values.cast(pa.dictionary(values.type.index_type, kind)).cast(kind)


def _from_array(values: np.ndarray, was: pa.DataType | None, read: Read) -> Column:
    """The array's own type stands, but for what NumPy cannot say, such as a time zone."""
    if values.ndim > 2 and len(values) and not values.size:
        return from_objects(list(values))
    array = from_numpy(values)
    if was is None or was == array.type or (values.ndim == 1 and values.dtype.kind != "M"):
        return array
    return _as_type(values, array, was, read) or array


def _from_objects(values: list[Any], was: pa.DataType | None, read: Read) -> Column:
    try:
        array = from_objects(values)
    except _ARROW_ERRORS:
        if was is not None and (kept := _as_type(values, None, was, read)):
            return kept
        raise
    if was is None or was == array.type:
        return array
    if family(was) == family(array.type) and not holds_arrays(array.type):
        with suppress(*_ARROW_ERRORS):
            kept = recast(array, was)
            if recast(kept, array.type).equals(array):
                return kept
    return _as_type(values, array, _where_known(was, array.type), read) or array


def _as_type(values: Any, array: Column | None, kind: pa.DataType, read: Read) -> Column | None:
    """The column of `kind` that reads as exactly `values`, which `array` holds, if there is one."""
    ways = [lambda rows: pa.array(values[:rows], kind)]
    if isinstance(array, pa.Array):
        ways.insert(0, lambda rows: cast(array[:rows], kind))
    for way in ways:
        with suppress(*_ARROW_ERRORS):
            for rows in (1, len(values)):  # the first row settles most cases
                column = way(rows)
                if not is_same(list(read(pa.chunked_array([column]))), list(values[:rows])):
                    break
            else:
                return column
    return None


def _where_known(was: pa.DataType, found: pa.DataType) -> pa.DataType:
    """`was`, less the parts that hold only nulls now: other batches may give those a new type."""
    if pa.types.is_null(found):
        return found
    if pa.types.is_struct(was) and pa.types.is_struct(found) and was.names == found.names:
        pairs = zip(was, found, strict=True)
        return pa.struct([old.with_type(_where_known(old.type, new.type)) for old, new in pairs])
    if is_list(was) and is_list(found):
        member = was.value_field.with_type(_where_known(was.value_type, found.value_type))
        return pa.list_(member) if pa.types.is_list(was) else pa.large_list(member)
    return was


def family(kind: pa.DataType) -> str:
    """What Python sees of a type: `int32` and `int64` are both `int`."""
    if is_any_list(kind):
        return f"list of {family(kind.value_type)}"
    if pa.types.is_integer(kind):
        return "int"
    if pa.types.is_floating(kind):
        return "float"
    if pa.types.is_timestamp(kind):
        return f"time in {kind.tz}"
    return str(kind).removeprefix("large_").partition("[")[0]
