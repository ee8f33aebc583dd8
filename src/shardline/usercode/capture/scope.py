"""The globals of a module that is being written: what each name means, and its imports."""

import ast
import builtins
import itertools
import re
from types import ModuleType
from typing import Any

from shardline.digests import digest_of
from shardline.lineage.syntax.references import Dotted, references
from shardline.lineage.syntax.statements import ModuleSyntax
from shardline.usercode.capture.addresses import Address
from shardline.usercode.capture.listing import Listing


class Scope:
    def __init__(self) -> None:
        self.listing = Listing()
        self._meanings: dict[str, Any] = {}

    def claim(self, name: str, value: Any) -> bool:
        """Whether the name means this value. A name that is still free is given to it."""
        if name.startswith("__"):
            return False
        meaning = self._meanings.setdefault(name, value)
        if isinstance(meaning, ModuleType) and isinstance(value, ModuleType):
            return meaning.__name__ == value.__name__
        return meaning is value

    def invent(self, hint: str, value: Any, *content: Any) -> str:
        """A name for a value that has none. It depends only on `content`, not on other cells."""
        stem = re.sub(r"\W+", "_", hint).strip("_")
        stem = f"{stem if stem.isidentifier() else 'value'}_{digest_of(*content)[:8]}"
        names = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
        return next(name for name in names if self.claim(name, value))

    def alias(self, hint: str, value: Any, expression: str) -> str:
        name = self.invent(hint, value, expression)
        self.listing.statements[name] = f"{name} = {expression}"
        return name

    def made(self, node: Any, given: dict[str, str]) -> str:
        """An expression that runs a definition, with the `given` variables around it."""
        own = getattr(node, "name", None)
        if not (own or given):
            return ast.unparse(node)
        maker: Any = ast.parse(f"def make({', '.join(given)}): return {own or ast.unparse(node)}")
        maker.body[0].body[:0] = [node] if own else []
        [counted] = ModuleSyntax(ast.parse(ast.unparse(maker)), "").statements
        name = maker.body[0].name = self.invent(f"make_{own or 'lambda'}", None, counted.digest)
        self.listing.statements[name] = ast.unparse(maker)
        return f"{name}({', '.join(f'{variable}={text}' for variable, text in given.items())})"

    def module(self, name: str) -> str:
        """An expression for a module."""
        alias = name.replace(".", "_")
        while not self.claim(alias, ModuleType(name)):
            alias += "_"
        self.import_as(alias, name)
        return alias

    def imported(self, address: Address, value: Any) -> str:
        """An expression for what is at an address."""
        module, path = address
        if module == "builtins" and vars(builtins).get(path) is value and self.claim(path, value):
            return path
        return f"{self.module(module)}.{path}"

    def import_as(self, name: str, module: str, member: str | None = None) -> None:
        """Binds a name that has been claimed."""
        line = f"from {module} import {member}" if member else f"import {module}"
        self.listing.imports[name] = line if name == (member or module) else f"{line} as {name}"

    def import_below(self, name: str, module: ModuleType, path: Dotted) -> None:
        """Imports the submodules on the way to `name.path`, as `import PIL.Image` had."""
        below = module
        for part in path:
            inner = vars(below).get(part)
            if not isinstance(inner, ModuleType) or inner.__name__ != f"{below.__name__}.{part}":
                break
            below = inner
        if below is not module and name == module.__name__:
            self.listing.imports[below.__name__] = f"import {below.__name__}"
        elif below is not module:
            self.module(below.__name__)


def names_in(expression: str) -> set[str]:
    return {use.path[0] for use in references(ast.parse(expression), "", {})}
