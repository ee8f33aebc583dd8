"""The syntax that a live function or class was made from.

A file may have been edited since, and a notebook holds every version of a cell. So a function's
source is taken only if it compiles to the instructions that the function has.
"""

import __future__

import ast
import dis
import inspect
from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partialmethod
from types import CellType, CodeType, FunctionType
from typing import Any

from shardline.lineage.syntax.references import Function, bound_names
from shardline.lineage.syntax.statements import first_line
from shardline.usercode.capture.addresses import UncapturableError, layers
from shardline.usercode.capture.texts import texts_around, texts_of

# These depend on the code around a function, such as whether its cell imports a name that it calls.
_INCIDENTAL = {"PUSH_NULL", "NOP", "EXTENDED_ARG"}
_ALIKE = {"LOAD_METHOD": "LOAD_ATTR"}


@dataclass(frozen=True)
class Source:
    """`node` is a copy that may be altered. `text` is the original, if it was not indented."""

    node: Any
    text: str | None

    @classmethod
    def at(cls, node: Any, text: str) -> "Source":
        lines = text.split("\n")[first_line(node) - 1 : node.end_lineno]
        is_whole = not node.col_offset and not isinstance(node, ast.Lambda)
        return cls(deepcopy(node), "\n".join(lines) if is_whole else None)

    def written(self) -> str:
        """The node as it is now, with its comments if it has not been altered."""
        text = ast.unparse(self.node)
        return self.text if self.text and ast.unparse(ast.parse(self.text)) == text else text


def function_source(function: FunctionType) -> Source:
    code, text = function.__code__, None
    for text in texts_around(function):
        for node, owner in _definitions(text):
            if is_source_of(node, code, owner):
                return Source.at(node, text)
    if text is None or code.co_filename == "<string>":  # `exec` and `python -c` share that name
        raise UncapturableError(
            "has no source. Define it in a file or a notebook cell, and not by exec or at a prompt"
        )
    raise UncapturableError(
        f"does not match any code that {code.co_filename} holds now. If you edited that file, run "
        "it again"
    )


def class_source(cls: type) -> Source | None:
    """The `class` statement that holds its methods. If it has none, the latest one that fits."""
    prefix = f"{cls.__qualname__}."
    methods = [
        function
        for member in vars(cls).values()
        for function in functions_in(member)
        if function.__code__.co_qualname.startswith(prefix)
    ]
    if methods:
        texts = texts_around(methods[0])
    else:
        texts = (text for text in texts_of(cls.__module__) if cls.__name__ in text)
    for text in texts:
        for node, _ in reversed(_definitions(text)):
            is_namesake = isinstance(node, ast.ClassDef) and node.name == cls.__name__
            if is_namesake and _fits(node, cls, methods):
                return Source.at(node, text)
    return None


def functions_in(member: Any) -> list[FunctionType]:
    """The plain functions behind an attribute of a class."""
    match member:
        case property():
            parts = [member.fget, member.fset, member.fdel]
        case staticmethod() | classmethod():
            parts = [member.__func__]
        case cached_property() | partialmethod():
            parts = [member.func]
        case _:
            parts = [member]
    found = [layer for part in parts for layer in layers(part) if isinstance(layer, FunctionType)]
    held = (value for function in found for value in closure_of(function).values())
    return [*found, *(value for value in held if isinstance(value, FunctionType))]


def closure_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != CellType()}


def enclosed(node: Any, variables: Collection[str]) -> ast.stmt:
    """Wrap a definition in a function, so that only `variables` are not globals in it."""
    outer: Any = ast.parse(f"def outer({', '.join(variables)}): pass").body[0]
    if isinstance(node, ast.Lambda):
        outer.body = [ast.Expr(node)]
    else:
        outer.body = [node] if node.name in variables else [ast.Global([node.name]), node]
    return ast.fix_missing_locations(outer)


def is_source_of(node: Any, code: CodeType, owner: str | None) -> bool:
    """`owner` is the class around the node, whose name is a part of private names."""
    if not isinstance(node, Function | ast.Lambda) or first_line(node) != code.co_firstlineno:
        return False
    if getattr(node, "name", "<lambda>") != code.co_name:
        return False
    if "@pytest_ar" in code.co_names:
        return True  # pytest rewrote its assertions
    tree: Any = ast.parse(f"class {owner or '_'}: pass")
    tree.body[0].body = [enclosed(node, code.co_freevars)]
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        again = compile(tree, "", "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    for _ in ("class", "outer", "function"):
        again = [each for each in again.co_consts if isinstance(each, CodeType)][-1]
    return _instructions(again) == _instructions(code)


def _instructions(code: CodeType) -> list[Any]:
    found: list[Any] = [code.co_varnames, code.co_argcount]
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            found.append(_instructions(instruction.argval))
        elif instruction.opname not in _INCIDENTAL:
            name = instruction.opname
            found.append((_ALIKE.get(name, name), _argument(instruction, code)))
    return found


def _argument(instruction: dis.Instruction, code: CodeType) -> Any:
    is_constant = instruction.opcode in dis.hasconst
    value = code.co_consts[instruction.arg or 0] if is_constant else instruction.argval
    if instruction.opcode in dis.hasjrel or (isinstance(value, str) and ".<locals>." in value):
        return None
    return value if isinstance(value, frozenset) else repr(value)


def _fits(node: ast.ClassDef, cls: type, methods: list[FunctionType]) -> bool:
    if methods:
        inside = [part for part in ast.walk(node) if isinstance(part, Function | ast.Lambda)]
        codes = [method.__code__ for method in methods]
        return all(any(is_source_of(part, code, node.name) for part in inside) for code in codes)
    hinted = [ast.unparse(part.target) for part in node.body if isinstance(part, ast.AnnAssign)]
    bound = {name for part in node.body for name in bound_names(part)}
    return hinted == list(inspect.get_annotations(cls)) and bound <= {*vars(cls), *hinted}


@lru_cache(maxsize=64)
def _definitions(text: str) -> list[tuple[Any, str | None]]:
    """Each function and class in the order of the text, with the name of the class around it."""

    def below(node: ast.AST, owner: str | None) -> Iterator[tuple[ast.AST, str | None]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Function | ast.Lambda | ast.ClassDef):
                yield child, owner
            yield from below(child, child.name if isinstance(child, ast.ClassDef) else owner)

    try:
        return list(below(ast.parse(text), None))
    except SyntaxError:
        return []
