"""The class names of a label that the served stages make, as the rows of the trial show them."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from shardline.inspection.classes import Declared


def fitted_classes(values: Iterable[Any], given: pa.Table, ids: list[Any]) -> list[Any] | None:
    """The one list of names in the fitted `values` that turns the ids into a column of `given`."""

    def explains(names: list[Any]) -> bool:
        if not all(isinstance(id_, int) and 0 <= id_ < len(names) for id_ in ids):
            return False
        plain = (column for column in given.columns if not column.type.num_fields)
        return any(column.to_pylist() == [names[id_] for id_ in ids] for column in plain)

    found = [names for value in values for names in _lists_in(value) if explains(names)]
    return found[0] if found and all(names == found[0] for names in found) else None


def declared_classes(
    declared: Declared, label: str, given: pa.Table, ids: list[Any]
) -> list[str] | None:
    """The names of a `ClassLabel` column of `given` that holds the same ids as the label."""
    columns = (n for n in (label, *declared) if n in declared and n in given.schema.names)
    return next((declared[name] for name in columns if given[name].to_pylist() == ids), None)


def _lists_in(value: Any) -> Iterator[list[Any]]:
    """A fit may hold names as a list, as a dict from name to id, or in a dict of those."""
    if isinstance(value, list | tuple):
        yield list(value)
    elif isinstance(value, dict):
        ids = list(value.values())
        if all(isinstance(id_, int) for id_ in ids) and sorted(ids) == list(range(len(ids))):
            yield sorted(value, key=value.__getitem__)
        for member in ids:
            yield from _lists_in(member)
