"""Which `tf.train.Feature` holds each Arrow type, and the JSON description that says so."""

import enum
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.errors import DataError
from shardline.formats.schema import is_bytes, is_list, is_text, schema_from_text, schema_to_text

VERSION = 1
"""Goes up whenever the same table would give other bytes or another description."""

MAX_FEATURES = 10_000
MAX_RECORD_BYTES = 2**31 - 1  # protobuf's own limit


class Kind(enum.IntEnum):
    """The lists that a `tf.train.Feature` can hold, by their protobuf field numbers."""

    BYTES_LIST = 1
    FLOAT_LIST = 2
    INT64_LIST = 3

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Feature:
    """One column: each row is an array of `shape`, whose first size is None if it varies."""

    name: str
    kind: Kind
    element: pa.DataType
    shape: tuple[int | None, ...]

    @property
    def variable(self) -> bool:
        return None in self.shape

    @property
    def width(self) -> int:
        """The elements in a row or, where the length varies, in each of its items."""
        return math.prod(size for size in self.shape if size is not None)

    @property
    def raw(self) -> bool:
        """Whether a row's elements are stored as one bytes value."""
        return self.kind is Kind.BYTES_LIST and self.element == pa.uint8()


def describe(schema: pa.Schema) -> dict[str, Any]:
    """What a reader needs to parse the records and restore `schema`, as JSON values.

    Raises DataError for a column whose type a `tf.train.Example` cannot hold.
    """
    features = {
        feature.name: {
            "kind": str(feature.kind),
            "dtype": _dtype(feature.element),
            "shape": list(feature.shape),
            "raw": feature.raw,
        }
        for feature in features_of(schema)
    }
    return {"version": VERSION, "features": features, "schema": schema_to_text(schema)}


def described_schema(description: dict[str, Any], name: str) -> pa.Schema:
    """The schema that `describe` was given, for the file called `name`."""
    if description.get("version") != VERSION or "schema" not in description:
        raise DataError(
            f"{name}: the description of its features is not one of Shardline's, version "
            f"{VERSION}. Export the data again, or read it without a description."
        )
    return schema_from_text(description["schema"])


def features_of(schema: pa.Schema) -> list[Feature]:
    if len(schema) > MAX_FEATURES:
        raise DataError(
            f"{len(schema):,} columns are more than the {MAX_FEATURES:,} that a TFRecord file "
            "may have. Join them into list columns."
        )
    for name, count in Counter(schema.names).items():
        if count > 1:
            raise DataError(f"{count} columns are named {name!r}. Give each its own name.")
    return [_feature(field) for field in schema]


def _feature(field: pa.Field) -> Feature:
    def refusal(advice: str) -> DataError:
        return DataError(
            f"column {field.name!r} is {field.type}, which TFRecord cannot keep exactly. {advice}"
        )

    element = field.type
    shape: list[int | None] = []
    while True:
        if pa.types.is_dictionary(element):
            pass
        elif is_list(element):
            shape.append(None)
        elif pa.types.is_fixed_size_list(element):
            shape.append(element.list_size)
        elif isinstance(element, pa.FixedShapeTensorType):
            if element.permutation and element.permutation != sorted(element.permutation):
                raise refusal("Make it row-major with numpy.ascontiguousarray.")
            shape.extend(element.shape)
        else:
            break
        element = element.value_type

    if None in shape[1:]:
        raise refusal(
            "If the inner lists have one length n, cast them to pa.list_(type, n) or return "
            "NumPy arrays; if not, flatten them and keep their lengths in a second column."
        )
    if 0 in shape:
        raise refusal("It has a dimension of size 0: cast it to a plain list, or remove it.")
    if pa.types.is_struct(element):
        raise refusal("Give each field a column of its own, as Table.flatten() does.")
    if pa.types.is_decimal(element):
        raise refusal("Cast it to string to keep every digit, or to float32.")
    kind = _kind(element)
    if kind is None:
        raise refusal("Cast it to integers, floats, text, bytes or a list of them, or remove it.")
    if element == pa.uint8() and shape and None not in shape:
        kind = Kind.BYTES_LIST
    return Feature(field.name, kind, element, tuple(shape))


def _kind(element: pa.DataType) -> Kind | None:
    if pa.types.is_floating(element):
        return Kind.FLOAT_LIST
    if pa.types.is_integer(element) or pa.types.is_boolean(element):
        return Kind.INT64_LIST
    if pa.types.is_temporal(element) and not pa.types.is_interval(element):
        return Kind.INT64_LIST
    if _dtype(element) in ("string", "bytes", "null"):
        return Kind.BYTES_LIST
    return None


def _dtype(element: pa.DataType) -> str:
    """NumPy's name for a number, `string` or `bytes` for any layout of those, else Arrow's name."""
    if pa.types.is_floating(element):
        return f"float{element.bit_width}"
    if is_text(element) or element == pa.string_view():
        return "string"
    if is_bytes(element) or element == pa.binary_view() or pa.types.is_fixed_size_binary(element):
        return "bytes"
    return str(element)
