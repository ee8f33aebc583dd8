"""Requests to S3, through s3fs: many at once, retried, and failing as a `StoreError`.

All that they need is imported late, since a local store makes none.
"""

import os
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from shardline.errors import StoreError

REQUESTS_AT_ONCE = 32
# A server that has never answered is likelier to be misnamed than down.
FIRST_PATIENCE_SECONDS = 3
PATIENCE_SECONDS = 60

_PASSING_CODES = ("ConditionalRequestConflict", "RequestTimeout", "SlowDown")
_PASSING_STATUSES = (429, 500, 502, 503, 504)

T = TypeVar("T")
R = TypeVar("R")


class ConditionError(Exception):
    """The server found a request's condition on the object to be false."""


def file_system() -> Any:
    return _client().fs


async def call(bucket: str, method: str, **parameters: Any) -> Any:
    """One try of one of S3's methods."""
    try:
        return await file_system()._call_s3(method, Bucket=bucket, **parameters)
    except OSError as error:
        status, code = _answer(error)
        if status in (412, 416):
            raise ConditionError from None
        if code == "NoSuchBucket":
            raise StoreError(
                f"The bucket {bucket} does not exist. Create it, or check its name and "
                "AWS_ENDPOINT_URL."
            ) from None
        raise


def send_all(bucket: str, request: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
    """The answer for each item. The first failure cancels the rest."""
    import asyncio

    from fsspec.asyn import sync

    answers: dict[int, R] = {}
    waiting = enumerate(items)

    async def work() -> None:
        for index, item in waiting:
            answers[index] = await _patiently(bucket, request, item)

    async def work_at_once() -> None:
        workers = [asyncio.create_task(work()) for _ in items[:REQUESTS_AT_ONCE]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()

    if items:
        sync(file_system().loop, work_at_once)
    return [answers[index] for index in range(len(items))]


async def _patiently(bucket: str, request: Callable[[T], Awaitable[R]], item: T) -> R:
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
                raise StoreError(_explain(bucket, error)) from None
            await asyncio.sleep(pause * client.jitter.uniform(0.5, 1))
            pause = min(2 * pause, patience / 8)
        else:
            client.has_answered = True
            return answer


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
