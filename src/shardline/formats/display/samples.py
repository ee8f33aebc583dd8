"""Rows and fitted values in brief: JSON of a bounded size, whatever they hold."""

import math
import re
from collections.abc import Mapping, Sequence, Set
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.formats.display.pictures import Thumbnail, thumbnail

CHARACTERS = 120
ITEMS = 12

# Spaces of any width, the joiners and marks that scripts are spelt with, and emoji of any age.
_PART_OF_WRITING = re.compile(
    "[\xa0\u061c\u2000-\u200a\u200c-\u200f\u202f\u3000\U0001f000-\U0001faff\U000e0020-\U000e007f]"
)


def sample_rows(table: pa.Table, count: int, *, pictures: bool = False) -> list[dict[str, Any]]:
    """The first `count` rows in brief. With `pictures`, an image comes as a `Thumbnail`."""

    def brief(cell: pa.Scalar) -> Any:
        return Thumbnail(uri) if pictures and (uri := thumbnail(cell)) else _cell(cell)

    head = table.slice(0, count)
    return [
        {name: brief(head[name][row]) for name in head.schema.names} for row in range(len(head))
    ]


def is_readable(character: str) -> bool:
    return character.isprintable() or bool(_PART_OF_WRITING.match(character))


def visible(text: str) -> str:
    """The text with control characters escaped, so that a terminal does not obey them."""
    return "".join(c if is_readable(c) else c.encode("unicode_escape").decode() for c in text)


def column_types(schema: pa.Schema) -> dict[str, str]:
    return {field.name: _type_name(field.type) for field in schema}


def in_brief(value: Any, items: int = ITEMS) -> Any:
    """Long texts and collections end in a count of the rest. Tensors and bytes give their size."""
    inner = max(1, items // 2)
    match value:
        case None | bool() | int():
            return value
        case float() if math.isfinite(value):
            return value
        case str():
            rest = len(value) - CHARACTERS
            return f"{value[:CHARACTERS]}… ({rest:,} more)" if rest > 0 else value
        case bytes():
            return f"<{len(value):,} bytes>"
        case np.ndarray():
            small = value.ndim <= 1 and value.size <= items
            return in_brief(value.tolist(), items) if small else _tensor(value.dtype, value.shape)
        case Mapping():
            shown = {str(in_brief(k)): in_brief(v, inner) for k, v in islice(value.items(), items)}
            return shown | ({"…": f"{len(value) - items:,} more"} if len(value) > items else {})
        case Sequence() | Set():
            more = [f"… ({len(value) - items:,} more)"] if len(value) > items else []
            return [in_brief(item, inner) for item in islice(value, items)] + more
    return in_brief(str(value))


def _cell(cell: pa.Scalar) -> Any:
    if cell.is_valid and isinstance(cell.type, pa.FixedShapeTensorType):
        return _type_name(cell.type)
    if cell.is_valid and pa.types.is_temporal(cell.type) and getattr(cell.type, "unit", "") == "ns":
        return cell.cast(pa.string()).as_py()  # finer than Python's own times
    return in_brief(cell.as_py())


def _type_name(kind: pa.DataType) -> str:
    if isinstance(kind, pa.FixedShapeTensorType):
        return _tensor(kind.value_type, kind.shape)
    return str(kind)


def _tensor(kind: object, shape: Sequence[int]) -> str:
    return f"<{kind} tensor {'×'.join(map(str, shape))}>"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
