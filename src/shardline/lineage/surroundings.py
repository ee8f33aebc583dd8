"""The environment variables and data files that reached code names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shardline.digests import digest_file
from shardline.lineage.references import Reference
from shardline.lineage.values import ROOT
from shardline.lineage.variables import PLACEMENT
from shardline.secrets import is_secret_name

_READS_VARIABLE = {"os.environ", "os.environ.get", "os.getenv"}
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
# Libraries that open files in native code, where no audit hook sees it.
_NATIVE_READERS = {
    *("cv2", "duckdb", "fasttext", "h5py", "keras", "lightgbm", "lmdb", "onnxruntime", "pandas"),
    *("polars", "pyarrow", "safetensors", "sentencepiece", "soundfile", "sqlite3", "tensorflow"),
    *("tokenizers", "torch", "transformers", "xgboost"),
}
_LONGEST_PATH = 1024


def environment_reads(uses: Iterable[Reference]) -> list[Reference]:
    return [use for use in uses if ".".join(use.path) in _READS_VARIABLE and not use.written]


def followed_variables(reads: Iterable[Reference], strings: Iterable[str]) -> frozenset[str]:
    """Those that count without being declared, when set. A computed name may be any string."""
    names = {use.literals[0] if use.literals else None for use in reads}
    if None in names:
        names.update(text for text in strings if _VARIABLE_NAME.fullmatch(text))
    named = filter(None, names)
    return frozenset(n for n in named if not is_secret_name(n) and not PLACEMENT.fullmatch(n))


def reads_natively(uses: Iterable[Reference]) -> bool:
    return any(use.path[0] in _NATIVE_READERS for use in uses)


def named_files(root: Path, strings: Collection[str]) -> dict[str, str]:
    """The project's files that the strings name, alone or joined as `ROOT / "assets" / "a.db"`.

    Each string is tried in the root, and in every folder that a string names.
    """
    by_first_part: dict[str, set[str]] = defaultdict(set)
    for text in strings:
        if len(text) < _LONGEST_PATH:
            name = _downwards(root, text) if os.sep in text else text
            by_first_part[name.partition(os.sep)[0]].add(name)
    found, folders, seen = {}, [root], {root}
    for folder in folders:
        parts = (entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
        for path in sorted(folder / name for part in parts for name in by_first_part.get(part, ())):
            # Unlike Path's methods, these answer no for text that is too long to be a file name.
            if os.path.isfile(path) and path.suffix not in (".py", ".log"):  # noqa: PTH113
                found[path.relative_to(root).as_posix()] = digest_file(path)
            elif os.path.isdir(path) and (real := path.resolve()) not in seen:  # noqa: PTH112
                seen.add(real)
                folders.append(path)
    return dict(sorted(found.items()))


def _downwards(root: Path, path: str) -> str:
    """A path without the root, or the steps up, that it starts with."""
    below = path.removeprefix(ROOT).removeprefix(str(root))
    return os.path.normpath(os.sep + below).lstrip(os.sep)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from strings_in(item)
