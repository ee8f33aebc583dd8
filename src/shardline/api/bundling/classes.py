"""Which fit holds the names that the label's ids stand for."""

from typing import Any

import pyarrow as pa

from shardline.api.bundling.route import Manifests, Route
from shardline.engine import Step
from shardline.formats.schema import schema_from_text
from shardline.store import VALUE, Store
from shardline.tables import read_value


def fit_of_classes(
    store: Store, manifests: Manifests, route: Route, label: str, given: pa.Table, made: pa.Table
) -> str | None:
    """The one `LabelIds`, or value of that shape, that explains how `given` became `made`."""

    def explains(step: Step, value: Any) -> bool:
        if not (isinstance(value, dict) and isinstance(value.get("names"), list)):
            return False
        if step not in route.served:  # so there is nothing to compare
            return label in schema_from_text(manifests[step].schema or "").names
        if value.get("column") not in given.schema.names or label not in made.schema.names:
            return False
        names, ids = dict(enumerate(value["names"])), made[label].to_pylist()
        pairs = zip(ids, given[value["column"]].to_pylist(), strict=True)
        return all(isinstance(id_, int) and names.get(id_) == name for id_, name in pairs)

    fits = {
        fit.name
        for step in route.steps
        for fit in step.uses
        if explains(step, read_value(store, manifests[fit].files[VALUE]))
    }
    return fits.pop() if len(fits) == 1 else None
