"""Declared files on their way to a node that lacks them: through the store, under their digest.

No manifest lists their records, so `gc` removes them like unfinished work. The next run that needs
one stores it again.
"""

import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from shardline.cluster.shipping.package import write_archive
from shardline.digests import digest_of
from shardline.errors import ConfigError, StageError
from shardline.sources import DeclaredFile, resolve_declared
from shardline.sources.finding.declared import files_of
from shardline.store import Record, Store
from shardline.store.backends.cache import FOLDER_VARIABLE

ARCHIVE = "archive"


def stow(store: Store, root: Path, file: DeclaredFile) -> None:
    """Put a file or folder in the store. If it is there, it only becomes new to `gc` again."""
    key = _key(file)
    record = store.lookup([key]).get(key)
    if record is None:
        parts = files_of(root, file.path)
        contents = {part.relative_to(file.path.parent).as_posix(): part for part in parts}
        with store.files.scratch() as scratch:
            write_archive(scratch, contents or {f"{file.path.name}/": b""})
            if not _holds(root, file.path, file):
                raise StageError(
                    f"the declared file {file.path} changed during the run. Run again."
                )
            record = Record(files={ARCHIVE: store.add(scratch, ".zip")})
    store.commit(key, record, replace=True)


def find_here(file: DeclaredFile, old_root: Path, root: Path) -> DeclaredFile | None:
    """This node's copy of a file that was found elsewhere, in a project at `old_root`."""
    places = [(old_root, file.path), (root, _unpacked(file))]
    if file.path.is_relative_to(old_root):
        places.insert(0, (root, root / file.path.relative_to(old_root)))
    return next(
        (DeclaredFile(at, file.digest) for base, at in places if _holds(base, at, file)), None
    )


def fetch(store: Store, file: DeclaredFile) -> DeclaredFile:
    """Unpack a stowed file into this user's cache, under its own name."""
    path, key = _unpacked(file), _key(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent.with_suffix(".lock")):
        if not _holds(path.parent, path, file) and (record := store.lookup([key]).get(key)):
            _unpack(store.checked(record.files[ARCHIVE]), path)
        if not _holds(path.parent, path, file):
            raise StageError(
                f"the declared file {file.path} has changed, and the store holds no whole copy of "
                "it as it was. Run again; if that does not help, run `shardline verify --repair`."
            )
    return DeclaredFile(path, file.digest)


def _unpack(source: Path, path: Path) -> None:
    """Whatever is at `path` was cut short or changed, and makes way."""
    with tempfile.TemporaryDirectory(dir=path.parent) as discarded, suppress(FileNotFoundError):
        path.rename(Path(discarded, path.name))
    with zipfile.ZipFile(source) as archive:
        for entry in archive.infolist():
            unpacked = Path(archive.extract(entry, path.parent))
            if not entry.is_dir():
                unpacked.chmod(entry.external_attr >> 16 & 0o777)


def _holds(root: Path, path: Path, file: DeclaredFile) -> bool:
    try:
        return resolve_declared(root, str(path)).digest == file.digest
    except ConfigError:
        return False


def _key(file: DeclaredFile) -> str:
    return digest_of("declared", file.path.name, file.digest)


def _unpacked(file: DeclaredFile) -> Path:
    cache = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_path("shardline")
    return Path(cache).absolute() / "declared" / _key(file) / file.path.name
