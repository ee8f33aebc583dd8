"""What a bucket needs of a cloud's client: single tries of a few requests."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Request = Callable[[], Awaitable[Any]]


@dataclass(frozen=True)
class Object:
    key: str
    size: int
    etag: str
    modified: float = 0


class Content(NamedTuple):
    """Bytes, and the ETag that came with them."""

    data: bytes
    etag: str


class RequestError(Exception):
    """A failed try. It keeps none of the library's text, which can quote the endpoint or a key.

    `status` is that of the server's answer, or 0 without one. `is_broken` blames the connection.
    """

    def __init__(self, cause: str, status: int = 0, *, is_broken: bool = False) -> None:
        super().__init__(cause)
        self.cause, self.status, self.is_broken = cause, status, is_broken

    @property
    def is_missing_bucket(self) -> bool:
        return self.cause in ("NoSuchBucket", "ContainerNotFound")

    @property
    def is_missing_object(self) -> bool:
        return self.status == 404 and not self.is_missing_bucket

    @property
    def is_false_condition(self) -> bool:
        return self.status in (412, 416) or self.cause == "BlobAlreadyExists"


class Client(Protocol):
    """One bucket. Each method fails with a `RequestError`, and gives ETags without quotes."""

    credentials: str  # the settings that a message names
    endpoint: str
    removed_at_once: int

    async def get(self, key: str) -> Content: ...

    async def head(self, key: str) -> Object: ...

    async def get_range(self, found: Object, span: range) -> Content:
        """On condition of the object's ETag."""

    async def page(self, prefix: str, token: Any) -> tuple[list[Object], Any]:
        """Some objects whose keys start so, and the token for more. Both ends have None."""

    async def put(self, key: str, data: bytes, *, if_absent: bool = False) -> None: ...

    async def upload(
        self, file: Path, key: str, patiently: Callable[[Request], Awaitable[Any]]
    ) -> None:
        """Many requests, each of which goes through `patiently`."""

    async def delete(self, keys: list[str]) -> None:
        """A key that is not there is no failure."""
