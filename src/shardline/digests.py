"""A digest is the first 128 bits of a hash, in hex: SHA-256, or BLAKE3 where speed counts."""

import hashlib
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

DIGEST_LENGTH = 32

_to_json = json.JSONEncoder(sort_keys=True).encode


class Hash(Protocol):
    def update(self, data: Any, /) -> object: ...

    def hexdigest(self) -> str: ...


def new_hash() -> Hash:
    return hashlib.sha256()


def new_fast_hash() -> Hash:
    from blake3 import blake3

    return blake3()


def finish(state: Hash) -> str:
    return state.hexdigest()[:DIGEST_LENGTH]


def digest_bytes(data: bytes | memoryview) -> str:
    return finish(hashlib.sha256(data))


def fast_digest(data: bytes | memoryview) -> str:
    (state := new_fast_hash()).update(data)
    return finish(state)


def digest_file(path: Path, new: Callable[[], Any] = new_hash) -> str:
    with path.open("rb") as file:
        return digest_stream(file, new)


def digest_stream(stream: io.BufferedReader, new: Callable[[], Any]) -> str:
    return finish(hashlib.file_digest(stream, new))


def digest_of(*values: Any) -> str:
    """The digest of JSON values. The order of a mapping's keys does not count."""
    return digest_bytes(_to_json(values).encode())
