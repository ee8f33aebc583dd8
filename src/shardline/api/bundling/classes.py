"""The names that the label's ids stand for."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from shardline.api.bundling.route import Manifests, Route
from shardline.formats.schema import schema_from_text
from shardline.store import VALUE, Store
from shardline.tables import read_value


def fitted_classes(
    store: Store, manifests: Manifests, route: Route, label: str, given: pa.Table, made: pa.Table
) -> list[Any] | None:
    """The one fitted list of names that explains how a column of `given` became the label."""

    def candidates() -> Iterator[list[Any]]:
        for step in route.steps:
            has_label = label in schema_from_text(manifests[step].schema or "").names
            for fit in step.uses if has_label else ():
                value = read_value(store, manifests[fit].files[VALUE])
                if step in route.served:
                    yield from filter(explains, _lists_in(value))
                elif isinstance(value, dict) and value.keys() == {"column", "names"}:
                    yield value["names"]  # of `LabelIds`, and there are no ids to compare

    def explains(names: list[Any]) -> bool:
        ids = made[label].to_pylist() if label in made.schema.names else []
        if not ids or not all(isinstance(id_, int) and 0 <= id_ < len(names) for id_ in ids):
            return False
        plain = (column for column in given.columns if not column.type.num_fields)
        return any(column.to_pylist() == [names[id_] for id_ in ids] for column in plain)

    found = list(candidates())
    return found[0] if found and all(names == found[0] for names in found) else None


def declared_classes(
    names: Mapping[str, list[str]], label: str, given: pa.Table, made: pa.Table
) -> list[str] | None:
    """Those of a `ClassLabel` column that has become the label with its ids as they were."""
    if label not in made.schema.names:
        return None
    columns = (name for name in (label, *names) if name in names and name in given.schema.names)
    ids = made[label].to_pylist()
    return next((names[name] for name in columns if given[name].to_pylist() == ids), None)


def _lists_in(value: Any) -> Iterator[list[Any]]:
    """Names by id, as a fit may hold them: a list, a dict from name to id, or a dict of those."""
    if isinstance(value, list | tuple):
        yield list(value)
    elif isinstance(value, dict):
        ids = list(value.values())
        if all(isinstance(id_, int) for id_ in ids) and sorted(ids) == list(range(len(ids))):
            yield sorted(value, key=value.__getitem__)
        for member in ids:
            yield from _lists_in(member)
