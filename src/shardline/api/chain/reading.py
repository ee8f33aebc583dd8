"""`read`, which starts a chain."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shardline.api.chain.chain import Chain
from shardline.api.chain.frames import class_names, is_frame, tables_of
from shardline.api.chain.links import Link, merged_class_names
from shardline.config import SOURCE, Source
from shardline.config.document import copy_of
from shardline.errors import ConfigError
from shardline.sources import check_options
from shardline.stages.source.memory import Held, hold

NAME = "pipeline"
_ENTRY_KEYS = {"generator", "huggingface", "memory"}


def read(
    data: Any = None,
    *,
    name: str | None = None,
    store: str | os.PathLike[str] | None = None,
    cluster: str | None = None,
    **options: Any,
) -> Chain:
    """A pipeline that starts with `data`. The `options` are the other keys of a source.

    `data` is a path, a glob, a generator function, a DataFrame, an Arrow table or a
    `datasets.Dataset`; a list of those; or a dict of them by split. Rows in memory are copied now.

    read({"train": frame, "test": "data/test.csv"}, columns=["text", "label"])
    """
    splits = _splits(data, options)
    given = {"name": NAME if name is None else name, "store": store, "cluster": cluster}
    settings = copy_of({key: own for key, own in given.items() if own is not None}, "read")

    def chain_of(stand_in: Any, **more: Any) -> Chain:
        entries = {
            split: [stand_in(entry) if is_frame(entry) else _checked(entry) for entry in own]
            for split, own in splits.items()
        }
        single = {split: own[0] if len(own) == 1 else own for split, own in entries.items()}
        keys = copy_of({"splits": single, **options}, "read")
        return Chain((Link(name or SOURCE, keys, **more),), settings, Path.cwd())

    outline = chain_of(lambda frame: {"memory": "unread"})  # checks the options before any row
    frames = [entry for own in splits.values() for entry in own if is_frame(entry)]
    if not frames:
        return outline
    source = outline.checked().source_stages[0].source
    if not any(map(source.paths, source.splits)):
        check_options(source, set())
    held: list[Held] = []
    classes = merged_class_names(list(map(class_names, frames)))
    return chain_of(lambda frame: _entry(frame, source, held), held=held, class_names=classes)


def _splits(data: Any, options: dict[str, Any]) -> dict[str, list[Any]]:
    """Each split's entries. If `data` is a whole `source` section, its keys go to `options`."""
    if isinstance(data, Mapping) and isinstance(data.get("splits"), Mapping):
        options.update({**data, **options})
        data = None
    if (data is None) == ("splits" not in options):
        raise ConfigError("Give `read` its data once: as the first argument, or as `splits`.")
    data = options.pop("splits", data)
    by_split = (
        data if isinstance(data, Mapping) and _ENTRY_KEYS.isdisjoint(data) else {"train": data}
    )
    return {
        str(split): list(own) if isinstance(own, list | tuple) else [own]
        for split, own in by_split.items()
    }


def _checked(entry: Any) -> Any:
    is_mapping = isinstance(entry, Mapping) and not _ENTRY_KEYS.isdisjoint(entry)
    if is_mapping or callable(entry) or isinstance(entry, str | os.PathLike):
        return entry
    raise ConfigError(
        f"Cannot read a value of type {type(entry).__name__}. Give a path, a DataFrame, an Arrow "
        "table, a `datasets.Dataset` or a function that yields rows, or a dict of those by split. "
        "For rows or columns in Python, use `pandas.DataFrame(data)`."
    )


def _entry(frame: Any, source: Source, held: list[Held]) -> dict[str, Any]:
    held += (shards := hold(tables_of(frame, source), source))
    return {"memory": [shard.digest for shard in shards]}
