"""The versions that a pipeline has had."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cache
from typing import Any

from shardline.config import TRAIN
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.versions.recording import entries_of, history_of
from shardline.store import MODEL, Store, manifest_path
from shardline.store.history import Entry
from shardline.store.layout import MANIFESTS


@dataclass(frozen=True)
class VersionReport:
    """One version of a pipeline.

    `rows` counts each split's rows after the last stage. `model` is the model's file, if there is
    one. A version that `gc` has removed is not `kept`: it is still listed, but no longer opens.
    """

    id: str
    date: datetime
    rows: dict[str, int]
    reasons: list[str]
    tags: list[str]
    model: str | None
    metrics: dict[str, float]
    kept: bool

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"date": self.date.isoformat()}


def log(config: ConfigLike, overrides: Overrides = None) -> list[VersionReport]:
    """The versions, the newest first. It reads no source and no code, and writes nothing."""
    pipeline = Pipeline(config, overrides)
    entries = filter(None, reversed(entries_of(pipeline)))
    return reports_of(pipeline.store, entries, history_of(pipeline).tags())


def reports_of(
    store: Store, entries: Iterable[Entry], tags: Mapping[str, Entry | None]
) -> list[VersionReport]:
    stored, manifest = store.ours(MANIFESTS), cache(store.manifest)

    def report(entry: Entry) -> VersionReport:
        members = {(member.stage, member.split): member for member in entry.members}
        trained = {m.split: manifest(m.manifest) for m in entry.members if m.stage == TRAIN}
        model = trained.get("train")
        scores = (own.facts.get("metrics", {}) for own in trained.values() if own)
        return VersionReport(
            id=entry.id,
            date=entry.date.astimezone(),
            rows={split: members[stage, split].rows or 0 for split, stage in entry.ends.items()},
            reasons=list(entry.reasons),
            tags=[name for name, tagged in tags.items() if tagged and tagged.id == entry.id],
            model=store.files.uri(model.files[MODEL].path) if model else None,
            metrics={name: value for own in scores for name, value in own.items()},
            kept=all(manifest_path(id_) in stored for id_ in entry.manifest_ids),
        )

    return list(map(report, entries))
