"""A store's files as objects under a prefix."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from shardline import digests
from shardline.errors import StoreError
from shardline.store.backends.bucket import Bucket, ChangedError
from shardline.store.backends.cache import Cache
from shardline.store.backends.client import Content, Object
from shardline.store.backends.files import Entry
from shardline.store.layout import hash_for, scratch_path
from shardline.store.shards import Blob


class BucketFiles:
    """`Files` in a bucket. Blobs are read through this machine's `Cache`."""

    def __init__(self, uri: str) -> None:
        self._bucket, folder = Bucket.split(uri)
        self._prefix = "".join(f"{part}/" for part in folder.split("/") if part)

    def uri(self, path: str = "") -> str:
        return self._bucket.uri(self._prefix + path).removesuffix("/")

    def local(self, path: str) -> Path:
        return Cache.here().folder / path

    def fetch(self, blob: Blob) -> Path | None:
        with suppress(ChangedError):
            return Cache.here().get(blob, self._stream(blob.path), self.uri(blob.path))
        return None

    def room(self) -> int | None:
        return Cache.here().limit

    def read(self, paths: Iterable[str]) -> list[bytes | None]:
        return self._bucket.read(self._keys(paths))

    def read_tagged(self, paths: Iterable[str]) -> list[Content | None]:
        return self._bucket.read_tagged(self._keys(paths))

    def find(self, paths: Iterable[str]) -> dict[str, Entry]:
        """Those of these files that exist, as `walk` gives them."""
        return self._entries(filter(None, self._bucket.find(self._keys(paths))))

    def sizes(self, paths: Iterable[str]) -> list[int | None]:
        return [found.size if found else None for found in self._bucket.find(self._keys(paths))]

    def checksum(self, path: str) -> str | None:
        state = hash_for(path)()
        with suppress(ChangedError):
            for chunk in self._stream(path):
                state.update(chunk)
            return digests.finish(state)
        return None

    def walk(self, folder: str) -> dict[str, Entry]:
        return self._entries(self._bucket.below(f"{self._prefix}{folder}/"))

    def first(self, folder: str, count: int) -> list[str]:
        """The paths that a listing of `folder` begins with. It lists no further."""
        return [*self._entries(islice(self._bucket.below(f"{self._prefix}{folder}/"), count))]

    def scratch(self, suffix: str = "") -> AbstractContextManager[Path]:
        return Cache.here().scratch(suffix)

    def move_in(self, scratch: Path, path: str) -> None:
        self._bucket.upload(scratch, self._prefix + path)

    def write(self, path: str, data: bytes) -> None:
        self._bucket.write(self._prefix + path, data)

    def create(self, path: str, data: bytes) -> bool:
        _check_conditions(self._bucket, self._prefix)
        return self._bucket.create(self._prefix + path, data)

    def remove(self, paths: Iterable[str]) -> None:
        self._bucket.remove(self._keys(paths))

    def _keys(self, paths: Iterable[str]) -> list[str]:
        return [self._prefix + path for path in paths]

    def _entries(self, found: Iterable[Object]) -> dict[str, Entry]:
        return {o.key.removeprefix(self._prefix): Entry(o.size, o.modified, o.etag) for o in found}

    def _stream(self, path: str) -> Iterator[bytes]:
        [found] = self._bucket.find([self._prefix + path])
        if found is None:
            raise ChangedError(f"{self.uri(path)} is missing.")
        yield from self._bucket.stream(found)


@cache
def _check_conditions(bucket: Bucket, prefix: str) -> None:
    """Some servers take a conditional write and ignore its condition. A process asks once."""
    key = prefix + scratch_path("")
    bucket.write(key, b"")
    overwritten = bucket.create(key, b"")
    bucket.remove([key])
    if overwritten:
        raise StoreError(
            f"The server of the bucket {bucket.name} ignores If-None-Match or its like, so racing "
            "writers could overwrite each other's results. Use a version with conditional writes."
        )
