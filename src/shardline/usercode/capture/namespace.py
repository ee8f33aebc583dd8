"""The walk from a live callable through all that it reaches, which writes a module as it goes."""

import ast
import builtins
import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

from shardline.errors import ConfigError
from shardline.lineage.syntax.references import references
from shardline.usercode.capture import values
from shardline.usercode.capture.addresses import Addresses, UncapturableError, layers
from shardline.usercode.capture.definitions import Definition, of_class, of_decorated, of_function
from shardline.usercode.capture.listing import Listing
from shardline.usercode.capture.scope import Scope, names_in
from shardline.usercode.capture.settings import settings


def capture(code: Any, addresses: Addresses) -> tuple[Listing, str]:
    """A module that makes a callable again, and the callable's name in it."""
    walk, title = _Walk(addresses), _title(code)
    try:
        name = walk.name(code, title)
    except (UncapturableError, RecursionError) as error:
        *way, last = dict.fromkeys(walk.trail or [title])
        problem = error if isinstance(error, UncapturableError) else "is nested too deeply"
        through = f", which it reaches through {' → '.join(way[1:])}," if way[1:] else ""
        subject = f"`{last}`{through}" if way else "it"
        raise ConfigError(f"Cannot capture {title}: {subject} {problem}.") from None
    return walk.scope.listing, name


