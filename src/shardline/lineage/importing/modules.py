"""Finds the project's modules, and reads each of them once."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from shardline.errors import ConfigError
from shardline.lineage.importing import captured
from shardline.lineage.importing.libraries import installed_location, is_importable, is_installed
from shardline.lineage.syntax.references import Dotted
from shardline.lineage.syntax.statements import ModuleSyntax

TRANSFORMS = "shardline.transforms"
_LIBRARY = Path(__file__).resolve().parents[2]


def top_package(name: str) -> str:
    """A module's top-level package. The shipped transforms count as a package of their own."""
    return TRANSFORMS if f"{name}.".startswith(f"{TRANSFORMS}.") else name.partition(".")[0]


@dataclass(frozen=True, eq=False)
class Module:
    """A module's bytes at one moment. Both its fingerprint and its import come from them."""

    name: str
    base: Path  # the folder that holds its top-level package
    path: Path  # its file; a folder for a package without __init__.py
    content: bytes

    @property
    def label(self) -> str:
        return self.path.relative_to(self.base).as_posix()

    @cached_property
    def folder(self) -> Path | None:
        """Where its submodules are, if it is a package."""
        if self.path.name == "__init__.py":
            return self.path.parent
        return self.path if self.path.is_dir() else None

    @property
    def is_compiled(self) -> bool:
        return self.path.name.endswith(tuple(EXTENSION_SUFFIXES))

    @cached_property
    def syntax(self) -> ModuleSyntax:
        try:
            tree = ast.parse(b"" if self.is_compiled else self.content, str(self.path))
        except (SyntaxError, ValueError) as error:
            where = f", line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else ""
            raise ConfigError(f"Syntax error in {self.label}{where or f': {error}'}") from None
        return ModuleSyntax(tree, self.name if self.folder else self.name.rpartition(".")[0])


class ProjectModules:
    """The modules under a root, the shipped transforms, and any others that were not installed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.packages: set[str] = set()  # the top-level names found so far
        self.by_file: dict[str, Module] = {}
        self._by_name: dict[str, Module | None] = {}

    def find(self, name: str) -> Module | None:
        """The project module of this name; None for a library's, or if there is none."""
        if name not in self._by_name:
            module = self._by_name.setdefault(name, self._locate(name))
            if module:
                self.packages.add(top_package(name))
                self.by_file[str(module.path)] = module
        return self._by_name[name]

    def along(self, path: Dotted) -> Iterator[Module]:
        """The project modules that importing `path` runs: its packages, and then the module."""
        names = (".".join(path[:length]) for length in range(1, len(path) + 1))
        return filter(None, map(self.find, names))

    def all_imports(self, start: Dotted) -> tuple[list[Module], set[Dotted]]:
        """The project modules that `start` may import at any depth, and all that those import."""
        found: dict[Module, None] = {}
        paths = [start]
        for path in paths:
            for module in self.along(path):
                if module not in found:
                    found[module] = None
                    paths += (each for part in module.syntax.statements for each in part.may_load)
        return list(found), set(paths)

    def _locate(self, name: str) -> Module | None:
        parent_name, _, last = name.rpartition(".")
        if name == TRANSFORMS:
            return _read(name, _LIBRARY.parent, _LIBRARY / last)
        if parent_name:
            parent = self.find(parent_name)
            return (
                _read(name, parent.base, parent.folder / last) if parent and parent.folder else None
            )
        if name in sys.stdlib_module_names or name in ("", "__main__", "shardline"):
            return None
        local = _read(name, self.root, self.root / name)
        if local and local.path.is_file():
            return local
        if captured.is_captured(name):
            return _read(name, folder := self.root / captured.FOLDER, folder / name)
        elsewhere = installed_location(name)
        if elsewhere and is_installed(elsewhere):
            return None  # a data folder named `datasets` does not hide the library
        if elsewhere and not (local and any(local.path.glob("**/*.py"))):
            return _read(name, elsewhere.parent, elsewhere)
        return local


def check_imports(modules: ProjectModules, module: Module, seen: set[Module]) -> None:
    """Raise ConfigError if this module, or one that it imports, always imports a missing one."""
    seen.add(module)
    for statement in module.syntax.statements:
        if not isinstance(statement.node, ast.Import | ast.ImportFrom):
            continue
        for name, _, path in statement.imports:
            is_member = isinstance(statement.node, ast.ImportFrom) and name != "*"
            required = ".".join(path[:-1] if is_member else path)
            is_project = modules.find(top_package(required))
            if not (modules.find(required) if is_project else is_importable(path[0])):
                raise ConfigError(
                    f"{module.label}, line {statement.lines.start}: there is no module named "
                    f"{required if is_project else path[0]}. Install it, or mend the import."
                )
            for further in modules.along(path):
                if further not in seen:
                    check_imports(modules, further, seen)


def _read(name: str, base: Path, stem: Path) -> Module | None:
    files = (stem.with_name(stem.name + suffix) for suffix in [*EXTENSION_SUFFIXES, ".py"])
    for path in [stem / "__init__.py", *files]:
        if path.is_file():
            return Module(name, base, path, path.read_bytes())
    return Module(name, base, stem, b"") if stem.is_dir() else None
