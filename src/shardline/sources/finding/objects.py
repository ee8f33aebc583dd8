"""The objects that a path, glob or folder in a bucket stands for. Listing them reads no data."""

import re
import tempfile
from contextlib import suppress
from itertools import accumulate, takewhile
from pathlib import Path

from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.sources.finding.listing import clutter_in, is_literal
from shardline.store.backends.bucket import Bucket, Object
from shardline.store.backends.cache import Cache


def expand_objects(entry: str, skipped: set[str]) -> dict[str, Object]:
    """An entry's objects by URI, as `expand` gives local files."""
    bucket, key = Bucket.split(entry)
    if named := _file(bucket, key):
        return {entry: named}
    below = _below(bucket, key)
    if below or is_literal(key):
        listed, spelled_out = below, set()
    else:
        listed = {one.key: one for one in _matching(bucket, key.rstrip("/"))}
        spelled_out = set(key.split("/"))
    found = []
    for name, one in listed.items():
        if clutter := clutter_in(name, spelled_out):
            skipped.add(bucket.uri(one.key.removesuffix(name) + clutter))
        else:
            found.append(one)
    if not found:
        raise ConfigError(f"{entry} matches no files.")
    return {bucket.uri(one.key): one for one in sorted(found, key=lambda one: one.key)}


def find_object(uri: str) -> Object:
    if named := _file(*Bucket.split(uri)):
        return named
    raise ConfigError(f"{uri} does not exist.")


def folder_of_objects(entry: str, one_match: str) -> str:
    """The deepest folder that an entry spells out."""
    if one_match == entry:
        return entry.rpartition("/")[0]
    if one_match.startswith(f"{entry.rstrip('/')}/"):
        return entry.rstrip("/")
    return "/".join(takewhile(is_literal, entry.split("/")))


def fetch_objects(uri: str) -> Path:
    """A copy of an object or a folder on this machine. Each version is downloaded once."""
    bucket, key = Bucket.split(uri)
    name = f"{bucket.name}/{key}".rstrip("/").rpartition("/")[2]
    if named := _file(bucket, key):
        wanted = {name: named}
    else:
        wanted = {f"{name}/{rest}": one for rest, one in _below(bucket, key).items()}
    if not wanted:
        raise ConfigError(f"the file {uri} does not exist.")
    if odd := [path for path in wanted if {"", ".", ".."} & set(path.split("/"))]:
        raise ConfigError(f"{bucket.uri(wanted[odd[0]].key)} cannot be a file's name. Rename it.")

    version = digest_of({path: bucket.digest(one) for path, one in wanted.items()})
    folder = Cache.here().folder.with_name("declared") / version
    if not folder.exists():
        try:
            _download(bucket, wanted, folder)
        except OSError as error:
            raise ConfigError(f"cannot fetch {uri} to {folder}: {error.strerror}.") from None
    return folder / name


def _download(bucket: Bucket, wanted: dict[str, Object], folder: Path) -> None:
    """The folder appears whole or not at all."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for path, one in wanted.items():
            target = Path(scratch, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(bucket.stream(one))
        with suppress(OSError):  # another process was quicker
            Path(scratch).rename(folder)


def _file(bucket: Bucket, key: str) -> Object | None:
    if not key or key.endswith("/"):
        return None
    [found] = bucket.find([key])
    # Servers that have real folders answer for one as for an empty object.
    return None if found and not found.size and any(bucket.below(f"{key}/")) else found


def _below(bucket: Bucket, key: str) -> dict[str, Object]:
    prefix = key and f"{key.rstrip('/')}/"
    return {one.key.removeprefix(prefix): one for one in bucket.files_below(prefix)}


def _matching(bucket: Bucket, pattern: str) -> list[Object]:
    """The objects that match, or lie in a folder that does."""
    from fsspec.utils import glob_translate

    regex = re.compile(glob_translate(pattern))

    def matches(key: str) -> bool:
        return any(map(regex.match, accumulate(key.split("/"), "{}/{}".format)))

    return [
        one
        for one in bucket.files_below("".join(takewhile(is_literal, pattern)))
        if matches(one.key)
    ]
