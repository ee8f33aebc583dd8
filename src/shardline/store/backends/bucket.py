"""The objects of an S3 bucket. Nothing is cached."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from shardline.errors import ConfigError, StoreError
from shardline.store.backends.requests import ConditionError, call, file_system, send_all

SCHEME = "s3://"
REMOVED_AT_ONCE = 1000  # the most that S3 takes
RANGE_BYTES = 8 << 20
RANGES_AT_ONCE = 4
T = TypeVar("T")
R = TypeVar("R")


def is_s3(location: str) -> bool:
    return location.startswith(SCHEME)


@dataclass(frozen=True)
class Object:
    key: str
    size: int
    etag: str
    modified: float = 0


class ChangedError(StoreError):
    """An object is gone, or no longer has the ETag that it was found with."""


@dataclass(frozen=True)
class Bucket:
    """Methods that take many keys ask for them at once, and answer in their order."""

    name: str

    @classmethod
    def split(cls, uri: str) -> tuple[Self, str]:
        """The bucket and the key of `s3://bucket/key`."""
        name, _, key = uri.removeprefix(SCHEME).partition("/")
        if not name or not all(char.isalnum() or char in "._-" for char in name):
            raise ConfigError(
                "An S3 URI is s3://bucket/key, with a bucket's plain name. Credentials and the "
                "endpoint come from the AWS_* environment variables."
            )
        return cls(name), key

    def uri(self, key: str) -> str:
        return f"{SCHEME}{self.name}/{key}"

    def read(self, keys: Iterable[str]) -> list[bytes | None]:
        async def one(key: str) -> bytes | None:
            with suppress(FileNotFoundError):
                return await (await self._call("get_object", Key=key))["Body"].read()
            return None

        return self._each(one, list(keys))

    def find(self, keys: Iterable[str]) -> list[Object | None]:
        async def one(key: str) -> Object | None:
            with suppress(FileNotFoundError):
                head = await self._call("head_object", Key=key)
                return _object(key, head["ContentLength"], head)
            return None

        return self._each(one, list(keys))

    def below(self, prefix: str) -> Iterator[Object]:
        """Every object whose key starts with `prefix`, but for the markers of folders."""
        after: dict[str, str] = {}
        while True:
            [page] = self._each(
                lambda start: self._call("list_objects_v2", Prefix=prefix, **start), [after]
            )
            for item in page.get("Contents", ()):
                if not item["Key"].endswith("/"):
                    yield _object(item["Key"], item["Size"], item)
            if not page["IsTruncated"]:
                return
            after = {"ContinuationToken": page["NextContinuationToken"]}

    def ranges(self, wanted: Iterable[tuple[Object, range]]) -> list[bytes]:
        """Those bytes of those very versions, or else a `ChangedError`."""

        async def one(part: tuple[Object, range]) -> bytes:
            found, span = part
            if not span:
                return b""
            with suppress(FileNotFoundError, ConditionError):
                reply = await self._call(
                    "get_object",
                    Key=found.key,
                    Range=f"bytes={span.start}-{span.stop - 1}",
                    IfMatch=f'"{found.etag}"',
                )
                data = await reply["Body"].read()
                if reply["ETag"].strip('"') == found.etag and len(data) == len(span):
                    return data
            raise ChangedError(f"{self.uri(found.key)} changed while it was read. Run again.")

        return self._each(one, list(wanted))

    def stream(self, found: Object) -> Iterator[bytes]:
        """All of one version, in order."""
        whole = range(found.size)
        spans = [(found, whole[start : start + RANGE_BYTES]) for start in whole[::RANGE_BYTES]]
        for some in _batched(spans, RANGES_AT_ONCE):
            yield from self.ranges(some)

    def write(self, key: str, data: bytes) -> None:
        self._each(lambda body: self._call("put_object", Key=key, Body=body), [data])

    def create(self, key: str, data: bytes) -> bool:
        """Write the object unless it exists, and say whether this call surely wrote it."""

        async def one(body: bytes) -> bool:
            with suppress(ConditionError):
                await self._call("put_object", Key=key, Body=body, IfNoneMatch="*")
                return True
            return False

        return self._each(one, [data])[0]

    def upload(self, file: Path, key: str) -> None:
        """A large file goes in parts, and appears when all are there."""
        self._each(lambda path: file_system()._put_file(path, self.uri(key)), [str(file)])

    def remove(self, keys: Iterable[str]) -> None:
        for some in _batched([{"Key": key} for key in keys], REMOVED_AT_ONCE):
            [reply] = self._each(
                lambda objects: self._call("delete_objects", Delete={"Objects": objects}), [some]
            )
            for refusal in reply.get("Errors", ()):
                raise StoreError(
                    f"Cannot remove {self.uri(refusal['Key'])} ({refusal['Code']}). Check that "
                    "the credentials may delete objects."
                )

    async def _call(self, method: str, **parameters: Any) -> Any:
        return await call(self.name, method, **parameters)

    def _each(self, request: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
        return send_all(self.name, request, items)


def _object(key: str, size: int, facts: dict[str, Any]) -> Object:
    return Object(key, size, facts["ETag"].strip('"'), facts["LastModified"].timestamp())


def _batched(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
