"""Google Cloud Storage and Azure Blob Storage, through obstore."""

import os
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from math import ceil
from pathlib import Path
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import AzureStore, GCSStore

from shardline.errors import ConfigError, StoreError
from shardline.store.backends import requests
from shardline.store.backends.client import Content, Object, Request, RequestError

PART_BYTES = 16 << 20
PARTS_AT_ONCE = 4
MOST_PARTS = 10_000
FIRST_PAGE = 1000

# By default a request must end in 30 seconds, however large it is.
_OPTIONS: Any = {"allow_http": True, "timeout": "1d", "read_timeout": "2m"}
_CONNECTION_STRING = {
    "accountname": "account_name",
    "accountkey": "account_key",
    "sharedaccesssignature": "sas_key",
    "blobendpoint": "endpoint",
}


class _ObstoreClient:
    credentials: str
    endpoint: str
    removed_at_once = 1  # a missing key would end a batch

    def __init__(self, bucket: str) -> None:
        if _first_process() != os.getpid():
            raise StoreError(
                f"The bucket {bucket} cannot be used in a forked process, as its parent has used "
                "gs:// or az://. Start processes with `spawn`: a DataLoader takes "
                'multiprocessing_context="spawn".'
            )
        patience = timedelta(seconds=requests.PATIENCE_SECONDS)
        self._bucket = bucket
        try:
            self._store = self._open(retry_config={"max_retries": 0})
            self._retrying = self._open(
                retry_config={"max_retries": 1000, "retry_timeout": patience}
            )
        except (BaseError, ValueError):
            raise ConfigError(
                f"The settings for the bucket {bucket} are missing or malformed. Set "
                f"{self.credentials}, on every node."
            ) from None

    def _open(self, **options: Any) -> AzureStore | GCSStore:
        raise NotImplementedError

    async def get(self, key: str) -> Content:
        with self._translating():
            return await _content(await self._store.get_async(key))

    async def head(self, key: str) -> Object:
        with self._translating():
            return _object(await self._store.head_async(key))

    async def get_range(self, found: Object, span: range) -> Content:
        options: Any = {"range": (span.start, span.stop), "if_match": f'"{found.etag}"'}
        with self._translating():
            return await _content(await self._store.get_async(found.key, options=options))

    async def page(self, prefix: str, token: Any) -> tuple[list[Object], Any]:
        """obstore cannot resume a listing, so the second page is all that the first lacks.

        If the server is busy, obstore has to retry its own pages.
        """
        try:
            return await self._list(self._store, prefix, token)
        except RequestError as error:
            if not error.status:
                raise
        return await self._list(self._retrying, prefix, token)

    async def put(self, key: str, data: bytes, *, if_absent: bool = False) -> None:
        mode: Any = "create" if if_absent else "overwrite"
        with self._translating():
            await self._store.put_async(key, data, mode=mode, use_multipart=False)

    async def upload(
        self, file: Path, key: str, patiently: Callable[[Request], Awaitable[Any]]
    ) -> None:
        """obstore cuts the file into parts, and tries each again by itself."""
        size = file.stat().st_size
        step = max(PART_BYTES, ceil(size / MOST_PARTS))
        store = self._retrying if size > step else self._store

        async def send() -> None:
            with self._translating():
                await store.put_async(key, file, chunk_size=step, max_concurrency=PARTS_AT_ONCE)

        await patiently(send)

    async def delete(self, keys: list[str]) -> None:
        with self._translating(), suppress(FileNotFoundError):
            await self._store.delete_async(keys)

    async def _list(
        self, store: AzureStore | GCSStore, prefix: str, given: set[str] | None
    ) -> tuple[list[Object], set[str] | None]:
        with self._translating():
            stream = store.list(prefix.rpartition("/")[0] or None, chunk_size=FIRST_PAGE)
            listed = await (stream.collect_async() if given else anext(stream, []))
        new = [meta for meta in listed if meta["path"] not in (given or ())]
        is_last = given or len(listed) < FIRST_PAGE
        found = [_object(meta) for meta in new if meta["path"].startswith(prefix)]
        return found, None if is_last else {meta["path"] for meta in listed}

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            if re.search("Encountered object with invalid path|Could not parse path", str(error)):
                raise StoreError(
                    f"A name in the bucket {self._bucket} has `//`, a folder `.` or `..`, or a "
                    "control character in it, and cannot be read. Rename it, or mend the path."
                ) from None
            raise _failure(error) from None


class GoogleClient(_ObstoreClient):
    credentials = "GOOGLE_APPLICATION_CREDENTIALS to a service account's key file"
    endpoint = "STORAGE_EMULATOR_HOST"

    def _open(self, **options: Any) -> GCSStore:
        if host := os.environ.get(self.endpoint):  # as Google's own libraries read it
            url = host if "://" in host else f"http://{host}"
            options |= {"base_url": url.rstrip("/"), "bearer_token": "emulator"}
        return GCSStore(self._bucket, client_options=_OPTIONS, **options)


class AzureClient(_ObstoreClient):
    credentials = (
        "AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT_NAME with "
        "AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN"
    )
    endpoint = "AZURE_STORAGE_ENDPOINT"

    def _open(self, **options: Any) -> AzureStore:
        options |= _azure_settings(os.environ.get("AZURE_STORAGE_CONNECTION_STRING", ""))
        return AzureStore(self._bucket, client_options=_OPTIONS, **options)


def _azure_settings(connection_string: str) -> dict[str, Any]:
    """obstore reads the other variables itself."""
    pairs = (pair.strip().partition("=") for pair in connection_string.split(";"))
    given = {name.lower(): value for name, _, value in pairs}
    if given.get("usedevelopmentstorage", "").lower() == "true":
        return {"use_emulator": True}
    settings = {ours: given[name] for name, ours in _CONNECTION_STRING.items() if name in given}
    if "endpoint" in settings:  # with a SAS, the account goes unnamed, and nothing needs its name
        settings.setdefault("account_name", "unnamed")
    elif suffix := given.get("endpointsuffix"):
        settings["endpoint"] = f"https://{given.get('accountname')}.blob.{suffix}"
    return settings


@cache
def _first_process() -> int:
    """obstore's threads do not survive a fork, and a child would wait on them for ever."""
    return os.getpid()


def _failure(error: Exception) -> RequestError:
    """obstore has the server's answer only in its text."""
    text = str(error)
    answer = re.search(r"(?:non-2xx status |\()code: (\d{3})", text)
    status = int(answer[1]) if answer else 404 if isinstance(error, FileNotFoundError) else 0
    if "Error performing token request" in text:
        return RequestError("NoToken", status if status >= 429 else 0, is_broken=not status)
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return RequestError(code[1], status)
    if status:
        return RequestError(f"HTTP {status}", status)
    is_broken = "HTTP error" in text
    return RequestError("no answer" if is_broken else type(error).__name__, is_broken=is_broken)


async def _content(reply: Any) -> Content:
    etag = _object(reply.meta).etag
    return Content(bytes(await reply.bytes_async()), etag)


def _object(meta: Any) -> Object:
    if not meta["e_tag"]:
        raise RequestError("no ETag")
    return Object(
        meta["path"], meta["size"], meta["e_tag"].strip('"'), meta["last_modified"].timestamp()
    )
