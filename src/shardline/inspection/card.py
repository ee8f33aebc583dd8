"""What there is to say about one version of a stage, as plain data for any kind of display."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shardline.engine.versions.version import ancestry
from shardline.formats.display.samples import column_types, in_brief, sample_rows
from shardline.inspection.funnel import Passage, funnel_of
from shardline.inspection.histograms import Histograms, histograms_of
from shardline.lineage import Fingerprint
from shardline.store import VALUE, Manifest, Shard, Store
from shardline.tables import read_dropped, read_first, read_value, schema_of

SAMPLE_ROWS = 5


@dataclass(frozen=True)
class Ancestor:
    """A version on the way from the source. `files` maps source or declared files to digests."""

    stage: str
    split: str
    id: str
    rows: int
    settings: dict[str, Any]
    files: dict[str, str]
    rows_dropped: int


@dataclass(frozen=True)
class Card:
    """`bytes` has the size of each kind of file. A fit has a `value`, and a model has `metrics`.

    `lineage` has each version after its parents, and ends with this one.
    """

    pipeline: str
    stage: str
    split: str
    manifest: str
    rows: int
    shards: int
    bytes: dict[str, int]
    schema: dict[str, str]
    samples: list[dict[str, Any]]
    rows_set_aside: int
    samples_set_aside: list[dict[str, Any]]
    rows_dropped: int
    samples_dropped: list[dict[str, Any]]
    value: Any
    metrics: dict[str, float]
    lineage: list[Ancestor] = field(default_factory=list)
    funnel: list[Passage] = field(default_factory=list)
    histograms: Histograms = field(default_factory=lambda: Histograms(0, 0, {}))

    @property
    def coverage(self) -> str:
        """What the histograms leave out, for the end of their title."""
        seen, parts = self.histograms, []
        if seen.rows < self.rows:
            parts.append(
                f"a sample of {seen.rows:,} rows from {seen.shards} of {self.shards:,} shards"
            )
        if len(seen.columns) < len(self.schema):
            parts.append(f"the first {len(seen.columns)} of {len(self.schema):,} columns")
        return f", of {', and '.join(parts)}" if parts else ""


def card_of(store: Store, manifest: Manifest, *, pictures: bool = False) -> Card:
    """Reads the manifests on the way, and a bounded number of shards."""
    card = brief_card_of(store, manifest, pictures=pictures)
    known = ancestry(manifest, store.manifest)
    return replace(
        card,
        lineage=list(map(ancestor_of, known.values())),
        funnel=funnel_of(manifest, known),
        histograms=histograms_of(store, manifest.shards, list(card.schema)),
    )


def brief_card_of(
    store: Store, manifest: Manifest, rows: int = SAMPLE_ROWS, *, pictures: bool = False
) -> Card:
    """A card without lineage, funnel or histograms. It reads only the first `rows` rows."""
    sizes = {
        "arrow": sum(blob.size for blob in {b for shard in manifest.shards for b in shard.blobs()}),
        "tfrecord": sum(shard.blob.size for shard in manifest.tfrecords),
        **{role: blob.size for role, blob in manifest.files.items()},
    }
    value = manifest.files.get(VALUE)
    return Card(
        pipeline=manifest.pipeline,
        stage=manifest.stage,
        split=manifest.split,
        manifest=store.uri_of(manifest),
        rows=manifest.rows_seen,
        shards=len(manifest.shards),
        bytes={kind: size for kind, size in sizes.items() if size},
        schema=column_types(schema_of(manifest)) if manifest.schema else {},
        samples=_first_rows(store, manifest.shards, rows, pictures),
        rows_set_aside=manifest.rows_set_aside,
        samples_set_aside=_first_rows(store, manifest.set_aside, rows, pictures),
        rows_dropped=manifest.rows_dropped,
        samples_dropped=sample_rows(read_dropped(store, manifest, rows), rows, pictures=pictures)
        if manifest.dropped
        else [],
        value=in_brief(read_value(store, value)) if value else None,
        metrics=manifest.facts.get("metrics", {}),
    )


def _first_rows(
    store: Store, shards: Sequence[Shard], count: int, pictures: bool
) -> list[dict[str, Any]]:
    tables = read_first(store, shards, count)
    return [row for table in tables for row in sample_rows(table, count, pictures=pictures)]


def ancestor_of(manifest: Manifest) -> Ancestor:
    made = Fingerprint.from_json(manifest.fingerprint)
    settings = {name: in_brief(value) for name, value in made.settings.items()}
    place = manifest.stage, manifest.split, manifest.id
    dropped = 0 if manifest.tfrecords else manifest.rows_dropped  # an export drops none itself
    return Ancestor(*place, manifest.rows_seen, settings, dict(made.files), dropped)
