"""From a model to the exact data that trained it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from shardline.config import TRAIN
from shardline.digests import digest_file
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.versions import VersionName, find_version
from shardline.engine.versions.recording import history_of
from shardline.errors import ConfigError, StoreError
from shardline.store import MODEL, Manifest
from shardline.store.layout import BLOBS

if TYPE_CHECKING:
    from shardline.dataset import Dataset

ModelPath = str | os.PathLike[str]


def training_data(
    config: ConfigLike,
    model: ModelPath | None = None,
    overrides: Overrides = None,
    *,
    version: VersionName | None = None,
) -> dict[str, "Dataset"]:
    """The splits that training was given, by name.

    `model` is a model's file, or a copy of it. Without one it is the model of `version`, by default
    the current one.
    """
    from shardline.dataset import Dataset  # it brings the feed, which `log` does not need

    if model is not None and version is not None:
        raise ConfigError("Give a model's file or a version, and not both.")
    pipeline = Pipeline(config, overrides)
    store, known = pipeline.store, []
    if model is not None:
        trained = _manifest_of(pipeline, os.fspath(model))
    else:
        found = find_version(pipeline, version)
        if found.model is None:
            raise ConfigError(f"There is no model in {found}. `shardline log` shows which has one.")
        trained, known = found.model, list(found.manifests.values())
    unstored = {each.id: each for each in known if not store.manifest(each.id)}
    parents = (unstored.get(id_) or store.required_manifest(id_) for id_ in trained.parents)
    return {
        rows.split: Dataset(store, rows, list(unstored.values()))
        for rows in parents
        if rows.gives_rows
    }


def _manifest_of(pipeline: Pipeline, model: str) -> Manifest:
    store, checksum = pipeline.store, _checksum(pipeline, model)
    tagged = (m for entry in history_of(pipeline).tags().values() if entry for m in entry.members)
    ids = store.versions(pipeline.name, TRAIN, "train")
    ids += [
        member.manifest for member in tagged if (member.stage, member.split) == (TRAIN, "train")
    ]
    trained = filter(None, map(store.manifest, dict.fromkeys(ids)))
    found = [manifest for manifest in trained if manifest.files[MODEL].checksum == checksum]
    if not found:
        raise StoreError(
            f"{pipeline.name} has no model identical to {model}. Perhaps it was saved again, "
            "another pipeline trained it, or `gc` removed it because it had no tag."
        )
    if any(manifest.inputs != found[0].inputs for manifest in found):
        raise ConfigError(
            f"Several versions with different data trained a model identical to {model}. "
            "Name a version instead."
        )
    return found[0]


def _checksum(pipeline: Pipeline, model: str) -> str:
    """A model's checksum. A file in the store is named after it, so need not be fetched."""
    if in_store := BLOBS.match(model.removeprefix(f"{pipeline.store.uri}/")):
        return in_store["name"]
    try:
        return digest_file(Path(model).expanduser())
    except OSError as error:
        raise ConfigError(f"Cannot read the model {model}: {error.strerror}.") from None
