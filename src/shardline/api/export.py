"""A version's rows as files that need no Shardline."""

import os
from pathlib import Path
from typing import Literal

from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.versions import VersionName, find_version
from shardline.errors import ConfigError
from shardline.inspection.classes import declared_by
from shardline.inspection.export import Export, export_parquet


def export(
    config: ConfigLike,
    folder: str | os.PathLike[str],
    *,
    format: Literal["parquet"] = "parquet",
    stage: str | None = None,
    version: VersionName | None = None,
    overrides: Overrides = None,
) -> Export:
    """Write `folder/SPLIT/*.parquet` and a card, replacing any earlier export there.

    By default it exports the last stage of the current version, and raises StaleError if that is
    not built.
    """
    if format != "parquet":
        raise ConfigError(f"There is no export to {format!r}. The one format is 'parquet'.")
    if "://" in os.fspath(folder):
        raise ConfigError("An export goes to a folder on this machine. Upload it from there.")
    pipeline = Pipeline(config, overrides)
    found = find_version(pipeline, version)
    classes = declared_by(config) if version is None else {}
    return export_parquet(pipeline.store, found, stage, Path(folder).expanduser(), classes)
