"""Requests to S3, through s3fs. They are retried, never cached, and fail as a `StoreError`."""

import os
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from shardline.errors import ConfigError, StoreError

SCHEME = "s3://"
REQUESTS_AT_ONCE = 32
REMOVED_AT_ONCE = 1000  # the most that S3 takes
RANGE_BYTES = 8 << 20
RANGES_AT_ONCE = 4
# A server that has never answered is likelier to be misnamed than down.
FIRST_PATIENCE_SECONDS = 3
PATIENCE_SECONDS = 60

_PASSING_CODES = ("ConditionalRequestConflict", "RequestTimeout", "SlowDown")
_PASSING_STATUSES = (429, 500, 502, 503, 504)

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
            with suppress(FileNotFoundError, _ConditionError):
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
            with suppress(_ConditionError):
                await self._call("put_object", Key=key, Body=body, IfNoneMatch="*")
                return True
            return False

        return self._each(one, [data])[0]

    def upload(self, file: Path, key: str) -> None:
        """A large file goes in parts, and appears when all are there."""
        self._each(lambda path: _client().fs._put_file(path, self.uri(key)), [str(file)])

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
        try:
            return await _client().fs._call_s3(method, Bucket=self.name, **parameters)
        except OSError as error:
            status, code = _answer(error)
            if status in (412, 416):
                raise _ConditionError from None
            if code == "NoSuchBucket":
                raise StoreError(
                    f"The bucket {self.name} does not exist. Create it, or check its name and "
                    "AWS_ENDPOINT_URL."
                ) from None
            raise

    def _each(self, request: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
        """The answer for each item. The first failure cancels the rest."""
        import asyncio

        from fsspec.asyn import sync

        answers: dict[int, R] = {}
        waiting = enumerate(items)

        async def work() -> None:
            for index, item in waiting:
                answers[index] = await self._patiently(request, item)

        async def work_at_once() -> None:
            workers = [asyncio.create_task(work()) for _ in items[:REQUESTS_AT_ONCE]]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()

        if items:
            sync(_client().fs.loop, work_at_once)
        return [answers[index] for index in range(len(items))]

    async def _patiently(self, request: Callable[[T], Awaitable[R]], item: T) -> R:
        import asyncio

        from aiohttp import ClientError
        from botocore.exceptions import BotoCoreError

        client, started, pause = _client(), time.monotonic(), 0.1
        while True:
            try:
                answer = await request(item)
            except (OSError, ValueError, BotoCoreError, ClientError) as error:
                patience = PATIENCE_SECONDS if client.has_answered else FIRST_PATIENCE_SECONDS
                if not _may_pass(error) or time.monotonic() - started > patience:
                    raise StoreError(_explain(self.name, error)) from None
                await asyncio.sleep(pause * client.jitter.uniform(0.5, 1))
                pause = min(2 * pause, patience / 8)
            else:
                client.has_answered = True
                return answer


class _ConditionError(Exception):
    """The server found a request's condition on the object to be false."""


@dataclass
class _Client:
    fs: Any
    has_answered: bool = False
    jitter: random.Random = field(default_factory=random.Random)  # stages seed the global one


def _client() -> _Client:
    settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    return _connect(os.getpid(), settings)


@cache
def _connect(pid: int, settings: tuple[tuple[str, str], ...]) -> _Client:
    """One client for each process and AWS environment. It tries each request once."""
    import s3fs

    fs = s3fs.S3FileSystem(
        skip_instance_cache=True,
        use_listings_cache=False,
        config_kwargs={
            "retries": {"total_max_attempts": 1},
            "max_pool_connections": REQUESTS_AT_ONCE,
        },
    )
    fs.retries = 1
    return _Client(fs)


def _answer(error: Exception) -> tuple[int, str]:
    """The HTTP status and S3's code behind an error of s3fs, if the server answered."""
    response = getattr(error.__cause__, "response", None)
    if not isinstance(response, dict):
        return 0, ""
    return response["ResponseMetadata"]["HTTPStatusCode"], response["Error"].get("Code", "")


def _may_pass(error: Exception) -> bool:
    from aiohttp import ClientError
    from botocore import exceptions

    status, code = _answer(error)
    broken = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError
    return (
        status in _PASSING_STATUSES
        or code in _PASSING_CODES
        or isinstance(error, (*broken, ClientError, ConnectionError, TimeoutError))
    )


def _explain(bucket: str, error: Exception) -> str:
    """Never the error's own text, which can quote the endpoint or a key."""
    status, code = _answer(error)
    cause = code or type(error).__name__
    if status in (401, 403) or "Token" in cause or "Credential" in cause:
        return (
            f"Access to the bucket {bucket} was refused ({cause}). Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, on every node. They must be allowed to list "
            "the bucket and read it, and for a store to write and delete."
        )
    problem = "is out of reach" if _may_pass(error) else "cannot be used"
    return (
        f"The bucket {bucket} {problem} ({cause}). Check the server, AWS_ENDPOINT_URL and the "
        "other AWS settings, and run again: finished shards are kept."
    )


def _object(key: str, size: int, facts: dict[str, Any]) -> Object:
    return Object(key, size, facts["ETag"].strip('"'), facts["LastModified"].timestamp())


def _batched(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
