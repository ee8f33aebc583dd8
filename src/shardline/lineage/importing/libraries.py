"""Which installed distribution a module comes from, learnt without importing it."""

import re
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from shardline.lineage.syntax.references import Dotted

# Libraries that do their work through another, which their user never imports.
_BACKENDS = {"keras": ["tensorflow"], "tensorflow": ["keras"], "transformers": ["tokenizers"]}


def installed_location(name: str) -> Path | None:
    """Where Python would find a top-level module: its folder, or its file without the suffix."""
    for finder in sys.meta_path:
        if type(finder).__module__.startswith("shardline."):
            continue
        if spec := finder.find_spec(name, None):
            if folders := list(spec.submodule_search_locations or []):
                return Path(folders[0]).resolve()
            if spec.origin:
                return Path(spec.origin).parent.resolve() / name
    return None


def is_installed(location: Path) -> bool:
    """Whether an installer put the module there, so that a version number stands for its code."""
    if {"site-packages", "dist-packages"} & set(location.parts):
        return True
    return bool(_distributions(location, location.name))


def is_importable(name: str) -> bool:
    return name in sys.stdlib_module_names or installed_location(name) is not None


def versions(used: Iterable[Dotted]) -> dict[str, str]:
    """The version of Python and of each distribution that holds one of these dotted names."""
    found = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    paths = {path[:2] for path in used if path[0] not in sys.stdlib_module_names}
    paths -= {("shardline", "warning")}  # which bears on no result
    paths |= {(name,) for path in paths for name in _BACKENDS.get(path[0], [])}
    locations = {name: installed_location(name) for name in {path[0] for path in paths}}
    holders = set()
    for name, *below in paths:
        if location := locations[name]:
            shared = location.is_dir() and not (location / "__init__.py").exists()  # as `google`
            holders.add((location, "/".join([name, *below]) if shared else name))
    for location, prefix in sorted(holders):
        distributions = _distributions(location, prefix) or metadata.distributions(name=prefix)
        headers = [distribution.metadata for distribution in distributions]
        found |= {_normal(h["Name"]): h["Version"] for h in headers} or {prefix: "unversioned"}
    return dict(sorted(found.items()))


def _distributions(location: Path, prefix: str) -> list[metadata.Distribution]:
    """The distributions beside `location` that list files under `prefix`.

    Most are named after the prefix, so those are tried first. One of that name may hold no code,
    though: `bs4` only requires `beautifulsoup4`.
    """
    entry = re.compile(rb"\n" + re.escape(prefix.encode()) + rb"[/.]")

    def holds_it(info: Path) -> bool:
        record = info / "RECORD"
        return record.is_file() and bool(entry.search(b"\n" + record.read_bytes()))

    infos = list(location.parent.glob("*.dist-info"))
    namesakes = (info for info in infos if _normal(info.name.split("-")[0]) == _normal(prefix))
    holders = list(filter(holds_it, namesakes)) or filter(holds_it, infos)
    return list(map(metadata.Distribution.at, sorted(holders)))


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
