"""The files that a stage declares under `files:`, as a local path and a digest."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.sources.digest_cache import content_digests
from shardline.sources.listing import files_under
from shardline.sources.objects import fetch_objects
from shardline.store.bucket import is_s3

_HUB_URI = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


@dataclass(frozen=True)
class DeclaredFile:
    path: Path
    digest: str


def resolve_declared(root: Path, uri: str) -> DeclaredFile:
    """Find a file, a folder, `s3://…` or `hf://org/repo[@revision]/file`, and digest its content.

    A folder's digest covers the names and contents of all below it, hidden files too, but for
    what tools leave there.
    """
    local = fetch_objects(uri) if is_s3(uri) else root.absolute() / os.path.expanduser(uri)  # noqa: PTH111
    path = _download(uri) if uri.startswith("hf://") else local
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
    return sorted(map(Path, files_under(path, _left_by_tools(root, path).__contains__)))


def _left_by_tools(root: Path, path: Path) -> set[str]:
    """The names to leave out. In the project's root, hidden folders hold the store and the like."""
    names = {".git", "__pycache__", ".DS_Store"}
    if path.resolve() == root.resolve():
        names.update(hidden.name for hidden in root.glob(".*") if hidden.is_dir())
    return names


def _download(uri: str) -> Path:
    parts = _HUB_URI.fullmatch(uri)
    if parts is None:
        raise ConfigError(f"{uri} names no file. Write hf://org/repo[@revision]/file.")

    from huggingface_hub import hf_hub_download

    revision = parts["revision"] and unquote(parts["revision"])
    try:
        return Path(hf_hub_download(parts["repo"], parts["file"], revision=revision))
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"cannot fetch {uri}: {cause} Check the name and the connection, and set HF_TOKEN "
            "if the repository is private."
        ) from None
