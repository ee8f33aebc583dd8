"""Names for versions. `gc` keeps all that a tagged version needs."""

import logging

from shardline.api.versions.log import VersionReport, reports_of
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.reasons import listed
from shardline.engine.versions import Version, VersionName
from shardline.engine.versions.finding import find_entry, up_to_date
from shardline.engine.versions.names import check_tag
from shardline.engine.versions.recording import history_of, record, start_history
from shardline.engine.versions.version import SHORT_ID
from shardline.errors import ConfigError
from shardline.store import claiming, manifest_path
from shardline.store.history import Entry


def tag(
    config: ConfigLike,
    name: str,
    version: VersionName | None = None,
    overrides: Overrides = None,
    *,
    move: bool = False,
) -> VersionReport:
    """Name a version. The default is the config's current version, whose data must be built.

    A tag that names another version is left as it is, unless you `move` it.
    """
    check_tag(name)
    pipeline = Pipeline(config, overrides)
    store, history = pipeline.store, history_of(pipeline)
    store.check_exists()
    with claiming(store):
        entry = _current(pipeline) if version is None else find_entry(pipeline, version)
        store.keep(list(map(manifest_path, entry.manifest_ids)))
        manifests = Version.load(store, entry).manifests.values()
        store.require({blob for manifest in manifests for blob in manifest.blobs()})
        if not history.tag(name, entry, replace=move):
            held = history.tags().get(name)
            if not held or held.id != entry.id:
                state = f"names version {held.id[:SHORT_ID]}" if held else "is damaged"
                raise ConfigError(
                    f"The tag {name} {state}. Choose another name, or move it with --move "
                    "(`move=True`)."
                )
    [report] = reports_of(store, [entry], history.tags())
    if pipeline.config.train and not report.model:
        logging.getLogger(__name__).warning(
            "The tag %s holds no model, as none is trained on this data with these settings. "
            "To add one, train, and then tag again with --move (`move=True`).",
            name,
        )
    return report


def tags(config: ConfigLike, overrides: Overrides = None) -> dict[str, VersionReport]:
    """The pipeline's tags by name, the newest version first."""
    pipeline = Pipeline(config, overrides)
    found = history_of(pipeline).tags()
    for name in (name for name, entry in found.items() if not entry):
        logging.getLogger(__name__).warning("The tag %s is damaged. Move it, or delete it.", name)
    whole = {name: entry for name, entry in found.items() if entry}
    reports = zip(whole, reports_of(pipeline.store, whole.values(), found), strict=True)
    return dict(sorted(reports, key=lambda pair: pair[1].date, reverse=True))


def untag(config: ConfigLike, name: str, overrides: Overrides = None) -> None:
    """Delete a tag. Its version stays in the log, and its data until `gc` finds it too old."""
    history = history_of(Pipeline(config, overrides))
    if name not in (found := history.tags()):
        known = f"Its tags are {listed(list(found))}" if found else "It has none"
        raise ConfigError(f"{history.pipeline} has no tag {name!r}. {known}.")
    history.untag(name)


def _current(pipeline: Pipeline) -> Entry:
    """Records the current version. After a rename or an undone edit, no run has stored it."""
    built = up_to_date(pipeline)
    start_history(pipeline)
    for manifest in built.values():
        pipeline.store.publish(manifest)
    return record(pipeline, built, is_whole=True)
