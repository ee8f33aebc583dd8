"""What differs between two versions of a pipeline."""

from collections.abc import Sequence

from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.versions import VersionName, find_version
from shardline.inspection.diff import Difference, difference_of


def diff(
    config: ConfigLike,
    a: VersionName,
    b: VersionName | None = None,
    *,
    stage: str | None = None,
    split: str | None = None,
    key: str | Sequence[str] | None = None,
    overrides: Overrides = None,
) -> Difference:
    """Compare version `a` with `b`, which by default is the current one.

    Without a `key`, a changed row counts as one removed and one added.

    diff("configs/quickstart.yaml", "v1", key="id").rows.changed
    """
    pipeline = Pipeline(config, overrides)
    old, new = find_version(pipeline, a), find_version(pipeline, b)
    columns = [key] if isinstance(key, str) else key or []
    return difference_of(pipeline.store, old, new, stage, split, columns)
