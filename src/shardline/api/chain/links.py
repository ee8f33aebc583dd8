"""The sources and stages of a chain, and the config that they come to."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from shardline.config import EXPORT, SOURCE, TRAIN
from shardline.errors import ConfigError
from shardline.stages.source.memory import Held

_NAME_LENGTH = 60  # leaves room for a number


@dataclass(frozen=True, eq=False)
class Link:
    """A source, or a stage that reads `before`. Within `keys`, a link stands for its name.

    Chains that branch from one share its links. A name that `is_fixed` is never numbered.
    """

    name: str
    keys: Mapping[str, Any]
    before: "Link | None" = None
    is_fixed: bool = False
    held: Sequence[Held] = ()
    class_names: Mapping[str, list[str]] = field(default_factory=dict)


def names_of(links: Sequence[Link]) -> dict[Link, str]:
    """The first link to want a name gets it, and the next ones get it with _2, _3 and so on."""
    is_lone = sum(link.before is None for link in links) == 1
    fixed = Counter(link.name for link in links if link.is_fixed)
    if twice := [name for name, times in fixed.items() if times > 1]:
        raise ConfigError(f"The name {twice[0]!r} is taken. Give one of its stages another `name`.")
    taken = {EXPORT, TRAIN, *fixed}
    names = {}
    for link in links:
        if link.before is None and is_lone:
            names[link] = SOURCE
        else:
            names[link] = link.name if link.is_fixed else free_name(link.name, taken)
        taken.add(names[link])
    return names


def free_name(wanted: str, taken: set[str]) -> str:
    numbered = (f"{wanted[:_NAME_LENGTH]}_{number}" for number in count(2))
    return next(name for name in numbered if name not in taken) if wanted in taken else wanted


def name_for(code: Any, kind: str) -> str:
    """A stage is named after its function or class. If that has no name, the kind is used."""
    own = code.rpartition(":")[2].rpartition(".")[2] if isinstance(code, str) else code_name(code)
    return own.lower()[:_NAME_LENGTH] if re.fullmatch(r"\w+", own, re.ASCII) else kind


def code_name(code: Any) -> str:
    code = getattr(code, "func", code)  # a partial
    return (
        code.__name__ if inspect.isroutine(code) or inspect.isclass(code) else type(code).__name__
    )


def sections_of(links: Sequence[Link]) -> dict[str, Any]:
    """The `source` or `sources`, and the `stages`, of a config."""
    names = names_of(links)
    sources = {names[link]: link.keys for link in links if link.before is None}
    sections: dict[str, Any] = {"sources": sources} if len(sources) > 1 else {**sources}
    return sections | ({"stages": stages} if (stages := list(_stages(links, names))) else {})


def _stages(links: Sequence[Link], names: Mapping[Link, str]) -> Iterator[dict[str, Any]]:
    def spelt(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: spelt(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(spelt, value))
        return names[value] if isinstance(value, Link) else value

    previous = links[0]
    for link in links:
        if link.before:
            is_implied = link.before is previous or "concat" in link.keys
            origin = {} if is_implied else {"from": link.before}
            yield spelt({"name": link, **origin, **link.keys})
            previous = link


def check_labels_stay(part: Sequence[Link], whole: Sequence[Link]) -> None:
    """A concat's `label` column holds stage names, so those names must not get a number."""
    was, now = names_of(part), names_of(whole)
    for link in part:
        for labelled in link.keys["concat"] if link.keys.get("label") else ():
            if isinstance(labelled, Link) and was[labelled] != now[labelled]:
                raise ConfigError(
                    f"The column {link.keys['label']!r} holds the name {was[labelled]!r}, which "
                    "another source or stage wants too. Give one of them another `name`."
                )


def merged_class_names(parts: Sequence[Mapping[str, list[str]]]) -> dict[str, list[str]]:
    merged: dict[str, list[str]] = {}
    for part in parts:
        for column, names in part.items():
            if merged.setdefault(column, names) != names:
                raise ConfigError(
                    f"The datasets number the classes of {column!r} differently, so one number "
                    "would stand for two classes. Align them with `align_labels_with_mapping`."
                )
    return merged
