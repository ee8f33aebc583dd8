"""The data files that code names, and the project's location within such a name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shardline.digests import digest_file
from shardline.lineage.syntax.references import Reference

ROOT = "<root>"
"""What stands for the project's location in a text."""

# Libraries that open files in native code, where no audit hook sees it.
_NATIVE_READERS = {
    *("cv2", "duckdb", "fasttext", "h5py", "keras", "lightgbm", "lmdb", "onnxruntime", "pandas"),
    *("polars", "pyarrow", "safetensors", "sentencepiece", "soundfile", "sqlite3", "tensorflow"),
    *("tokenizers", "torch", "transformers", "xgboost"),
}
_LONGEST_PATH = 1024


class Location:
    """Where the project lies, as it shows in values made from `__file__`."""

    def __init__(self, folders: list[str], literals: set[str]) -> None:
        choices = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.-])({choices})(?![\w.-])")
        # A path that the source spells out is the same wherever the project lies.
        self._spelt = tuple(filter(self._pattern.search, literals))

    def remove_from(self, text: str) -> str:
        if os.sep not in text or text.startswith(self._spelt):
            return text
        return self._pattern.sub(ROOT, text)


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
    """The path without a leading root or any leading `..`."""
    below = path.removeprefix(ROOT).removeprefix(str(root))
    return os.path.normpath(os.sep + below).lstrip(os.sep)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from strings_in(item)
