"""What each Arrow column becomes in a batch, settled from the schema before any row is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import ConfigError
from shardline.formats.schema import is_bytes, is_list, is_text
from shardline.formats.shapes import axes_of

Batch = dict[str, NDArray[Any]]
PadValue = float | str | bytes

VALID = "valid"
MEND_NULLS = "Fill or drop them in a map stage, or leave the column out with columns=[...]."
_NESTED_LISTS = (
    " Only a row's first axis can be padded. Have the stage return a NumPy array for each row, "
    "such as `np.array(rows)` of shape (n, 65), not lists of lists. Transpose or resize it so that "
    "no other axis varies."
)


@dataclass(frozen=True)
class Column:
    """A column whose rows are one item each or, if `ragged`, a list of items.

    An item is an array of `shape`, and its scalars have the Arrow type `scalar`. An `opaque`
    column makes no array: `scalar` is its whole type, and `collate` gets it as Python values.
    """

    name: str
    scalar: pa.DataType
    shape: tuple[int, ...] = ()
    ragged: bool = False
    pad_value: PadValue = 0
    opaque: bool = False
    list_offset_size: int = 4

    @cached_property
    def holds_numbers(self) -> bool:
        return _is_number(self.scalar)

    @cached_property
    def holds_strings(self) -> bool:
        return is_text(self.scalar) or is_bytes(self.scalar)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(
            object if self.holds_strings or self.opaque else self.scalar.to_pandas_dtype()
        )

    @cached_property
    def item_size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def item_bytes(self) -> int:
        return self.item_size * self.dtype.itemsize

    @property
    def mask(self) -> "Column":
        return Column(f"{self.name}_mask", pa.bool_(), ragged=True)


def select(
    schema: pa.Schema,
    names: Sequence[str] | None,
    pad_value: float | Mapping[str, PadValue],
    *,
    collated: bool = False,
) -> list[Column]:
    """The columns called `names`, or all. Raises ConfigError for one that cannot be batched."""
    if names is None:
        names = schema.names
    if isinstance(names, str) or not names:
        raise ConfigError(f"columns={names!r}: give a list of one or more of {schema.names}.")
    require_known("columns", names, schema.names)
    if isinstance(pad_value, Mapping):
        lists = [field.name for field in schema if is_list(field.type)]
        require_known("pad_value", list(pad_value), lists)
    elif not isinstance(pad_value, Real):
        raise ConfigError(f"pad_value={pad_value!r}: give a number, or a mapping by column.")
    columns = [_describe(schema.field(name)) for name in dict.fromkeys(names)]
    if collated:
        return columns
    for column in columns:
        if column.opaque:
            raise ConfigError(
                f"column {column.name!r} is {column.scalar}, which cannot be batched. Leave it out "
                "with columns=[...], give a `collate` function, or have a map stage turn it into "
                "numbers, booleans, text or bytes: one a row, an array of fixed shape, or a list."
                + (_NESTED_LISTS if len(axes_of(column.scalar)[0]) > 1 else "")
            )
    return [_with_pad_value(column, pad_value) if column.ragged else column for column in columns]


def measurable(schema: pa.Schema, name: str) -> Column:
    """The column `name`, for `bucket_by`. Raises ConfigError unless its rows have a length."""
    require_known("bucket_by", [name], schema.names)
    column = _describe(schema.field(name))
    if not (column.ragged or (column.holds_strings and not column.shape)):
        raise ConfigError(
            f"bucket_by={name!r}, which is {schema.field(name).type}. "
            "Name a column of text, or of lists that can be padded."
            + (_NESTED_LISTS if column.opaque and len(axes_of(column.scalar)[0]) > 1 else "")
        )
    return column


def with_added(columns: list[Column], *, masks: bool, valid: bool) -> list[Column]:
    """All that a batch holds: `columns`, and those that the feed adds."""
    added = [(column.mask, "masks=True") for column in columns if masks and column.ragged]
    if valid:
        added.append((Column(VALID, pa.bool_()), "drop_remainder=False"))
    for new, option in added:
        if any(column.name == new.name for column in columns):
            raise ConfigError(
                f"{option} adds a column {new.name!r}, but the data has one of that name. "
                "Rename it in a map stage, or leave it out with columns=[...]."
            )
    return columns + [new for new, _ in added]


def require_known(option: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(f"{option} names {name!r}. Choose from the columns {list(known)}.")


def offset_size(kind: pa.DataType) -> int:
    """The bytes in each offset of a list, text or bytes."""
    large = (pa.types.is_large_list, pa.types.is_large_string, pa.types.is_large_binary)
    return 8 if any(is_large(kind) for is_large in large) else 4


def _describe(field: pa.Field) -> Column:
    ragged = is_list(field.type)
    kind = field.type.value_type if ragged else field.type
    shape: list[int] = []
    while pa.types.is_fixed_size_list(kind):
        shape.append(kind.list_size)
        kind = kind.value_type
    if isinstance(kind, pa.FixedShapeTensorType):
        if not _is_row_major(kind):
            raise ConfigError(
                f"column {field.name!r} holds tensors with their axes permuted ({kind.permutation})"
                ". Store `np.ascontiguousarray` of them, or leave it out with columns=[...]."
            )
        shape.extend(kind.shape)
        kind = kind.value_type
    column = Column(
        field.name, kind, tuple(shape), ragged, list_offset_size=offset_size(field.type)
    )
    if column.holds_numbers or pa.types.is_boolean(kind) or column.holds_strings:
        return column
    return Column(field.name, field.type, opaque=True)


def _with_pad_value(column: Column, given: float | Mapping[str, PadValue]) -> Column:
    blank: PadValue = "" if is_text(column.scalar) else b"" if is_bytes(column.scalar) else 0
    if isinstance(given, Mapping):
        value = given.get(column.name, blank)
    else:
        value = given if column.holds_numbers else blank
    if not (isinstance(value, type(blank)) if column.holds_strings else _fits(value, column.dtype)):
        raise ConfigError(
            f"pad_value {value!r} does not fit column {column.name!r}, which holds "
            f"{column.scalar}. Give it its own, such as pad_value={{{column.name!r}: {blank!r}}}."
        )
    return replace(column, pad_value=value)


def _fits(value: Any, dtype: np.dtype[Any]) -> bool:
    if not isinstance(value, int | float | np.integer | np.floating):
        return False
    if dtype.kind == "f":
        return not math.isfinite(value) or math.fabs(value) <= float(np.finfo(dtype).max)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return float(value).is_integer() and low <= int(value) <= high


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _is_row_major(tensor: pa.FixedShapeTensorType) -> bool:
    return tensor.permutation is None or tensor.permutation == sorted(tensor.permutation)
