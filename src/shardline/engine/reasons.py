"""Why a step runs, in the user's terms: what differs from the last version that was built."""

from collections.abc import Mapping
from dataclasses import replace

from shardline.formats.schema import schema_from_text
from shardline.lineage import Fingerprint
from shardline.store import Output

NAMED_AT_MOST = 3


def source_changes(old: Fingerprint, new: Fingerprint) -> tuple[list[str], list[str]]:
    """The reasons to read a source again, and the files that differ."""
    was, now = old.files, new.files
    if old.settings.get("cuts") != new.settings.get("cuts"):  # files are then hashed another way
        was = {name: now.get(name, digest) for name, digest in was.items()}
    kinds = {
        "added": [name for name in now if name not in was],
        "changed": [name for name in now if was.get(name, now[name]) != now[name]],
        "removed": [name for name in was if name not in now],
    }
    reasons = [
        f"{len(names):,} file{'s' * (len(names) > 1)} {kind}: {listed(names)}"
        for kind, names in kinds.items()
        if names
    ]
    settings = replace(new, files={}).changes_since(replace(old, files={}))
    return reasons + settings, [name for names in kinds.values() for name in names]


def type_changes(old: Output, new: Output) -> list[str]:
    """Columns whose type some file has widened, which has every shard read again."""
    was, now = (schema_from_text(output.schema or "") for output in (old, new))
    return [
        f"column {field.name}: {was.field(field.name).type} → {field.type}"
        for field in now
        if field.name in was.names and was.field(field.name).type != field.type
    ]


def input_changes(
    old: Mapping[str, str], new: Mapping[str, str | None], causes: Mapping[str, list[str]]
) -> list[str]:
    """The inputs that differ, each by its cause. In a plan, one still to be built is None."""
    blamed: dict[str, list[str]] = {}
    for name, digest in new.items():
        if old.get(name) != digest:
            blamed.setdefault("changed" if digest else "may change", []).extend(causes[name])
    reasons = [f"input {how}: {listed(list(dict.fromkeys(by)))}" for how, by in blamed.items()]
    return reasons + [f"{name} is no longer used" for name in old if name not in new]


def listed(names: list[str]) -> str:
    more = len(names) - NAMED_AT_MOST
    return ", ".join(names[:NAMED_AT_MOST]) + (f" and {more:,} more" if more > 0 else "")
