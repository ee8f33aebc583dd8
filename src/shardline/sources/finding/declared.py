"""The files that a stage declares under `files:`, as a local path and a digest."""

from dataclasses import dataclass
from pathlib import Path

from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.sources.finding.digest_cache import content_digests
from shardline.sources.finding.listing import files_under, locate
from shardline.sources.finding.objects import fetch_objects
from shardline.sources.hub import download
from shardline.store.backends.bucket import in_bucket


@dataclass(frozen=True)
class DeclaredFile:
    path: Path
    digest: str


def resolve_declared(root: Path, uri: str) -> DeclaredFile:
    """Find a file, a folder, a URI in a bucket or `hf://org/repo[@revision]/file`, and digest it.

    A folder's digest covers the names and contents of all below it, hidden files too, but for
    what tools leave there.
    """
    path = _local_path(root, uri)
    try:
        if not path.exists():
            raise ConfigError(f"the file {uri} does not exist. Relative paths start at {root}.")
        files = files_of(root, path)
        digests = content_digests(list(map(str, files)))
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}.") from None
    if path.is_file():
        return DeclaredFile(path, digests[0])
    return DeclaredFile(path, digest_of([f.relative_to(path).as_posix() for f in files], digests))


def files_of(root: Path, path: Path) -> list[Path]:
    """The files that the digest of a declared file or folder covers."""
    names = _left_by_tools(root, path)
    return sorted(map(Path, files_under(path, lambda child: child.name in names)))


def _left_by_tools(root: Path, path: Path) -> set[str]:
    """The names to leave out. In the project's root, hidden folders hold the store and the like."""
    names = {".git", "__pycache__", ".DS_Store"}
    if path.resolve() == root.resolve():
        names.update(hidden.name for hidden in root.glob(".*") if hidden.is_dir())
    return names


def _local_path(root: Path, uri: str) -> Path:
    if in_bucket(uri):
        return fetch_objects(uri)
    return download(uri) if uri.startswith("hf://") else locate(root.absolute(), uri)
