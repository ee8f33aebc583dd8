"""The objects of a bucket on S3, Google Cloud Storage or Azure. Nothing is cached."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from shardline.digests import digest_of
from shardline.errors import ConfigError, StoreError
from shardline.secrets import holds_secret
from shardline.store.backends.client import Client, Content, RequestError
from shardline.store.backends.client import Object as Object
from shardline.store.backends.requests import connect

SCHEMES = ("s3://", "gs://", "az://")
RANGE_BYTES = 8 << 20
RANGES_AT_ONCE = 4
T = TypeVar("T")
R = TypeVar("R")


def in_bucket(location: str) -> bool:
    return location.startswith(SCHEMES)


class ChangedError(StoreError):
    """An object is gone, or no longer has the ETag that it was found with."""


@dataclass(frozen=True)
class Bucket:
    """Methods that take many keys ask for them at once, and answer in their order."""

    name: str
    scheme: str = "s3"

    @classmethod
    def split(cls, uri: str) -> tuple[Self, str]:
        """The bucket and the key of `s3://bucket/key`, or the like on another cloud."""
        scheme, _, rest = uri.partition("://")
        name, _, key = rest.partition("/")
        is_plain = name and all(char.isalnum() or char in "._-" for char in name)
        if not is_plain or (scheme != "s3" and holds_secret(uri)):
            raise ConfigError(
                f"A URI is {scheme}://bucket/key, with a bucket's plain name and no token. "
                "Credentials and the endpoint come from environment variables."
            )
        return cls(name, scheme), key

    def uri(self, key: str) -> str:
        return f"{self.scheme}://{self.name}/{key}"

    def digest(self, found: Object) -> str:
        """Stands for the content. On other clouds than S3, unlike objects can share an ETag."""
        place = "s3" if self.scheme == "s3" else self.uri(found.key)
        return digest_of(place, found.etag, found.size)

    def read(self, keys: Iterable[str]) -> list[bytes | None]:
        return [found.data if found else None for found in self.read_tagged(keys)]

    def read_tagged(self, keys: Iterable[str]) -> list[Content | None]:
        return self._each(lambda client, key: _if_there(client.get(key)), list(keys))

    def find(self, keys: Iterable[str]) -> list[Object | None]:
        return self._each(lambda client, key: _if_there(client.head(key)), list(keys))

    def below(self, prefix: str) -> Iterator[Object]:
        """Every object whose key starts with `prefix`."""
        token = None
        while True:
            [(found, token)] = self._each(lambda client, at: client.page(prefix, at), [token])
            yield from found
            if token is None:
                return

    def files_below(self, prefix: str) -> list[Object]:
        """The same without the markers of folders, which obstore lists as empty objects."""
        listed = list(self.below(prefix))
        if self.scheme == "s3":
            return listed
        folders = {one.key[:at] for one in listed for at in _slashes(one.key)}
        empty = [one.key for one in listed if not one.size and one.key not in folders]
        files = {one.key for one in self.find(empty) if one}
        return [one for one in listed if one.size or one.key in files]

    def ranges(self, wanted: Iterable[tuple[Object, range]]) -> list[bytes]:
        """Those bytes of those very versions, or else a `ChangedError`."""

        async def one(client: Client, part: tuple[Object, range]) -> bytes:
            found, span = part
            if not span:
                return b""
            try:
                data, etag = await client.get_range(found, span)
                if etag == found.etag and len(data) == len(span):
                    return data
            except RequestError as error:
                if not (error.is_missing_object or error.is_false_condition):
                    raise
            raise ChangedError(f"{self.uri(found.key)} changed while it was read. Run again.")

        return self._each(one, list(wanted))

    def stream(self, found: Object) -> Iterator[bytes]:
        """All of one version, in order."""
        whole = range(found.size)
        spans = [(found, whole[start : start + RANGE_BYTES]) for start in whole[::RANGE_BYTES]]
        for some in _batched(spans, RANGES_AT_ONCE):
            yield from self.ranges(some)

    def write(self, key: str, data: bytes) -> None:
        self._each(lambda client, body: client.put(key, body), [data])

    def create(self, key: str, data: bytes) -> bool:
        """Write the object unless it exists, and say whether this call surely wrote it."""

        async def one(client: Client, body: bytes) -> bool:
            try:
                await client.put(key, body, if_absent=True)
            except RequestError as error:
                if error.is_false_condition:
                    return False
                raise
            return True

        return self._each(one, [data])[0]

    def upload(self, file: Path, key: str) -> None:
        """A large file goes in parts, and appears when all are there."""
        connect(self.scheme, self.name).upload(file, key)

    def remove(self, keys: Iterable[str]) -> None:
        size = connect(self.scheme, self.name).client.removed_at_once
        self._each(lambda client, some: client.delete(some), list(_batched(list(keys), size)))

    def _each(self, request: Callable[[Client, T], Awaitable[R]], items: Sequence[T]) -> list[R]:
        return connect(self.scheme, self.name).send_all(request, items) if items else []


async def _if_there(answer: Awaitable[T]) -> T | None:
    try:
        return await answer
    except RequestError as error:
        if error.is_missing_object:
            return None
        raise


def _slashes(key: str) -> Iterator[int]:
    return (at for at, char in enumerate(key) if char == "/")


def _batched(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
