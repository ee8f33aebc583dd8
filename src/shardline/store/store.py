"""The content-addressed store. docs/store.md describes its layout."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from shardline.digests import digest_bytes, digest_file
from shardline.errors import StoreError
from shardline.store.documents import FORMAT_VERSION, Blob, Manifest, Record, check_format
from shardline.store.files import LocalFiles

MARKER = "shardline.json"
BLOBS, RECORDS, MANIFESTS, VERSIONS = "blobs", "records", "manifests", "versions"
MAX_VERSIONS = 1000


class Store:
    """Blobs, the records that say which work gave them, and each stage's manifests.

    A blob is written before the record that names it, and a record is created only if absent.
    So a crash leaves nothing half done in sight, and racing writers adopt one winner.
    """

    def __init__(self, uri: str) -> None:
        self.files = LocalFiles(Path(uri).absolute())
        self.uri = self.files.uri()

    @classmethod
    def at(cls, location: str, root: Path) -> Self:
        """The store that a config names, for the project in `root`."""
        return cls(str(root / Path(location).expanduser()))

    def create(self) -> None:
        """Make the store if it is new, and refuse one in a later format."""
        [marker] = self.files.read([MARKER])
        if marker:
            check_format(json.loads(marker)["format"])
        else:
            self.files.write(MARKER, json.dumps({"format": FORMAT_VERSION}).encode())

    # Blobs

    def add(self, scratch: Path, suffix: str) -> Blob:
        """Move a scratch file in. `suffix` ends its name, as ".arrow" or "/model.keras" do."""
        checksum = digest_file(scratch)
        blob = Blob(f"{BLOBS}/{checksum[:2]}/{checksum}{suffix}", scratch.stat().st_size, checksum)
        self.files.move_in(scratch, blob.path)
        return blob

    def add_bytes(self, chunks: Iterable[bytes | memoryview], suffix: str) -> Blob:
        with self.files.scratch() as scratch:
            with scratch.open("wb") as file:
                file.writelines(chunks)
            return self.add(scratch, suffix)

    def local(self, blob: Blob) -> Path:
        """A path on this machine that holds the blob."""
        self.require([blob])
        return self.files.local(blob.path)

    def require(self, blobs: Iterable[Blob]) -> None:
        for blob in self.lost(blobs):
            raise StoreError(
                f"{self.files.uri(blob.path)} is missing or cut short. "
                "Run the pipeline again to rebuild it."
            )

    def lost(self, blobs: Iterable[Blob]) -> set[Blob]:
        """The blobs that are missing or of the wrong size."""
        wanted = list(blobs)
        sizes = self.files.sizes(blob.path for blob in wanted)
        return {blob for blob, size in zip(wanted, sizes, strict=True) if size != blob.size}

    # Records

    def records(self, keys: Sequence[str]) -> dict[str, Record]:
        """The records of these keys that exist and can be read."""
        texts = self.files.read(map(record_path, keys))
        found = ((key, _decode_record(text)) for key, text in zip(keys, texts, strict=True) if text)
        return {key: record for key, record in found if record}

    def lookup(self, keys: Sequence[str]) -> dict[str, Record]:
        """The records of these keys whose blobs are all in place: work that need not be done."""
        records = self.records(keys)
        lost = self.lost(blob for record in records.values() for blob in record.blobs())
        return {key: record for key, record in records.items() if lost.isdisjoint(record.blobs())}

    def commit(self, key: str, record: Record, *, replace: bool = False) -> Record:
        """File a record, and return the one that counts: a whole earlier one wins."""
        if not replace:
            if self.files.create(record_path(key), record.encode()):
                return record
            if winner := self.lookup([key]).get(key):
                return winner
        self.files.write(record_path(key), record.encode())
        return record

    # Manifests

    def manifest(self, manifest_id: str) -> Manifest | None:
        """A manifest, unless it is missing or damaged."""
        [text] = self.files.read([manifest_path(manifest_id)])
        return Manifest.decode(text) if text and digest_bytes(text) == manifest_id else None

    def versions(self, pipeline: str, stage: str, split: str) -> list[str]:
        """The ids of the manifests that a stage has had, the latest first."""
        [text] = self.files.read([versions_path(pipeline, stage, split)])
        return (text or b"").decode().split()

    def latest(self, pipeline: str, stage: str, split: str) -> Manifest | None:
        versions = self.versions(pipeline, stage, split)
        return self.manifest(versions[0]) if versions else None

    def publish(self, manifest: Manifest) -> None:
        """Make a manifest the latest version of its stage. Nothing is written if it is."""
        path, text = manifest_path(manifest.id), manifest.encode()
        if self.files.read([path]) != [text]:
            self.files.write(path, text)
        place = manifest.pipeline, manifest.stage, manifest.split
        versions = self.versions(*place)
        if versions[:1] != [manifest.id]:
            history = list(dict.fromkeys([manifest.id, *versions]))[:MAX_VERSIONS]
            self.files.write(versions_path(*place), "\n".join(history).encode())


def record_path(key: str) -> str:
    return f"{RECORDS}/{key[:2]}/{key}.json"


def manifest_path(manifest_id: str) -> str:
    return f"{MANIFESTS}/{manifest_id}.json"


def versions_path(pipeline: str, stage: str, split: str) -> str:
    return f"{VERSIONS}/{pipeline}/{stage}/{split}.txt"


def _decode_record(text: bytes) -> Record | None:
    """A damaged record is as good as none: its work is done again."""
    try:
        return Record.decode(text)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
