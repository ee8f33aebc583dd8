"""What Ray hands to a node that lacks them: the project and this library, in one archive.

Ray unpacks it on each node and puts it on the import path. The project lies in a folder of its own
there, so none of its modules can hide a library.
"""

import shutil
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

from pathspec import GitIgnoreSpec

from shardline.errors import ConfigError
from shardline.store.layout import MARKER

LIBRARY = Path(__file__).resolve().parents[2]
PROJECT_FOLDER = "project-files"
COPIED_ROOT = LIBRARY.parent / PROJECT_FOLDER
"""This node's copy of the project, in a process that imported the library from a package."""

MAX_BYTES = 99 << 20  # Ray's Jobs API takes 100 MiB

_NEVER = GitIgnoreSpec.from_lines(
    [".git", ".shardline", "__pycache__", ".env", ".env.*", "*.env", ".envrc"]
)
_MARKS_OF_STORES_AND_ENVIRONMENTS = (MARKER, "pyvenv.cfg", "conda-meta")

Contents = Mapping[str, Path | bytes]
_Rules = tuple[tuple[Path, GitIgnoreSpec], ...]


def project_files(root: Path) -> dict[str, Path]:
    """The files that travel, by relative path.

    Left out: what git ignores, stores, virtual environments and `.env` files.
    """
    try:
        files = _walk(root, _rules_above(root), frozenset())
        return {file.relative_to(root).as_posix(): file for file in files}
    except OSError as error:
        raise _unreadable(error) from None


def write_package(target: Path, project: Mapping[str, Path], beside: Contents) -> None:
    """Write the library, the files of `project` and anything `beside` them, unless too large."""
    contents = {f"{PROJECT_FOLDER}/{name}": file for name, file in project.items()}
    try:
        _check_size(project)
        write_archive(target, {**_library(), **contents, **beside})
    except OSError as error:
        raise _unreadable(error) from None


def write_archive(target: Path, contents: Contents) -> None:
    """A zip file whose bytes depend on the names, contents and modes alone."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in sorted(contents.items()):
            entry = zipfile.ZipInfo(name)
            if isinstance(content, bytes):
                archive.writestr(entry, content)
                continue
            entry.external_attr = content.stat().st_mode << 16
            entry.file_size = content.stat().st_size
            with content.open("rb") as source, archive.open(entry, "w") as sink:
                shutil.copyfileobj(source, sink)


def _library() -> Contents:
    """Its code, and the record by which a fingerprint learns its version."""
    code = {file.relative_to(LIBRARY.parent).as_posix(): file for file in LIBRARY.rglob("*.py")}
    number = version("shardline")
    info = f"shardline-{number}.dist-info"
    return {
        **code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: shardline\nVersion: {number}\n".encode(),
        f"{info}/RECORD": "".join(f"{name},,\n" for name in sorted(code)).encode(),
    }


def _check_size(project: Mapping[str, Path]) -> None:
    sizes = Counter[str]()
    for name, file in project.items():
        headers = 128 + 2 * len(name.encode())
        sizes[name.partition("/")[0]] += file.stat().st_size + headers
    library = sum(file.stat().st_size for file in LIBRARY.rglob("*.py"))
    if (total := sizes.total() + library) > MAX_BYTES:
        largest = ", ".join(f"{name} ({size >> 20} MiB)" for name, size in sizes.most_common(3))
        raise ConfigError(
            f"The project is {total >> 20} MiB, and Ray can send {MAX_BYTES >> 20} MiB to its "
            f"nodes. The largest parts are {largest}. List what the run does not need in "
            ".gitignore, and keep large sources on S3 or on a disk that all nodes share."
        )


def _walk(folder: Path, rules: _Rules, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    rules += _rules_in(folder)
    for path in sorted(folder.iterdir()):
        if _NEVER.match_file(path.name) or _is_ignored(path, rules):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not _is_store_or_environment(path):
            yield from _walk(path, rules, above | {real})


def _is_store_or_environment(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in _MARKS_OF_STORES_AND_ENVIRONMENTS)


def _rules_above(root: Path) -> _Rules:
    """Those of a repository that the project is a part of."""
    rules: _Rules = ()
    for folder in [root, *root.parents]:
        if folder != root:
            rules = _rules_in(folder) + rules
        if (folder / ".git").exists():
            return () if _is_ignored(root, rules) else rules
    return ()


def _rules_in(folder: Path) -> _Rules:
    if not (file := folder / ".gitignore").is_file():
        return ()
    lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
    return ((folder, GitIgnoreSpec.from_lines(lines)),)


def _is_ignored(path: Path, rules: _Rules) -> bool:
    """As in git, the nearest file that speaks of a path decides."""
    end = "/" * path.is_dir()
    for folder, patterns in reversed(rules):
        verdict = patterns.check_file(path.relative_to(folder).as_posix() + end).include
        if verdict is not None:
            return verdict
    return False


def _unreadable(error: OSError) -> ConfigError:
    return ConfigError(
        f"Cannot send {error.filename} to the cluster: {error.strerror}. If the run does not "
        "need it, list it in .gitignore."
    )
