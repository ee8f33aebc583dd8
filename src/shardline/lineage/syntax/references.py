"""What a statement refers to outside itself, by Python's rules of scope."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

Dotted = tuple[str, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Locals = Mapping[str, list[Dotted]]  # each local name, with what imports bind it to
PANDAS_VARIABLE = re.compile(r"(?<!\w)@(\w+(?:\.\w+)*)")


@dataclass(frozen=True)
class Reference:
    """A dotted name that starts at a global, or at a top-level module if `absolute`."""

    path: Dotted
    absolute: bool = False
    literals: tuple[str | None, ...] = ()  # what it is called or indexed with; None if computed
    written: bool = False


def references(node: ast.AST, package: str, local: _Locals) -> Iterator[Reference]:
    """Every use of a global or of an imported name in `node`, in the order of the source."""
    for name in queried(node):
        yield from references(name, package, local)
    named, arguments = _applied(node)
    if path := dotted(named):
        literals = tuple(_literal(argument) for argument in arguments)
        written = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if path[0] in local:
            yield from (Reference(to + path[1:], True, literals, written) for to in local[path[0]])
        elif not (written and isinstance(node, ast.Name)):
            yield Reference(path, False, literals, written)
        children: Iterable[ast.AST] = arguments
    elif isinstance(node, Function | ast.Lambda):
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        inner = _function_locals(node.args, body, package, local)
        for statement in body:
            yield from references(statement, package, inner)
        children = _header(node)
    elif isinstance(node, _Comprehension):
        yield from references(node.generators[0].iter, package, local)
        targets = (name for loop in node.generators for name in bound_names(loop.target))
        local = {**local, **{name: [] for name in targets}}
        children = ast.iter_child_nodes(node)
    else:
        if isinstance(node, ast.ClassDef):
            imported = _imported(node.body, package)  # these become attributes of the class
            yield from (Reference(path, True) for paths in imported.values() for path in paths)
            local = {**local, **imported}
        children = ast.iter_child_nodes(node)
    for child in children:
        yield from references(child, package, local)


def queried(node: ast.AST) -> Iterator[ast.expr]:
    """The variables that pandas looks up for a call such as `frame.query("x > @LIMIT")`."""
    match node:
        case ast.Call(ast.Attribute(attr="query" | "eval")):
            parts = (part for argument in arguments_of(node) for part in ast.walk(argument))
            for text in filter(None, map(_literal, parts)):
                for path in PANDAS_VARIABLE.findall(text):
                    first, *rest = path.split(".")
                    name: ast.expr = ast.Name(first, ast.Load())
                    for attribute in rest:
                        name = ast.Attribute(name, attribute, ast.Load())
                    yield name


def dotted(node: ast.AST) -> Dotted:
    """`a.b.c` as a path; empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return (*base, node.attr) if (base := dotted(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def same_scope(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and all nodes below it, without entering functions or classes."""
    yield node
    if not isinstance(node, Function | ast.Lambda | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.comprehension) and child is node.target):
                yield from same_scope(child)


def bound_names(statement: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope, other than by importing."""
    for node in same_scope(statement):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, Function | ast.ClassDef | ast.ExceptHandler | ast.MatchAs):
            yield from filter(None, [node.name])


def arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    return [node for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)]


def imports(nodes: Iterable[ast.AST], package: str) -> Iterator[tuple[str, Dotted, Dotted]]:
    """For each import among `nodes`: the name bound, what it is bound to, and what is loaded."""
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                path = tuple(alias.name.split("."))
                yield alias.asname or path[0], path if alias.asname else path[:1], path
        elif isinstance(node, ast.ImportFrom):
            base = absolute("." * node.level + (node.module or ""), package)
            for alias in node.names:
                path = base if alias.name == "*" else (*base, alias.name)
                yield alias.asname or alias.name, path, path


def absolute(module: str, package: str) -> Dotted:
    """The full path of a module name that may start with dots."""
    name = module.lstrip(".")
    level = len(module) - len(name)
    base = package.rsplit(".", level - 1)[0] if level else ""
    return tuple(".".join(filter(None, [base, name])).split("."))


def _applied(node: ast.AST) -> tuple[ast.AST, list[ast.expr]]:
    """Splits `f(x)`, `f[x]` and `x in f` into `f` and its arguments."""
    match node:
        case ast.Call(function):
            return function, arguments_of(node)
        case ast.Subscript(container, key) | ast.Compare(
            key, [ast.In() | ast.NotIn()], [container]
        ):
            return container, [key]
    return node, []


def _literal(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _header(function: Function | ast.Lambda) -> list[ast.AST]:
    if isinstance(function, ast.Lambda):
        return [function.args]
    return [function.args, *function.decorator_list, *filter(None, [function.returns])]


def _imported(body: Iterable[ast.AST], package: str) -> _Locals:
    found: dict[str, list[Dotted]] = {}
    for name, path, _ in imports((node for part in body for node in same_scope(part)), package):
        found.setdefault(name, []).append(path)
    return found


def _function_locals(
    arguments: ast.arguments, body: Iterable[ast.AST], package: str, outer: _Locals
) -> _Locals:
    names = [parameter.arg for parameter in parameters(arguments)]
    names += [name for part in body for name in bound_names(part)]
    imported = _imported(body, package)
    inner = {**outer, **{name: [] for name in names}, **imported}
    for node in (node for part in body for node in same_scope(part)):
        if isinstance(node, ast.Global):
            for name in set(node.names) - set(imported):
                inner.pop(name, None)
    return inner