class _Walk:
    """`trail` has the variables on the way to the value at hand."""

    def __init__(self, addresses: Addresses) -> None:
        self.scope = Scope()
        self.trail: list[str] = []
        self._listing, self._addresses = self.scope.listing, addresses
        self._written: dict[int, tuple[str, Any]] = {}  # by id, with the value to keep that unique
        self._open: dict[int, list[str]] = {}  # what is being written, and the globals that wait
        self._bound: set[str] = set()
        self._cells: dict[int, bool] = {}  # whether a function assigns to each

    def name(self, value: Any, hint: str) -> str:
        """A global that holds the value."""
        with self._at(hint):
            text = self.express(value)
        return text if text in self._listing.statements else self.scope.alias(hint, value, text)

    def express(self, value: Any, name: str | None = None) -> str:
        """An expression for the value. If that takes a statement, it binds `name`, if given."""
        if text := values.literal(value):
            return text
        if id(value) in self._written:
            return self._written[id(value)][0]
        if isinstance(value, ModuleType):
            return self.scope.module(self._addresses.of_module(value))
        if address := self._addresses.of(value):
            return self.scope.imported(address, value)
        if id(value) in self._open:
            raise UncapturableError("is made from itself. Define its parts at the top of a cell")
        self._open[id(value)] = []
        if definition := self._definition(value):
            text = self._define(definition, value, name)
        else:
            text = values.expression(value, self.express) or self._pickle(value, name)
        for waiting in self._open.pop(id(value)):
            self._assign(waiting, text, value)
        return text

    def _bind(self, name: str, value: Any) -> None:
        """Writes the statement for a global that has been claimed."""
        if name in self._bound or (hasattr(builtins, name) and getattr(builtins, name) is value):
            return
        self._bound.add(name)
        with self._at(name):
            address = self._addresses.of(value)
            if isinstance(value, ModuleType):
                self.scope.import_as(name, self._addresses.of_module(value))
            elif address and "." not in address[1]:
                self.scope.import_as(name, *address)
            elif id(value) in self._open and id(value) not in self._written:
                self._open[id(value)].append(name)
            else:
                self._assign(name, self.express(value, name), value)

    def _assign(self, name: str, text: str, value: Any) -> None:
        if text != name:
            part = self._listing.statements if names_in(text) else self._listing.constants
            part[name] = f"{name} = {text}"
        if not isinstance(value, tuple | frozenset):  # equal ones are shared by chance
            self._written.setdefault(id(value), (name, value))

    def _definition(self, value: Any) -> Definition | None:
        if inspect.isclass(value):
            return None if self._addresses.is_a_librarys(value) else of_class(value)
        if callable(value) and (decorated := of_decorated(value, self._addresses.can_import)):
            return decorated
        return of_function(value) if isinstance(value, FunctionType) else None

    def _define(self, definition: Definition, value: Any, name: str | None) -> str:
        reached = definition.reached()
        if reached.get("globals") is builtins.globals:
            raise UncapturableError("calls `globals()`. Name what it needs, or put that in a dict")
        given = self._outer_variables(definition, value, reached)
        self._fill_holes(definition, hidden={*given, *definition.members})
        for variable in sorted(definition.used_at_once() & reached.keys() - given.keys()):
            self._bind(variable, reached[variable])

        own, wrapped = definition.name, definition.wraps
        if own and not given and not wrapped and self.scope.claim(own, value):
            name, text = own, definition.source.written()
        else:
            if own and (own in given or reached.get(own, value) is not value):
                definition.source.node.name += "_"  # its name has gone to a wrapper or a successor
            text = self.scope.made(definition.source.node, given)
            if wrapped:
                text = f"{self.express(functools.update_wrapper)}({text}, {self.express(wrapped)})"
            name = name or self.scope.invent(own or "lambda", value, text)
            text = f"{name} = {text}"
        self._listing.statements[name] = text
        self._written[id(value)] = name, value

        self._bind_globals(definition, {k: v for k, v in reached.items() if k not in given})
        self._complete(definition, name)
        return name

    def _fill_holes(self, definition: Definition, hidden: set[str]) -> None:
        """Within the definition, the `hidden` names do not mean the module's globals."""
        for hole, variable, held in definition.holes:
            with self._at(variable):
                hole.id = self.express(held)
            if hidden & names_in(hole.id):
                hole.id = self.scope.alias(variable, held, hole.id)

    def _complete(self, definition: Definition, name: str) -> None:
        for attribute, held in definition.attributes.items():
            with self._at(attribute):
                place = f"{name}.{attribute}"
                self._listing.statements[place] = f"{place} = {self.express(held)}"
        for kind, variant in definition.variants.items():
            call = f"{name}.register({self.express(kind)}, {self.express(variant)})"
            self._listing.statements[call] = call

    def _outer_variables(
        self, definition: Definition, value: Any, reached: dict[str, Any]
    ) -> dict[str, str]:
        """Expressions for the names that cannot be globals of the module."""
        self._check_cells(definition, value)
        given = {}
        is_imported = self._addresses.holds(definition.globals)
        for name, held in {**reached, **definition.closure}.items():
            with self._at(name):
                if name in definition.closure:
                    if held is not value or name != definition.name:
                        given[name] = self.express(held)
                elif (
                    is_imported
                    and name in definition.globals
                    and not self._addresses.can_import(held)
                ):
                    given[name] = f"{self.scope.module(definition.globals['__name__'])}.{name}"
                elif not self.scope.claim(name, held):
                    given[name] = self.express(held)
                if name in given and name in definition.assigned(ast.Global):
                    raise UncapturableError(
                        "is assigned as a global of another module. Use a class"
                    )
        return given

    def _check_cells(self, definition: Definition, value: Any) -> None:
        """Each closure gets its own copy of a variable, which is wrong if another assigns to it."""
        assigned = definition.assigned(ast.Nonlocal)
        cells = value.__closure__ or () if isinstance(value, FunctionType) else ()
        for name, cell in zip(definition.closure, cells, strict=False):
            if id(cell) in self._cells and (self._cells[id(cell)] or name in assigned):
                self.trail.append(name)
                raise UncapturableError("is shared by functions that assign to it. Use a class")
            self._cells[id(cell)] = name in assigned

    def _bind_globals(self, definition: Definition, reached: dict[str, Any]) -> None:
        for name, held in reached.items():
            self._bind(name, held)
        for owner, attribute in settings(definition.globals, reached.values(), self._addresses):
            place = f"{self.scope.module(owner.__name__)}.{attribute}"
            if place not in self._bound:
                self._bound.add(place)
                with self._at(place):
                    text = self.express(getattr(owner, attribute))
                self._listing.statements[place] = f"{place} = {text}"
        for first, *rest in (use.path for use in references(definition.source.node, "", {})):
            if isinstance(module := reached.get(first), ModuleType):
                self.scope.import_below(first, module, tuple(rest))

    def _pickle(self, value: Any, name: str | None) -> str:
        if inspect.isclass(value) and not self._addresses.is_a_librarys(value):
            raise UncapturableError("has no source. Define it with a `class` statement")
        code = set()

        def name_of(part: Any) -> str | None:
            is_code = (
                isinstance(part, FunctionType | type | ModuleType) or part is not layers(part)[-1]
            )
            if not is_code or self._addresses.is_a_librarys(part):
                return None
            code.add(text := self.express(part))
            return text

        data = values.pickled(value, name_of, self._room)
        table = "{" + ", ".join(f"{text!r}: {text}" for text in sorted(code)) + "}"
        name = name or self.scope.invent(self.trail[-1], value, values.steady_digest(value), table)
        self._listing.statements.setdefault("_restore", values.restorer(self.express))
        self._listing.statements[name] = f"{name} = _restore({name!r}, {table})"
        self._listing.pickles[name] = data
        self._written[id(value)] = name, value
        return name

    @property
    def _room(self) -> int:
        return values.MAX_BYTES - sum(map(len, self._listing.pickles.values()))

    @contextmanager
    def _at(self, variable: str) -> Iterator[None]:
        """After an error the trail stays, to say where that was."""
        self.trail.append(variable)
        yield
        self.trail.pop()


def _title(code: Any) -> str:
    named = code.func if isinstance(code, functools.partial) else code
    return str(getattr(named, "__name__", type(named).__name__)).strip("<>")
