"""Casts that refuse to change a value, and the search for the value at fault."""

from collections.abc import Callable

import pyarrow as pa

from shardline.formats.casting import recast
from shardline.formats.schema import CAST_ERRORS, is_bytes, is_list, is_text

TYPE_HINT = "Mend the value, or declare a type that holds it, such as string, under `source.types`."


def keeps_text(kind: pa.DataType) -> bool:
    return is_text(kind) or is_bytes(kind)


def cast_exactly(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow's safe cast, which also refuses to turn 2 into true or 1e300 into infinity."""
    if values.type == kind:
        return values
    if pa.types.is_nested(values.type):  # Arrow would also cast the items beyond a slice.
        values = pa.concat_arrays([values])
    result = recast(values, kind)
    before, after = _innermost(values), _innermost(result)
    if pa.types.is_boolean(after.type) and not keeps_text(before.type):
        if before.null_count < len(before) and not after.cast(before.type).equals(before):
            raise pa.ArrowInvalid("a number other than 0 and 1 is not a boolean")
    elif after.type in (pa.float16(), pa.float32()) and _infinities(after) > _infinities(before):
        raise pa.ArrowInvalid("a number is out of range")
    return result


def first_failure(count: int, attempt: Callable[[int], object]) -> int:
    """The index of the first bad item, given that `attempt(n)` raises if the first n hold one."""
    good, bad = 0, count
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            attempt(middle)
        except (ValueError, *CAST_ERRORS):
            bad = middle
        else:
            good = middle
    return good


def _innermost(values: pa.Array) -> pa.Array:
    is_nested = is_list(values.type) or pa.types.is_fixed_size_list(values.type)
    return _innermost(values.flatten()) if is_nested else values


def _infinities(values: pa.Array) -> int:
    import pyarrow.compute as pc  # slow to import, and a plan casts nothing

    return pc.is_inf(values.cast(pa.float64())).true_count
