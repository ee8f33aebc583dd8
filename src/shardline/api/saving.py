"""A pipeline from Python as files: a config, and a module with the code that was captured."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

from shardline.config.loading import root_around
from shardline.config.training import HOOKS
from shardline.engine.config import Config
from shardline.engine.given import ConfigLike, document_and_root, with_targets
from shardline.engine.pipeline import Pipeline
from shardline.engine.run import plan_steps
from shardline.errors import ConfigError
from shardline.lineage import ProjectCode
from shardline.lineage.importing.captured import PREFIX, value_files
from shardline.lineage.importing.modules import TRANSFORMS, top_package
from shardline.usercode.capture import Listing, keep, listing_of, write_files

_Entry = tuple[Listing, str]  # a callable's own module, and its name there


def save(config: ConfigLike, folder: Path | None, replace: bool) -> Path:
    pipeline = Pipeline(config)
    old = pipeline.root.resolve()
    new = root_around(folder or old)
    folder = folder.resolve() if folder else new / "configs" if (new / "flows").is_dir() else new
    _check_stands_alone(pipeline, new)

    document, _ = document_and_root(config)
    stem = PREFIX + pipeline.name.replace("-", "_")
    targets, modules = _modules_for(_callables_in(document), old, stem)
    document = _plain(with_targets(document, lambda code: targets[id(code)]))
    if new != old:
        _move_paths(document, os.path.relpath(old, new))

    files: dict[Path, bytes] = {}
    for name, listing in modules.items():
        files |= listing.files(new / f"{name}.py")
    files[path := folder / f"{pipeline.name}.yaml"] = as_yaml(document).encode()
    for file, content in files.items():
        if not replace and file.is_file() and file.read_bytes() != content:
            raise ConfigError(
                f"{file} exists, with other content. Pass `replace=True` to overwrite it, or give "
                "the pipeline another `name`."
            )
    write_files(files)
    for unused in {file for name in modules for file in value_files(new / f"{name}.py")} - {*files}:
        unused.unlink()
    return path


def as_yaml(document: dict[str, Any]) -> str:
    YAML().dump(document, text := io.StringIO())
    return text.getvalue()


def _check_stands_alone(pipeline: Pipeline, root: Path) -> None:
    """Refuses a config that would not run from `root`, once this process has ended."""
    report = plan_steps(pipeline, pipeline.steps)
    unread = {(stage.name, stage.split) for stage in report.stages if stage.status != "cached"}
    for stage in pipeline.config.source_stages:
        if any(stage.source.memories(split) for name, split in unread if name == stage.name):
            raise ConfigError(
                "The store does not hold the rows that were given in memory. Run the pipeline "
                "before you save it."
            )
    own = pipeline.root.resolve()
    needed = [name for code in pipeline.code_fingerprints for name in code.files] + [
        module.label
        for module in pipeline.code.found
        if module.base == own and top_package(module.name) != TRANSFORMS
    ]
    if needed and root != own:
        raise ConfigError(
            f"The pipeline uses {needed[0]} in {own}, and a config saved there would look for it "
            f"in {root}. Move it, or save the pipeline beside it."
        )


def _callables_in(document: dict[str, Any]) -> list[Any]:
    found: list[Any] = []

    def note(code: Any) -> str:
        found.append(code)
        return ""

    with_targets(document, note)
    return found


def _modules_for(
    callables: Iterable[Any], root: Path, stem: str
) -> tuple[dict[int, str], dict[str, Listing]]:
    """Each callable's target by its id, and the fewest modules that change no fingerprint."""
    listed = {id(code): listing_of(code, root) for code in callables}
    targets = {key: name for key, (_, name) in listed.items()}
    entries = {key: (listing, name) for key, (listing, name) in listed.items() if listing}
    modules = {}
    for number, (listing, keys) in enumerate(_groups(entries, ProjectCode(root)), 1):
        modules[module := stem if number == 1 else f"{stem}_{number}"] = listing
        targets |= {key: f"{module}:{targets[key]}" for key in keys}
    return targets, modules


def _groups(entries: dict[int, _Entry], code: ProjectCode) -> Iterator[tuple[Listing, list[int]]]:
    def digests(listing: Listing, keys: list[int]) -> list[str | None]:
        module = keep(listing, code.root)
        return [_digest(code, f"{module}:{entries[key][1]}") for key in keys]

    while entries:
        keys: list[int] = []
        whole = Listing()
        for key, (listing, _) in entries.items():
            if joined := whole.joined(listing):
                whole, keys = joined, [*keys, key]
        if digests(whole, keys) != [digests(entries[key][0], [key])[0] for key in keys]:
            whole, keys = entries[keys[0]][0], keys[:1]
        yield whole, keys
        entries = {key: entry for key, entry in entries.items() if key not in keys}


def _digest(code: ProjectCode, target: str) -> str | None:
    """The code's fingerprint, or None. The code of a pinned stage need not have one."""
    try:
        return code.fingerprint(target).digest
    except ConfigError:
        return None


def _move_paths(document: dict[str, Any], back: str) -> None:
    """Starts each relative path with `back`."""

    def moved(path: Any) -> Any:
        is_local = isinstance(path, str) and "://" not in path and not path.startswith("~")
        return Path(back, path).as_posix() if is_local else path

    document["store"] = moved(document.get("store", Config.model_fields["store"].default))
    calls = [*document.get("stages", ()), document.get("train")]
    calls += [document.get("feed", {}).get(hook) for hook in HOOKS]
    for source in filter(None, [document.get("source"), *document.get("sources", {}).values()]):
        if "features" in source:
            source["features"] = moved(source["features"])
        for split, own in source["splits"].items():
            calls += own if isinstance(own, list) else [own]
            source["splits"][split] = list(map(moved, own)) if isinstance(own, list) else moved(own)
    for call in calls:
        if isinstance(call, dict) and (each := call.get("each")):
            call["each"] = moved(each) if isinstance(each, str) else list(map(moved, each))
        if isinstance(call, dict) and "files" in call:
            call["files"] = {name: moved(path) for name, path in call["files"].items()}


def _plain(node: Any) -> Any:
    """Turns values into JSON types. Keys keep their type, as YAML has keys that are numbers."""
    if isinstance(node, dict):
        return {key: _plain(item) for key, item in node.items()}
    return list(map(_plain, node)) if isinstance(node, list) else to_jsonable_python(node)
