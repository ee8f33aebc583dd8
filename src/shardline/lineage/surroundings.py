"""The environment variables and data files that reached code names."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shardline.digests import digest_file, digest_of
from shardline.lineage.references import Reference
from shardline.secrets import is_secret_name

_READS_VARIABLE = {"os.environ", "os.environ.get", "os.getenv"}
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
# These differ from worker to worker by design, and say where work runs, not what it gives.
_PLACEMENT = re.compile(r"\w+_NUM_THREADS|CUDA_VISIBLE_DEVICES|(LOCAL_)?RANK|WORLD_SIZE|TF_CONFIG")
# Libraries that open files in native code, where no audit hook sees it.
_NATIVE_READERS = {
    *("cv2", "duckdb", "fasttext", "h5py", "keras", "lightgbm", "lmdb", "onnxruntime", "pandas"),
    *("polars", "pyarrow", "safetensors", "sentencepiece", "soundfile", "sqlite3", "tensorflow"),
    *("tokenizers", "torch", "transformers", "xgboost"),
}
_LONGEST_PATH = 1024


def environment_reads(uses: Iterable[Reference]) -> list[Reference]:
    return [use for use in uses if ".".join(use.path) in _READS_VARIABLE and not use.written]


def environment(reads: Iterable[Reference], strings: Iterable[str]) -> dict[str, str]:
    """A digest for each variable that is read and set. A computed name may be any string."""
    names = {use.literals[0] if use.literals else None for use in reads}
    if None in names:
        names.update(text for text in strings if _VARIABLE_NAME.fullmatch(text))
    return {
        f"environment variable {name}": digest_of(os.environ[name])
        for name in filter(None, names)
        if name in os.environ and not is_secret_name(name) and not _PLACEMENT.fullmatch(name)
    }


def reads_natively(uses: Iterable[Reference]) -> bool:
    return any(use.path[0] in _NATIVE_READERS for use in uses)


def named_files(root: Path, strings: Collection[str]) -> dict[str, str]:
    """The project's files that the strings name, alone or joined as `ROOT / "assets" / "a.db"`."""
    names = {
        text.removeprefix("<root>").removeprefix(str(root)).lstrip("/")
        for text in strings
        if len(text) < _LONGEST_PATH
    }
    names = {os.path.normpath(name) for name in names}
    names = {name for name in names if not name.startswith(".")}
    first_parts: dict[str, list[str]] = {}
    for name in names:
        first_parts.setdefault(name.partition(os.sep)[0], []).append(name)
    found, folders = {}, [root]
    for folder in folders:
        for entry in folder.iterdir():
            for path in (folder / name for name in first_parts.get(entry.name, [])):
                if os.path.isdir(path) and path not in folders and not path.is_symlink():  # noqa: PTH112
                    folders.append(path)
                elif os.path.isfile(path) and path.suffix != ".py":  # noqa: PTH113
                    found[path.relative_to(root).as_posix()] = digest_file(path)
    return dict(sorted(found.items()))


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from strings_in(item)
