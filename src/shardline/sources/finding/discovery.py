"""From a split's paths, globs and folders to its pieces."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from shardline.config.source import Source
from shardline.errors import ConfigError
from shardline.sources.finding.digest_cache import content_digests
from shardline.sources.finding.listing import expand, folder_of, locate, may_be_data
from shardline.sources.finding.media import media_among, media_pieces, medium_of
from shardline.sources.finding.objects import expand_objects, find_object, folder_of_objects
from shardline.sources.finding.saved_datasets import saved_shards
from shardline.sources.layout.metadata import find_metadata, is_metadata
from shardline.sources.layout.placing import Layout, is_on
from shardline.sources.pieces import COMPRESSIONS, UNHASHED, Piece, SourceFile, extension_of
from shardline.sources.readers import MEDIA, READERS, format_of, is_archive
from shardline.store.backends.bucket import Bucket, Object, in_bucket

_PAPERWORK = re.compile(r"(readme|licen[cs]e)\b", re.IGNORECASE)


class Discovered(list[Piece]):
    """A split's pieces. `passed_over` has the files, and folders/, that may be data too."""

    def __init__(self, pieces: Iterable[Piece], passed_over: list[str], layout: Layout) -> None:
        super().__init__(pieces)
        self.passed_over = passed_over
        self.layout = layout


def discover(
    root: Path, source: Source, split: str, *, only_start: bool = False, grouped: bool = True
) -> Discovered:
    """The pieces of the split's files: entries in the order given, and no file twice.

    Unless they are `grouped`, media are a piece each, as tables are.
    """
    root = root.absolute()
    passed: set[str] = set()
    layout = Layout()
    try:
        pieces = _pieces(root, source, split, only_start, grouped, passed, layout)
    except ConfigError as error:
        raise ConfigError(f"source.splits.{split}: {error}") from None
    except OSError as error:
        raise ConfigError(
            f"source.splits.{split}: cannot read {error.filename}: {error.strerror}."
        ) from None
    return Discovered(pieces, sorted(_portable(root, path) for path in passed), layout)


def _pieces(
    root: Path,
    source: Source,
    split: str,
    only_start: bool,
    grouped: bool,
    passed: set[str],
    layout: Layout,
) -> list[Piece]:
    entries = source.paths(split)
    features = [_where(root, source.features)] if source.features else []
    formats: dict[str, str] = {}
    objects: dict[str, Object] = {}
    folders = []
    for entry in entries:
        shards = None if source.format == "files" else saved_shards(_where(root, entry), split)
        if shards is not None:
            formats |= dict.fromkeys(shards, "arrow")
            if shards and in_bucket(entry):  # one listing, in place of a request for each
                objects |= expand_objects(shards[0].rpartition("/")[0], set())
            continue
        clutter: set[str] = set()
        if in_bucket(entry):
            objects |= (listed := expand_objects(entry, clutter))
            paths = list(listed)
            folders.append(folder_of_objects(entry, paths[0]))
        else:
            paths = expand(root, entry, clutter)
            folders.append(str(folder_of(root, entry)))
        data = [path for path in paths if path not in features]
        others = [path for path in data if not is_metadata(path)]
        if medium := medium_of(others, source.format):
            paths = others if source.metadata or medium != "files" else data
            formats |= dict.fromkeys(media_among(entry, paths, clutter, medium), medium)
        else:
            formats |= _table_formats(root, data, source.format)
        strays = (path for path in paths if path not in formats)
        passed.update(path for path in strays if not _PAPERWORK.match(path.rpartition("/")[2]))
        # Any other file that is clutter has no table's extension, so only `format` makes it data.
        likely = (p for p in clutter if p.endswith("/") or is_archive(p) or source.format)
        passed.update(filter(may_be_data, likely))
    files = _files(root, _once_each(list(formats)), objects, source, only_start)
    kinds = {formats[path] for path in files}
    if kinds.isdisjoint(MEDIA) or not grouped:
        files = layout.place(root, files, source)
        beside = {"tfrecord": _files(root, features, objects, source, only_start).values()}
        keys = {"json": source.rows_key_of(split)}
        return [
            Piece(
                (file, *beside.get(formats[path], ())),
                formats[path],
                rows_key=keys.get(formats[path]),
            )
            for path, file in files.items()
        ]
    medium = next(kind for kind in MEDIA if kind in kinds)
    if len(kinds) > 1:
        raise ConfigError(
            f"a split holds either {medium} or {min(kinds - {medium})}, and not both."
        )
    folder = _common_folder(folders, medium)
    layout.medium = medium
    if is_on(source.metadata, medium):
        found = find_metadata(root, folder, files)
        layout.metadata = [*_files(root, found, objects, source, only_start=False).values()]
    elif source.metadata is None and medium != "files":
        found = find_metadata(root, folder, files, listed=objects)
        layout.unread = [_portable(root, path) for path in found]
    files = layout.place(root, files, source)
    within = {path.removeprefix(folder).lstrip("/"): file for path, file in files.items()}
    return media_pieces(_portable(root, folder), within, medium, source)


