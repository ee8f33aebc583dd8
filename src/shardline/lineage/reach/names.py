"""Resolves a dotted name, through imports of every style, to where it is defined."""

import builtins
from collections.abc import Iterator
from dataclasses import dataclass

from shardline.lineage.importing.modules import Module, ProjectModules, top_package
from shardline.lineage.syntax.references import Dotted

_SET_BY_IMPORT = {"__file__", "__name__", "__package__", "__path__", "__doc__", "__class__"}


@dataclass(frozen=True)
class Place:
    """Where a name is defined: a global of a project module, and any attributes below it.

    With an empty path, it is the whole module. With no module, the path is a full name in a
    library.
    """

    module: Module | None
    path: Dotted

    def __str__(self) -> str:
        return ".".join([self.module.name, *self.path] if self.module else self.path)


class Resolver:
    def __init__(self, modules: ProjectModules) -> None:
        self._modules = modules

    def absolute(self, path: Dotted) -> list[Place]:
        """The places that a name starting at a top-level module may stand for."""
        return list(self._absolute(path, frozenset()))

    def in_module(self, module: Module, path: Dotted) -> list[Place]:
        """The places that a name used in a module's code may stand for."""
        found = list(self._global(module, path, frozenset()))
        if hasattr(builtins, path[0]) or path[0] in _SET_BY_IMPORT:
            return found or [Place(None, ("builtins", *path))]
        return found or [Place(module, path)]

    def _absolute(self, path: Dotted, seen: frozenset[Place]) -> Iterator[Place]:
        if module := self._modules.find(top_package(".".join(path))):
            yield from self._attribute(module, path[module.name.count(".") + 1 :], seen)
        else:
            yield Place(None, path)

    def _attribute(self, module: Module, path: Dotted, seen: frozenset[Place]) -> Iterator[Place]:
        found = list(self._global(module, path, seen)) if path else []
        if path and (child := self._modules.find(f"{module.name}.{path[0]}")):
            # After `from .clean import clean`, the package's `clean` names two things.
            is_shadowed = found and len(path) == 1
            found += [] if is_shadowed else self._attribute(child, path[1:], seen)
            found = [place for place in found if _is_defined(place)] or found
        yield from found or [Place(module, path)]

    def _global(self, module: Module, path: Dotted, seen: frozenset[Place]) -> Iterator[Place]:
        syntax, here = module.syntax, Place(module, path[:1])
        if here in seen:
            return
        seen |= {here}
        name = path[0]
        if name in syntax.definitions or name in syntax.rebound:
            yield Place(module, path)
        for target in dict.fromkeys(syntax.aliases.get(name, [])):
            yield from self._absolute(target + path[1:], seen)
        for star in syntax.aliases.get("*", []):
            if source := self._modules.find(".".join(star)):
                exported = self._attribute(source, path, seen)
                yield from (place for place in exported if _is_defined(place))
            elif name not in syntax.definitions and name not in syntax.aliases:
                yield Place(None, star + path)


def _is_defined(place: Place) -> bool:
    if place.module is None or not place.path:
        return True
    syntax = place.module.syntax
    return place.path[0] in syntax.definitions or place.path[0] in syntax.rebound
