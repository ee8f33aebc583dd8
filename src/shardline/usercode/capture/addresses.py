"""Which live objects a worker can get by importing them."""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from shardline.lineage.importing.libraries import is_importable
from shardline.lineage.importing.modules import ProjectModules, top_package

Address = tuple[str, str]  # a module, and a dotted name in it

_MAX_WRAPPERS = 100


class UncapturableError(Exception):
    """Its text follows a value's name, and says what is wrong with the value and what to do."""


class Addresses:
    def __init__(self, root: Path) -> None:
        self._modules = ProjectModules(root.resolve())
        self._libraries: dict[str, bool] = {}

    def of(self, value: Any) -> Address | None:
        """Where a function or class can be imported from, if the import gives this same object."""
        name = getattr(value, "__qualname__", None) if callable(value) else None
        if not isinstance(name, str) or "<" in name:
            return None
        module = str(getattr(value, "__module__", None))
        if inspect.isclass(value) and self._modules.find(module):
            return module, name  # `sys.modules` may hold a later import of it
        for namespace in _homes(value, module):
            if self.holds(namespace):
                for path in (name, name.rpartition(".")[2]):
                    if _gives(namespace, path, value):
                        return namespace["__name__"], path
        return None

    def of_module(self, module: ModuleType) -> str:
        if not self.holds(vars(module)):
            raise UncapturableError(
                f"is the module {module.__name__}, which a worker cannot import. Install it, or "
                "move it into the project"
            )
        return module.__name__

    def is_the_projects(self, module: str) -> bool:
        return bool(self._modules.find(module))

    def can_import(self, value: Any) -> bool:
        return isinstance(value, ModuleType) or bool(self.of(value))

    def is_a_librarys(self, code: Any) -> bool:
        """Whether pickle finds a function or class by its name, in any process."""
        if inspect.isclass(code):
            return "<" not in code.__qualname__ and self._is_library(code.__module__)
        address = self.of(code)
        return bool(address and self._is_library(address[0]))

    def holds(self, namespace: Mapping[str, Any]) -> bool:
        """Whether these are the globals of a module that can be imported."""
        name = str(namespace.get("__name__"))
        if module := self._modules.find(name):
            file = namespace.get("__file__")
            return file is None or Path(file).resolve() == module.path.resolve()
        return self._is_library(name)

    def _is_library(self, module: str) -> bool:
        top = top_package(module)
        if top not in self._libraries:
            is_own = top == "__main__" or self._modules.find(top)
            self._libraries[top] = not is_own and top.isidentifier() and is_importable(top)
        return self._libraries[top]


def layers(value: Any) -> list[Any]:
    """A decorated function, then each one that it wraps."""
    found = [value]
    while len(found) < _MAX_WRAPPERS and "__wrapped__" in getattr(found[-1], "__dict__", ()):
        if inspect.isclass(found[-1]):
            break
        found.append(found[-1].__wrapped__)
    return found


def look_up(namespace: Mapping[str, Any], path: Sequence[str]) -> Any:
    """What a dotted name means among these globals, or None."""
    start = namespace.get(path[0]) if path else None
    return reduce(lambda owner, name: getattr(owner, name, None), path[1:], start)


def _homes(value: Any, module: str) -> Iterator[Mapping[str, Any]]:
    """The globals that may hold the value. For `random.choice`, those are its owner's module's."""
    if own := getattr(layers(value)[-1], "__globals__", None):
        yield own
    for name in (module, type(getattr(value, "__self__", None)).__module__):
        if name in sys.modules:
            yield vars(sys.modules[name])


def _gives(namespace: Mapping[str, Any], path: str, value: Any) -> bool:
    found = look_up(namespace, path.split("."))
    return found is value or (inspect.isroutine(found) and found == value)
