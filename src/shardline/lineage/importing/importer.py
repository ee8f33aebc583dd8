"""Imports project modules from the bytes that were fingerprinted, never from a .pyc file."""

import builtins
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any, ClassVar

from shardline.errors import ConfigError, ShardlineError
from shardline.lineage.importing.modules import TRANSFORMS, Module, ProjectModules, top_package
from shardline.lineage.surroundings.folder import working_in
from shardline.lineage.surroundings.reads import refuse
from shardline.lineage.surroundings.variables import LOG, VariableLog

IMPORT_LOCK = threading.RLock()


class _Loader(SourceFileLoader):
    """Runs the module our way. The rest is Python's loader, which `importlib.resources` needs."""

    def __init__(self, module: Module, run: Callable[[Module, ModuleType], None]) -> None:
        path = module.folder / "__init__.py" if module.folder else module.path
        super().__init__(module.name, str(path))
        self._module, self._run = module, run

    def exec_module(self, target: ModuleType) -> None:
        self._run(self._module, target)


class Importer:
    """One set of imported project modules, with state of its own.

    `sys.modules` shows one set at a time. An import statement in project code first brings its own
    set forward, so a function keeps working after another project has been loaded.
    """

    _current: ClassVar["Importer | None"] = None

    def __init__(self, modules: ProjectModules, fingerprinted: set[str], log: VariableLog) -> None:
        self.imported: dict[str, ModuleType] = {}
        self._modules = modules
        self._fingerprinted = fingerprinted
        self._shown: set[str] = set()  # the top-level names that are ours in sys.modules
        self._builtins = {**vars(builtins), "__import__": self._import_statement, LOG: log}
        self._depth = 0

    def load(self, name: str) -> ModuleType:
        """Imports a module. A failure is a ConfigError with the user's own frames."""
        self._modules.find(name)
        try:
            with self._importing():
                return import_module(name)
        except ShardlineError:
            raise
        except (Exception, SystemExit) as error:
            raise ConfigError(f"Importing {name} failed:\n{self._describe(error)}") from None

    @contextmanager
    def in_front(self) -> Iterator[None]:
        """Show this set in `sys.modules` during the block, and then restore the earlier one."""
        with IMPORT_LOCK:
            previous = Importer._current
            self._show()
        try:
            yield
        finally:
            if previous:
                with IMPORT_LOCK:
                    previous._show()

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """Keep other threads from importing during the block, and then restore the earlier set."""
        with IMPORT_LOCK:
            previous = Importer._current
            try:
                yield
            finally:
                if previous:
                    previous._show()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top, root = top_package(name), self._modules.root
        is_in_root = not path and ((root / top).is_dir() or (root / f"{top}.py").is_file())
        if top not in self._shown and not is_in_root and name != TRANSFORMS:
            return None
        module = self._modules.find(name)
        if module is None:
            return None
        if module.is_compiled:
            return spec_from_file_location(name, module.path)
        self._shown.add(top)
        spec = ModuleSpec(name, _Loader(module, self._run), origin=str(module.path))
        spec.has_location = module.path != module.folder
        spec.submodule_search_locations = [str(module.folder)] if module.folder else None
        return spec

    def _run(self, module: Module, target: ModuleType) -> None:
        if not self._depth and self._fingerprinted and module.name not in self._fingerprinted:
            refuse(
                f"{module.label} was imported by a computed name, so an edit to it would go "
                "unnoticed. Import it with an import statement, and pick from a dict of modules."
            )
        module.syntax  # noqa: B018 - reports a syntax error
        vars(target)["__builtins__"] = self._builtins
        with working_in(self._modules.root):
            exec(compile(module.content, module.path, "exec", dont_inherit=True), vars(target))
        self.imported[module.name] = target

    def _import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if not level and TRANSFORMS in (f"{name}.{member}" for member in fromlist or ()):
            self._import_statement(TRANSFORMS)
        if not level and not self._modules.find(top_package(name)):
            return builtins.__import__(name, globals, locals, fromlist, level)
        with self._importing():
            return builtins.__import__(name, globals, locals, fromlist, level)

    @contextmanager
    def _importing(self) -> Iterator[None]:
        with IMPORT_LOCK:
            self._show()
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def _show(self) -> None:
        hidden = self._modules.packages - self._shown
        if (previous := Importer._current) is not self:
            if previous:
                hidden |= previous._shown
                previous._shown = set()
            sys.meta_path[:] = [self, *(f for f in sys.meta_path if f is not previous)]
            Importer._current = self
        if hidden:
            prefixes = tuple(hidden)
            for name in list(sys.modules):
                if name.startswith(prefixes) and top_package(name) in hidden:
                    del sys.modules[name]
            sys.modules.update(self.imported)
            self._shown |= self._modules.packages
            if TRANSFORMS in self.imported:
                vars(sys.modules["shardline"])["transforms"] = self.imported[TRANSFORMS]

    def _describe(self, error: BaseException) -> str:
        frames = [
            f"  {module.label}, line {frame.lineno}: {frame.line}\n"
            for frame in traceback.extract_tb(error.__traceback__)
            if (module := self._modules.by_file.get(frame.filename))
        ]
        return "".join([*frames, *traceback.format_exception_only(error)]).rstrip()