def _where(root: Path, entry: str) -> str:
    return entry if in_bucket(entry) else str(locate(root, entry))


def _common_folder(folders: list[str], what: str) -> str:
    if len({in_bucket(folder) and Bucket.split(folder)[0] for folder in folders}) > 1:
        raise ConfigError(f"a split's {what} must all be local, or all in one bucket.")
    common = os.path.commonpath(folders)
    return common.replace(":/", "://", 1) if in_bucket(folders[0]) else common


def _table_formats(root: Path, paths: list[str], given: str | None) -> dict[str, str]:
    if given:
        return dict.fromkeys(paths, given)
    named = {path: format_of(path) for path in paths}
    counts = Counter(named.values())
    # A plot, a README or an archive beside tables is no more data than a file of an unknown kind.
    for odd in (*MEDIA, None, "webdataset", "text"):
        if counts[odd] and (odd is None or len(counts) > 1):
            path = next(path for path in paths if named[path] == odd)
            problem = "is of another kind than the rest" if odd else "has no known extension"
            raise ConfigError(
                f"{_portable(root, path)} {problem}. Set `source.format` to one of "
                f"{', '.join(READERS)}, or leave the file out with a glob such as *.csv."
            )
    return {path: format for path, format in named.items() if format}


def _once_each(paths: list[str]) -> list[str]:
    """The first path to each file, however it is linked."""
    real_folder = cache(os.path.realpath)
    first: dict[str, str] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        real = f"{real_folder(folder or '/')}/{name}"
        if in_bucket(path):
            real = path
        elif os.path.islink(real):  # noqa: PTH114
            real = os.path.realpath(real)
        first.setdefault(real, path)
    return list(first.values())


def _files(
    root: Path, paths: list[str], listed: Mapping[str, Object], source: Source, only_start: bool
) -> dict[str, SourceFile]:
    """A local file is known by its content, and an object by its ETag and size."""
    hashed = [] if only_start else [path for path in paths if not in_bucket(path)]
    digests = dict(zip(hashed, content_digests(hashed, fast=source.cuts == "content"), strict=True))

    def describe(path: str) -> SourceFile:
        if in_bucket(path):
            found = listed.get(path) or find_object(path)
            size, etag = found.size, found.etag
            digests[path] = Bucket.split(path)[0].digest(found)
        else:
            size, etag = os.path.getsize(path), None  # noqa: PTH202
        digest = UNHASHED + path if only_start else digests[path]
        compression = COMPRESSIONS.get(extension_of(path))
        return SourceFile(_portable(root, path), size, digest, compression, etag)

    return {path: describe(path) for path in paths}


def _portable(root: Path, path: str) -> str:
    folder = str(root)
    return "." if path == folder else path.removeprefix(f"{folder}/")
