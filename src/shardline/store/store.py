"""The content-addressed store. docs/store.md describes its layout."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, Self, TypeVar

from shardline.digests import digest_bytes, digest_file
from shardline.errors import ConfigError, StoreError
from shardline.store.backends.bucket import in_bucket
from shardline.store.backends.bucket_files import BucketFiles
from shardline.store.backends.files import Entry, Files, LocalFiles
from shardline.store.checked import checked_path
from shardline.store.documents import FORMAT_VERSION, Manifest, Record, check_format
from shardline.store.layout import (
    HASH,
    MARKER,
    Area,
    blob_path,
    hash_for,
    manifest_path,
    record_path,
    versions_path,
)
from shardline.store.shards import Blob

MAX_VERSIONS = 1000
T = TypeVar("T")


class Guard(Protocol):
    """A run's protection from `gc`, as `claims` gives it."""

    waits: int  # how often it has let a `gc` finish

    def claim(self, paths: Iterable[str]) -> None: ...

    def guarded(self, action: Callable[[], T]) -> T: ...


class Store:
    """Blobs, the records that say which work gave them, and each stage's manifests.

    A blob is written before the record that names it, and a record is created only if absent.
    So a crash leaves nothing half done in sight, and racing writers adopt one winner.
    """

    def __init__(self, uri: str) -> None:
        if "://" in uri and not in_bucket(uri):
            scheme = uri.partition("://")[0]
            raise ConfigError(
                f"A store cannot be on {scheme}://. Give a folder, s3://bucket/prefix, "
                "gs://bucket/prefix or az://container/prefix."
            )
        self.files: Files = BucketFiles(uri) if in_bucket(uri) else LocalFiles(Path(uri).absolute())
        self.uri = self.files.uri()
        self.guards: list[Guard] = []
        self._format: int | None = None
        self._overwrites = 0

    @classmethod
    def at(cls, location: str, root: Path) -> Self:
        """The store that a config names, for the project in `root`."""
        store = cls(location if "://" in location else str(root / Path(location).expanduser()))
        store.exists()  # a later format is refused before anything is read
        return store

    def exists(self) -> bool:
        """Whether a store has been made here. One in a later format is refused."""
        [marker] = self.files.read([MARKER])
        try:
            if marker:
                self._format = json.loads(marker)["format"]
                check_format(self._format or 0)
        except (ValueError, KeyError, TypeError):
            raise StoreError(
                f"{self.files.uri(MARKER)} does not give a store's format. If it is damaged, "
                "delete it and run the pipeline. If it is yours, set `store` to another folder."
            ) from None
        return bool(marker)

    def create(self) -> None:
        """Make the store if it is new."""
        if not self.exists():
            self._mark()

    def upgrade(self) -> None:
        """Call it before writing shards. An older Shardline and its `gc` then refuse the store."""
        if self._format is None:
            self.exists()
        if self._format != FORMAT_VERSION:
            self._mark()

    def _mark(self) -> None:
        self.files.write(MARKER, json.dumps({"format": FORMAT_VERSION}).encode())
        self._format = FORMAT_VERSION

    def check_exists(self) -> None:
        if not self.exists():
            raise StoreError(
                f"{self.uri} is not a store: it has no {MARKER}. Run the pipeline first, or check "
                "`store` in the config."
            )

    def ours(self, area: Area) -> dict[str, Entry]:
        """The files in an area that are named as Shardline names them."""
        found = self.files.walk(area.folder)
        return {path: found[path] for path in sorted(found) if area.match(path)}

    @property
    def epoch(self) -> object:
        """Changes when what was seen of the files may mislead: after `gc`, or a replaced record."""
        return self._overwrites, [(guard, guard.waits) for guard in self.guards]

    def keep(self, paths: Sequence[str]) -> None:
        """In a run, what is in these files or folders from now on stays until it ends."""
        self._guarded(lambda: self._claim(paths))

    def _claim(self, paths: Sequence[str]) -> None:
        for guard in [*self.guards]:
            guard.claim(paths)

    def _guarded(self, action: Callable[[], T]) -> T:
        for guard in [*self.guards]:
            action = partial(guard.guarded, action)
        return action()

    # Blobs

    def add(self, scratch: Path, suffix: str) -> Blob:
        """Move a scratch file in. `suffix` ends its name, as ".json" or "/model.keras" do."""
        checksum = digest_file(scratch, hash_for(suffix))
        blob = Blob(blob_path(checksum, suffix), scratch.stat().st_size, checksum)

        def move_in() -> None:
            if not scratch.exists():  # this is the second time, and `gc` may have removed the first
                with scratch.open("wb") as copy:
                    original.seek(0)
                    shutil.copyfileobj(original, copy)
            self.files.move_in(scratch, blob.path)

        with scratch.open("rb") as original:
            self._guarded(move_in)
        return blob

    def add_bytes(self, chunks: Iterable[bytes | memoryview], suffix: str) -> Blob:
        with self.files.scratch() as scratch:
            with scratch.open("wb") as file:
                file.writelines(chunks)
            return self.add(scratch, suffix)

    def local(self, blob: Blob) -> Path:
        """A path on this machine that holds the blob. Keep the object for as long as you need it.

        The copy of a remote blob may be evicted once no `Path` from here stands for it. A file
        that is open or mapped by then stays readable.
        """
        path = self.files.fetch(blob)
        if path is None:
            raise self._loss(blob)
        return path

    def checked(self, blob: Blob) -> Path:
        """As `local`, for whoever reads the bytes: they match the blob's checksum.

        A process checks a file once, and again if it was replaced.
        """
        return checked_path(blob, self.local, is_copy=self.files.room() is not None)

    def require(self, blobs: Iterable[Blob]) -> None:
        for blob in self.lost(blobs):
            raise self._loss(blob)

    def _loss(self, blob: Blob) -> StoreError:
        return StoreError(
            f"{self.files.uri(blob.path)} is missing or cut short. "
            "`gc` may have removed it, if its version is old and has no tag. "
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
        found = self.records_at(list(map(record_path, keys)))
        return {key: record for key, record in zip(keys, found, strict=True) if record}

    def records_at(self, paths: Sequence[str]) -> list[Record | None]:
        """A damaged record is as good as none: its work is done again."""
        texts = self.files.read(paths)
        return [Record.decode(text) if text and Record.is_whole(text) else None for text in texts]

    def lookup(self, keys: Sequence[str]) -> dict[str, Record]:
        """The records of these keys whose blobs are all in place: work that need not be done."""
        return self._guarded(lambda: self._claimed_records(keys))

    def _claimed_records(self, keys: Sequence[str]) -> dict[str, Record]:
        """The blobs are claimed by name, since a forced run may replace a record."""
        records = self.records(keys)
        blobs = [blob for record in records.values() for blob in record.blobs()]
        if self.guards:
            self._claim([*map(record_path, records), *(blob.path for blob in blobs)])
        if not (lost := self.lost(blobs)):
            return records
        return {key: record for key, record in records.items() if lost.isdisjoint(record.blobs())}

    def commit(self, key: str, record: Record, *, replace: bool = False) -> Record:
        """File a record, and return the one that counts: a whole earlier one wins."""
        path, text = record_path(key), record.encode()
        if not replace:
            if self._guarded(lambda: self.files.create(path, text)):
                return record
            if winner := self.lookup([key]).get(key):
                return winner
        self._guarded(lambda: self.files.write(path, text))
        self._overwrites += 1
        return record

    # Manifests

    def manifest(self, manifest_id: str) -> Manifest | None:
        """A manifest, unless it is missing or damaged."""
        text = self._manifest_text(manifest_id)
        return Manifest.decode(text) if text else None

    def required_manifest(self, manifest_id: str) -> Manifest:
        if manifest := self.manifest(manifest_id):
            return manifest
        raise StoreError(
            f"{self.files.uri(manifest_path(manifest_id))} is missing or damaged. "
            "`shardline verify` says whose it is."
        )

    def _manifest_text(self, manifest_id: str) -> bytes | None:
        [text] = self.files.read([manifest_path(manifest_id)])
        return text if text and digest_bytes(text) == manifest_id else None

    def uri_of(self, manifest: Manifest) -> str:
        """What `Dataset.open` takes."""
        return self.files.uri(manifest_path(manifest.id))

    def versions(self, pipeline: str, stage: str, split: str) -> list[str]:
        """The ids of the manifests that a stage has had, the latest first."""
        [text] = self.files.read([versions_path(pipeline, stage, split)])
        return re.findall(HASH, (text or b"").decode(errors="replace"))

    def latest(self, pipeline: str, stage: str, split: str) -> Manifest | None:
        versions = self.versions(pipeline, stage, split)
        self.keep([manifest_path(id_) for id_ in versions[:1]])
        return self.manifest(versions[0]) if versions else None

    def publish(self, manifest: Manifest) -> None:
        """Make a manifest the latest version of its stage. Nothing is written if it is."""
        self.keep([manifest_path(manifest.id)])
        if self._manifest_text(manifest.id) is None:
            if manifest.format > 1:
                self.upgrade()
            self.files.write(manifest_path(manifest.id), manifest.encode())
        place = manifest.pipeline, manifest.stage, manifest.split
        versions = self.versions(*place)
        if versions[:1] != [manifest.id]:
            history = list(dict.fromkeys([manifest.id, *versions]))[:MAX_VERSIONS]
            self.files.write(versions_path(*place), "\n".join(history).encode())
