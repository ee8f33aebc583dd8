"""A function or class as a statement that makes it again.

What Python worked out when it first ran the statement, such as a default or a class attribute, is
taken from the live object. The names in that expression may mean something else by now.
"""

import ast
import builtins
import dataclasses
import inspect
import symtable
import sys
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from enum import EnumType
from types import FunctionType, MemberDescriptorType
from typing import Any

from shardline.lineage.syntax.references import Function, bound_names, dotted, queried, references
from shardline.lineage.syntax.statements import drop_hints
from shardline.usercode.capture.addresses import layers, look_up
from shardline.usercode.capture.sources import (
    Source,
    class_source,
    closure_of,
    enclosed,
    function_source,
    functions_in,
    is_source_of,
)
from shardline.usercode.capture.values import literal


@dataclass
class Definition:
    """The syntax of a function or class, and the live values that it needs.

    `holes` are the places in the syntax that stand for live values, each with its name.
    `attributes` are set on the object afterwards. `variants` are what `singledispatch` registered.
    """

    source: Source
    globals: Mapping[str, Any]
    closure: dict[str, Any]
    holes: list[tuple[ast.Name, str, Any]] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    variants: dict[type, Any] = field(default_factory=dict)
    wraps: Any = None

    @property
    def name(self) -> str | None:
        return getattr(self.source.node, "name", None)

    @property
    def members(self) -> set[str]:
        """The names that a class's body binds."""
        body = self.source.node.body if isinstance(self.source.node, ast.ClassDef) else []
        return {name for statement in body for name in bound_names(statement)}

    def hole(self, name: str, value: Any) -> ast.Name:
        self.holes.append((node := ast.Name("None", ast.Load()), name, value))
        return node

    def reached(self) -> dict[str, Any]:
        """The globals and builtins that it uses, by name. Call it before the holes are filled."""
        outer = enclosed(self.source.node, self.closure)
        names = set(_globals_in(symtable.symtable(ast.unparse(outer), "", "exec")))
        names |= {use.path[0] for use in references(outer, "", {}) if not use.absolute} & {
            dotted(name)[0] for node in ast.walk(outer) for name in queried(node)
        }
        names -= {"__name__"}
        known = {**vars(builtins), **self.globals}
        return {name: known[name] for name in sorted(names) if name in known}

    def used_at_once(self) -> set[str]:
        """The names that are needed as soon as the statement runs, such as its decorators."""
        bare = deepcopy(self.source.node)
        for node in ast.walk(bare):
            if isinstance(node, Function | ast.Lambda):
                node.body = [] if isinstance(node, Function) else ast.Constant(None)
        return {use.path[0] for use in references(bare, "", {})} - {self.name}

    def assigned(self, kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
        statements = (node for node in ast.walk(self.source.node) if isinstance(node, kind))
        return {name for statement in statements for name in statement.names}


def of_function(function: FunctionType) -> Definition:
    """A function's definition without its decorators, whose result is a different object."""
    definition = _of(function)
    node = definition.source.node
    if definition.name:
        node.decorator_list = []
    _take_header(definition, node, function)
    definition.attributes = dict(vars(function))
    definition.wraps = definition.attributes.pop("__wrapped__", None)
    return definition


def of_decorated(value: Any, is_imported: Callable[[Any], bool]) -> Definition | None:
    """A definition with its decorators, if they are sure to give the same again, as `@njit` is."""
    *wrappers, function = layers(value)
    if not isinstance(function, FunctionType) or is_imported(function):
        return None
    definition = _of(function)
    decorators = getattr(definition.source.node, "decorator_list", [])
    is_outermost = len(wrappers) == len(decorators) or (
        len(wrappers) < len(decorators) and function.__globals__.get(function.__name__) is value
    )
    names = {use.path[0] for each in decorators for use in references(each, "", {})}
    if not (decorators and is_outermost) or (not wrappers and vars(function)):
        return None
    if not all(is_imported(function.__globals__.get(name)) for name in names):
        return None
    _take_header(definition, definition.source.node, function)
    if isinstance(value, FunctionType):
        definition.attributes = {name: held for name, held in vars(value).items() if literal(held)}
    if hasattr(value, "dispatch") and hasattr(value, "registry"):
        definition.variants = {k: each for k, each in value.registry.items() if k is not object}
    return definition


def of_class(cls: type) -> Definition | None:
    if (source := class_source(cls)) is None:
        return None
    node, home = source.node, sys.modules.get(cls.__module__)
    definition = Definition(source, vars(home) if home else {}, {})
    is_plain = type(cls) in (type, ABCMeta) and not issubclass(cls, tuple)
    unwritten = dict(vars(cls))
    for statement in node.body:
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if _take_method(definition, statement, cls):
                    unwritten.pop(statement.name, None)
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                _take_attribute(definition, statement, name, cls, is_plain)
                unwritten.pop(name, None)
    if "__orig_bases__" not in vars(cls) and node.bases:
        written = {id(look_up(definition.globals, dotted(each))): each for each in node.bases}
        node.bases = [written.get(id(b)) or definition.hole(b.__name__, b) for b in cls.__bases__]
    definition.attributes = {
        name: value
        for name, value in unwritten.items()
        if _was_added(name, value, cls) and (is_plain or isinstance(value, FunctionType))
    }
    return definition


def _of(function: FunctionType) -> Definition:
    return Definition(function_source(function), function.__globals__, closure_of(function))


def _take_header(definition: Definition, node: Any, function: FunctionType) -> None:
    """Put live values in place of defaults, and drop type hints, which the code does not need."""
    arguments, keywords = node.args, function.__kwdefaults__ or {}
    positional = reversed([*arguments.posonlyargs, *arguments.args])
    defaults = zip(positional, reversed(function.__defaults__ or ()), strict=False)
    arguments.defaults = [definition.hole(each.arg, value) for each, value in defaults][::-1]
    arguments.kw_defaults = [
        definition.hole(each.arg, keywords[each.arg]) if each.arg in keywords else None
        for each in arguments.kwonlyargs
    ]
    if isinstance(node, Function):
        drop_hints(node)


def _take_method(definition: Definition, node: Function, cls: type) -> bool:
    """Take a method's defaults and closure. False if the class's attribute was replaced since."""
    for function in (each for member in vars(cls).values() for each in functions_in(member)):
        if is_source_of(node, function.__code__, cls.__name__):
            _take_header(definition, node, function)
            definition.globals = function.__globals__
            definition.closure |= closure_of(function)
            definition.closure.pop("__class__", None)
            return function in functions_in(vars(cls).get(node.name))
    return False


def _take_attribute(definition: Definition, node: Any, name: str, cls: Any, is_plain: bool) -> None:
    if isinstance(hint := inspect.get_annotations(cls).get(name), str):
        node.annotation = ast.Constant(hint)
    value = vars(cls).get(name, dataclasses.MISSING)
    described = getattr(cls, "__dataclass_fields__", {}).get(name)
    if isinstance(cls, EnumType) and name in cls.__members__:
        node.value = definition.hole(name, value._value_) if _is_bare(cls) else node.value
    elif name in getattr(cls, "_field_defaults", ()):
        node.value = definition.hole(name, cls._field_defaults[name])
    elif described and isinstance(node.value, ast.Call) and _is_field(node.value):
        for keyword in node.value.keywords:
            if keyword.arg in ("default", "default_factory"):
                keyword.value = definition.hole(name, getattr(described, keyword.arg))
    elif is_plain and node.value and value is not dataclasses.MISSING:
        if not hasattr(type(value), "__get__"):
            node.value = definition.hole(name, value)
        for function in functions_in(value):
            definition.closure |= closure_of(function)


def _is_field(call: ast.Call) -> bool:
    return dotted(call.func)[-1:] == ("field",)


def _is_bare(enum: type) -> bool:
    """Whether an enum's members are made from their values alone."""
    return not {"__init__", "__new_member__"} & vars(enum).keys()


def _was_added(name: str, value: Any, cls: type) -> bool:
    """Whether the user's code set this attribute, and not Python or a library's decorator."""
    if functions := functions_in(value):
        code = functions[-1].__code__
        is_own = functions[-1].__globals__.get("__name__") == cls.__module__
        is_written = code.co_qualname.startswith((f"{cls.__qualname__}.", "__create_fn__"))
        return is_own and not is_written
    is_machinery = name.startswith(("__", "_abc_", "_is_protocol", f"_{cls.__name__}__"))
    return not is_machinery and not isinstance(value, MemberDescriptorType)


def _globals_in(table: symtable.SymbolTable) -> Iterator[str]:
    for child in table.get_children():
        symbols = (symbol for symbol in child.get_symbols() if symbol.is_global())
        yield from (symbol.get_name() for symbol in symbols if symbol.is_referenced())
        yield from _globals_in(child)
