"""Requests to a bucket: many at once, each retried by itself, and failing as a `StoreError`.

All that they need is imported late, since a local store makes none.
"""

import os
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from shardline.errors import StoreError
from shardline.store.backends.client import Client, Request, RequestError

REQUESTS_AT_ONCE = 32
# A server that has never answered, even to refuse, is likelier to be misnamed than down.
FIRST_PATIENCE_SECONDS = 3
PATIENCE_SECONDS = 60

_SETTINGS = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_HOST")
_PASSING_CAUSES = ("ConditionalRequestConflict", "RequestTimeout", "SlowDown")
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Connection:
    bucket: str
    client: Client
    has_answered: bool = False
    jitter: random.Random = field(default_factory=random.Random)  # stages seed the global one

    def send_all(self, request: Callable[[Client, T], Awaitable[R]], items: Sequence[T]) -> list[R]:
        """The answer for each item."""

        def send(item: T) -> Awaitable[R]:
            return self._patiently(partial(request, self.client, item))

        return _wait(at_once, send, items, REQUESTS_AT_ONCE) if items else []

    def upload(self, file: Path, key: str) -> None:
        _wait(self.client.upload, file, key, self._patiently)

    async def _patiently(self, request: Request) -> Any:
        """Patience counts from the first failure, however long that try took."""
        import asyncio

        first_failure, pause = None, 0.1
        while True:
            try:
                answer = await request()
            except RequestError as error:
                self.has_answered |= bool(error.status)
                first_failure = first_failure or time.monotonic()
                patience = PATIENCE_SECONDS if self.has_answered else FIRST_PATIENCE_SECONDS
                if not _may_pass(error) or time.monotonic() - first_failure > patience:
                    raise StoreError(self._explain(error)) from None
                await asyncio.sleep(pause * self.jitter.uniform(0.5, 1))
                pause = min(2 * pause, patience / 8)
            else:
                self.has_answered = True
                return answer

    def _explain(self, error: RequestError) -> str:
        bucket, client, cause = self.bucket, self.client, error.cause
        if error.is_missing_bucket:
            return (
                f"The bucket {bucket} does not exist. Create it, or check its name and "
                f"{client.endpoint}."
            )
        if error.status in (401, 403) or "Token" in cause or "Credential" in cause:
            return (
                f"Access to the bucket {bucket} was refused ({cause}). Set {client.credentials}, "
                "on every node. They must be allowed to list the bucket and read it, and for a "
                "store to write and delete."
            )
        problem = "is out of reach" if _may_pass(error) else "cannot be used"
        return (
            f"The bucket {bucket} {problem} ({cause}). Check the server, {client.endpoint} and "
            "the cloud's other settings, and run again: finished shards are kept."
        )


def connect(scheme: str, bucket: str) -> Connection:
    """One for each bucket, process and environment."""
    settings = tuple((name, os.environ[name]) for name in os.environ if name.startswith(_SETTINGS))
    return _connect(scheme, bucket, os.getpid(), settings)


async def at_once(request: Callable[[T], Awaitable[R]], items: Sequence[T], most: int) -> list[R]:
    """The answer for each item. The first failure cancels the rest."""
    import asyncio

    answers: dict[int, R] = {}
    waiting = enumerate(items)

    async def work() -> None:
        for index, item in waiting:
            answers[index] = await request(item)

    workers = [asyncio.create_task(work()) for _ in items[:most]]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    return [answers[index] for index in range(len(items))]


@cache
def _connect(scheme: str, bucket: str, pid: int, settings: object) -> Connection:
    if scheme == "s3":
        from shardline.store.backends.s3_client import S3Client

        return Connection(bucket, S3Client(bucket))
    from shardline.store.backends.obstore_client import AzureClient, GoogleClient

    return Connection(bucket, AzureClient(bucket) if scheme == "az" else GoogleClient(bucket))


def _wait(function: Callable[..., Awaitable[R]], *arguments: Any) -> R:
    from fsspec.asyn import get_loop, sync

    return sync(get_loop(), function, *arguments)


def _may_pass(error: RequestError) -> bool:
    return error.is_broken or error.status in _PASSING_STATUSES or error.cause in _PASSING_CAUSES
