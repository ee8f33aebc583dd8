"""Digests: the first 128 bits of SHA-256, in hex."""

import hashlib
import json
from pathlib import Path
from typing import Any

DIGEST_LENGTH = 32

_to_json = json.JSONEncoder(sort_keys=True).encode


def new_hash() -> "hashlib._Hash":
    return hashlib.sha256()


def finish(state: "hashlib._Hash") -> str:
    return state.hexdigest()[:DIGEST_LENGTH]


def digest_bytes(data: bytes | memoryview) -> str:
    return finish(hashlib.sha256(data))


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return finish(hashlib.file_digest(file, new_hash))


def digest_of(*values: Any) -> str:
    """The digest of JSON values. The order of a mapping's keys does not count."""
    return digest_bytes(_to_json(values).encode())
