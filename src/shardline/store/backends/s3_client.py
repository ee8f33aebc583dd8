"""S3, through s3fs, so that every setting of botocore and fsspec holds.

obstore would read no profile, find no bucket's region, and fail to list a key with `//` in it.
"""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import s3fs
from aiohttp import ClientError
from botocore import exceptions

from shardline.errors import StoreError
from shardline.store.backends.client import Content, Object, Request, RequestError
from shardline.store.backends.requests import REQUESTS_AT_ONCE, at_once

PART_BYTES = 50 << 20
PARTS_AT_ONCE = 4
MOST_PARTS = 10_000

_BROKEN = (
    *(exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError),
    *(ClientError, ConnectionError, TimeoutError),
)


class S3Client:
    credentials = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    endpoint = "AWS_ENDPOINT_URL"
    removed_at_once = 1000  # the most that S3 takes

    def __init__(self, bucket: str) -> None:
        config = {"retries": {"total_max_attempts": 1}, "max_pool_connections": REQUESTS_AT_ONCE}
        # botocore reads only the first of these.
        if region := os.environ.get("AWS_DEFAULT_REGION") or os.environ.get("AWS_REGION"):
            config["region_name"] = region
        self._bucket = bucket
        self._fs = s3fs.S3FileSystem(skip_instance_cache=True, config_kwargs=config)
        self._fs.retries = 1

    async def get(self, key: str) -> Content:
        return _content(await self._call("get_object", Key=key))

    async def head(self, key: str) -> Object:
        head = await self._call("head_object", Key=key)
        return _object(key, head["ContentLength"], head)

    async def get_range(self, found: Object, span: range) -> Content:
        reply = await self._call(
            "get_object",
            Key=found.key,
            Range=f"bytes={span.start}-{span.stop - 1}",
            IfMatch=f'"{found.etag}"',
        )
        return _content(reply)

    async def page(self, prefix: str, token: Any) -> tuple[list[Object], Any]:
        start = {"ContinuationToken": token} if token else {}
        page = await self._call("list_objects_v2", Prefix=prefix, **start)
        files = [item for item in page.get("Contents", ()) if not item["Key"].endswith("/")]
        following = page["NextContinuationToken"] if page["IsTruncated"] else None
        return [_object(item["Key"], item["Size"], item) for item in files], following

    async def put(self, key: str, data: bytes, *, if_absent: bool = False) -> None:
        condition = {"IfNoneMatch": "*"} if if_absent else {}
        await self._call("put_object", Key=key, Body=data, **condition)

    async def upload(
        self, file: Path, key: str, patiently: Callable[[Request], Awaitable[Any]]
    ) -> None:
        size = file.stat().st_size
        if size < 2 * PART_BYTES:
            await patiently(partial(self.put, key, file.read_bytes()))
            return
        step = max(PART_BYTES, ceil(size / MOST_PARTS))
        begun = await patiently(partial(self._call, "create_multipart_upload", Key=key))
        call = partial(self._call, Key=key, UploadId=begun["UploadId"])

        async def send(number: int) -> dict[str, Any]:
            with file.open("rb") as opened:
                opened.seek((number - 1) * step)
                data = opened.read(step)
            reply = await patiently(partial(call, "upload_part", PartNumber=number, Body=data))
            return {"PartNumber": number, "ETag": reply["ETag"]}

        async def complete() -> None:
            try:
                await call("complete_multipart_upload", MultipartUpload={"Parts": parts})
            except RequestError as error:  # an earlier try may have lost only its answer
                if error.cause != "NoSuchUpload" or (await self.head(key)).size != size:
                    raise

        try:
            parts = await at_once(send, range(1, ceil(size / step) + 1), PARTS_AT_ONCE)
            await patiently(complete)
        except StoreError:
            with suppress(RequestError):
                await call("abort_multipart_upload")
            raise

    async def delete(self, keys: list[str]) -> None:
        objects = [{"Key": key} for key in keys]
        reply = await self._call("delete_objects", Delete={"Objects": objects})
        for refusal in reply.get("Errors", ()):
            if refusal["Code"] in ("SlowDown", "InternalError"):
                raise RequestError(refusal["Code"], 503)
            raise StoreError(
                f"Cannot remove s3://{self._bucket}/{refusal['Key']} ({refusal['Code']}). Check "
                "that the credentials may delete objects."
            )

    async def _call(self, method: str, **parameters: Any) -> Any:
        """One try of one of S3's methods, with the body of its answer read."""
        with _translating():
            reply = await self._fs._call_s3(method, Bucket=self._bucket, **parameters)
            if "Body" in reply:
                reply["Body"] = await reply["Body"].read()
            return reply


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, exceptions.BotoCoreError, ClientError) as error:
        name = type(error).__name__
        response = getattr(error.__cause__, "response", None)
        if not isinstance(response, dict):
            raise RequestError(name, is_broken=isinstance(error, _BROKEN)) from None
        status = response["ResponseMetadata"]["HTTPStatusCode"]
        raise RequestError(response["Error"].get("Code") or name, status) from None


def _content(reply: dict[str, Any]) -> Content:
    return Content(reply["Body"], reply.get("ETag", "").strip('"'))


def _object(key: str, size: int, facts: dict[str, Any]) -> Object:
    return Object(key, size, facts["ETag"].strip('"'), facts["LastModified"].timestamp())
