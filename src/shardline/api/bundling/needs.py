"""The modules, files, libraries and variables that a function of the project needs to run."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from shardline.config import Call
from shardline.errors import ConfigError
from shardline.lineage import ProjectCode
from shardline.lineage.importing.captured import value_files
from shardline.lineage.importing.importer import Importer
from shardline.lineage.importing.libraries import is_importable
from shardline.lineage.importing.modules import Module, ProjectModules, top_package
from shardline.lineage.reach.walk import Reach
from shardline.lineage.surroundings.files import named_files, strings_in
from shardline.lineage.surroundings.variables import (
    VariableLog,
    environment_reads,
    followed_variables,
)
from shardline.lineage.syntax.references import Dotted

_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


@dataclass(frozen=True)
class Needs:
    """`files` are the project's files that the code reads, as on import, and does not declare."""

    modules: list[Module]
    files: set[Path]
    libraries: set[Dotted]
    variables: frozenset[str]


def needs_of(code: ProjectCode, call: Call) -> Needs:
    modules, root = ProjectModules(code.root), code.root
    importer = Importer(modules, set(), VariableLog())
    name, _, attributes = call.target.partition(":")
    with importer.briefly(), _noting_reads() as opened:
        importer.load(name)
        if call.version is None and call.cache:
            reach = Reach(modules, importer, name, tuple(attributes.split(".")))
            found, uses = list(reach.loaded), reach.library_uses
            paths = {use.path for use in uses}
            variables = followed_variables(environment_reads(uses), reach.strings)
            named = code.fingerprint(call.target, call.args).files
        else:  # such code need not be one that can be followed, so all of its modules count
            found, paths = modules.all_imports(tuple(name.split(".")))
            texts = [text for m in found for each in m.syntax.statements for text in each.strings]
            variables, named = frozenset(), named_files(root, {*texts, *strings_in(call.args)})
        for module in found:
            with suppress(ConfigError):  # it may be optional, or never imported
                importer.load(module.name)
    found += filter(None, map(modules.find, importer.imported))
    paths |= {tuple(name.split("."))} | {
        path
        for module in found
        for statement in module.syntax.statements
        if isinstance(statement.node, ast.Import | ast.ImportFrom | ast.Try)
        for _, _, path in statement.imports
    }
    if any(b".to_pandas(" in module.content for module in found):  # which Arrow imports
        paths.add(("pandas",))
    read = {path for path in opened if path.is_relative_to(root) and _is_data(path, root)}
    values = {file for module in found for file in value_files(module.path)}
    return Needs(
        list(dict.fromkeys(found)),
        read.union(root / name for name in named) - values,
        {path for path in paths if _is_library(modules, path)},
        variables,
    )


def _is_library(modules: ProjectModules, path: Dotted) -> bool:
    top = path[0]
    return top != "shardline" and not modules.find(top_package(top)) and is_importable(top)


def _is_data(path: Path, root: Path) -> bool:
    """Whether a file is neither code nor part of a virtual environment inside the project."""
    inside = [folder for folder in path.parents if folder.is_relative_to(root)]
    is_tooling = "site-packages" in path.parts or any((f / "pyvenv.cfg").exists() for f in inside)
    return path.is_file() and path.suffix not in (".py", ".pyc") and not is_tooling


@contextmanager
def _noting_reads() -> Iterator[set[Path]]:
    _install_hook()
    token = _opened.set(paths := set[Path]())
    try:
        yield paths
    finally:
        _opened.reset(token)


@cache
def _install_hook() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (paths := _opened.get()) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_APPEND):
                paths.add(Path(os.path.abspath(os.fsdecode(path))))  # noqa: PTH100 - keeps links

    sys.addaudithook(note)
