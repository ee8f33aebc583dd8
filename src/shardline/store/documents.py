"""What the store says about its blobs: records of single pieces of work, and manifests."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, Self

from shardline.digests import digest_bytes, digest_of
from shardline.errors import StoreError
from shardline.store.shards import Blob, Selection, Shard

FORMAT_VERSION = 2

VALUE, FEATURES, MODEL = "value", "features", "model"
"""The names under `files` of a fitted value, a TFRecord description and a trained model."""

REASON = "reason"
"""The name under a manifest's `facts` of why it dropped rows."""

WARNINGS, COUNTS = "warnings", "counts"
"""The names under a record's `facts` of what its job warned of, and of what it counted."""

_SINCE_FORMAT_2 = ("dropped", "matches", "matched")
_SHARDS = ("shards", "tfrecords", "set_aside", *_SINCE_FORMAT_2)
_shards_of = attrgetter(*_SHARDS)


@dataclass(frozen=True, kw_only=True)
class Output:
    """What some work left in the store.

    For each `dropped` row in turn, `matches` has the number of a row among the `matched` shards.
    """

    schema: str | None = None
    shards: tuple[Shard, ...] = ()
    tfrecords: tuple[Shard, ...] = ()
    set_aside: tuple[Shard, ...] = ()
    dropped: tuple[Shard, ...] = ()
    matches: tuple[Shard, ...] = ()
    matched: tuple[Shard, ...] = ()
    files: Mapping[str, Blob] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def rows_set_aside(self) -> int:
        return sum(shard.rows for shard in self.set_aside)

    @property
    def rows_dropped(self) -> int:
        return sum(shard.rows for shard in self.dropped)

    @property
    def format(self) -> int:
        """The oldest that can hold it, so that a version of format 1 keeps its bytes and its id."""
        return 2 if self.dropped or any(shard.columns for shard in self._all_shards()) else 1

    def _all_shards(self) -> Iterator[Shard]:
        return chain.from_iterable(_shards_of(self))

    def blobs(self) -> Iterator[Blob]:
        for shard in self._all_shards():
            yield from shard.blobs()
        yield from self.files.values()

    def encode(self) -> bytes:
        fields = {"format": self.format, **_fields(self)}
        fields = {name: own for name, own in fields.items() if own or name not in _SINCE_FORMAT_2}
        return json.dumps(fields, default=_fields, check_circular=False).encode()

    @classmethod
    def decode(cls, text: bytes) -> Self:
        stored = json.loads(text.decode())
        check_format(stored["format"])
        data = {name: stored[name] for name in cls.__dataclass_fields__ if name in stored}
        for name in _SHARDS:
            data[name] = tuple(map(Shard.from_json, data[name])) if data.get(name) else ()
        data["files"] = {name: Blob(**blob) for name, blob in data["files"].items()}
        return cls(**data)


@dataclass(frozen=True, kw_only=True)
class Record(Output):
    """The output of one piece of work, such as a map over one shard, filed under its key.

    Its name says nothing of its bytes, so it begins with the checksum of the rest.
    """

    def encode(self) -> bytes:
        return _sealed(super().encode()[1:])

    @staticmethod
    def is_whole(text: bytes) -> bool:
        return text == _sealed(text.partition(b", ")[2])


@dataclass(frozen=True, kw_only=True)
class Manifest(Output):
    """One exact version of a stage's output for a split, and what it was made from.

    `inputs` maps each stage that this one read to the `digest` of what it gave, `parents` lists
    the ids of their manifests, and `records` the keys of the work that went into this one.
    """

    pipeline: str
    stage: str
    split: str
    lineage: str
    fingerprint: Mapping[str, Any]
    inputs: Mapping[str, str]
    parents: list[str]
    records: list[str]

    @property
    def gives_rows(self) -> bool:
        """False for a fit, a model or a score, which give files or facts."""
        return self.schema is not None

    @property
    def rows_seen(self) -> int:
        """Its rows, or for a fit the rows that it was fitted on."""
        return self.facts.get("rows", self.rows)

    @cached_property
    def id(self) -> str:
        """The checksum of its file."""
        return digest_bytes(self.encode())

    def encode(self) -> bytes:
        """One that was read gives the bytes that it was read from, whoever wrote them."""
        return vars(self).get("_stored") or super().encode()

    @classmethod
    def decode(cls, text: bytes) -> Self:
        manifest = super().decode(text)
        vars(manifest)["_stored"] = text
        return manifest

    @cached_property
    def digest(self) -> str:
        """Of the content alone: equal for equal output, whichever code or files gave it."""
        if self.schema is None:
            return digest_of({name: blob.checksum for name, blob in self.files.items()})
        return digest_of([shard.digest for shard in self.shards])


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"The store has format {version}, and this Shardline reads up to {FORMAT_VERSION}. "
            "Upgrade Shardline."
        )


def _sealed(rest: bytes) -> bytes:
    return b'{"checksum": "%s", %s' % (digest_bytes(rest).encode(), rest)


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, Shard | Selection):
        return value.to_json()
    if not is_dataclass(value):
        raise TypeError(f"{type(value).__name__} is not JSON")
    return {name: getattr(value, name) for name in value.__dataclass_fields__}
