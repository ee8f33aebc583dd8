"""Tells the paths that code only writes, such as a log or a scratch file, from those it may read.

A use that is not plainly a write counts as a read, so a doubt costs a rerun and never a stale row.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

_WRITES_ITS_ARGUMENT = {
    *("FileHandler", "RotatingFileHandler", "TimedRotatingFileHandler", "WatchedFileHandler"),
    *("CSVLogger", "imwrite", "makedirs", "savefig", "savetxt"),
    *("to_csv", "to_excel", "to_feather", "to_json", "to_parquet", "to_pickle"),
}
_WRITES_ITS_OWNER = {"mkdir", "touch", "unlink", "write_bytes", "write_text"}
_BUILDS_A_PATH = {"Path", "join", "joinpath", "resolve", "str", "with_name"}


@dataclass(frozen=True)
class Outputs:
    """The literals, and the variables and parameters, that serve only to name what is written."""

    strings: frozenset[str]
    names: frozenset[str]


def find_outputs(statements: Collection[ast.stmt]) -> Outputs:
    written = {part for s in statements for path in _written_paths(s) for part in _parts(path)}
    nodes = [node for statement in statements for node in ast.walk(statement)]
    uses: dict[str, set[ast.AST]] = defaultdict(set)
    literals: dict[str, set[ast.AST]] = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            uses[_variable(node)].add(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            literals[node.value].add(node)
    bindings = [binding for node in nodes for binding in _bindings(node)]
    while True:
        names = frozenset(name for name, found in uses.items() if found <= written)
        sources = {part for name, value in bindings if name in names for part in _parts(value)}
        if sources <= written:
            return Outputs(frozenset(t for t, found in literals.items() if found <= written), names)
        written |= sources


def _written_paths(statement: ast.stmt) -> Iterator[ast.expr]:
    """The paths that it writes, and each later mention of one that it made anew."""
    nodes = list(ast.walk(statement))
    stores = Counter(
        _variable(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)
    )
    for call in nodes:
        if isinstance(call, ast.Call) and (path := _written_by(call)):
            yield path
            if _replaces(call) and all(
                stores[_variable(part)] < 2 for part in _parts(path) if _variable(part)
            ):
                same_kind = (node for node in nodes if isinstance(node, type(path)))
                later = (node for node in same_kind if _position(node) > _position(path))
                yield from (node for node in later if ast.dump(node) == ast.dump(path))


def _written_by(call: ast.Call) -> ast.expr | None:
    name, first = _callee(call), next(iter(call.args), None)
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    if name == "open" and set(_mode(call)) & set("wax") and "+" not in _mode(call):
        return owner if first is None or _is_mode(first) else first
    if name in _WRITES_ITS_ARGUMENT or name == "basicConfig":
        return first or next((k.value for k in call.keywords if k.arg == "filename"), None)
    return owner if name in _WRITES_ITS_OWNER else None


def _replaces(call: ast.Call) -> bool:
    name, mode = _callee(call), _mode(call)
    return "a" not in mode and name.startswith(("open", "to_", "write_", "save"))


def _mode(call: ast.Call) -> str:
    given = [*call.args[:2], *(k.value for k in call.keywords if k.arg == "mode")]
    return next((ast.literal_eval(node) for node in reversed(given) if _is_mode(node)), "")


def _is_mode(node: ast.expr) -> bool:
    text = node.value if isinstance(node, ast.Constant) else None
    return isinstance(text, str) and text.strip("bt+") in ("r", "w", "a", "x")


def _parts(path: ast.expr) -> Iterator[ast.expr]:
    """An expression, with those from which it builds a path."""
    yield path
    match path:
        case ast.BinOp(left, _, right):
            inner = [left, right]
        case ast.Attribute(value, "parent") | ast.FormattedValue(value):
            inner = [value]
        case ast.JoinedStr(values):
            inner = values
        case ast.Call(function, arguments) if _callee(path) in _BUILDS_A_PATH:
            inner = [*arguments, *([function.value] if isinstance(function, ast.Attribute) else [])]
        case _:
            inner = []
    for node in inner:
        yield from _parts(node)


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
            yield _variable(target), value
        case ast.arguments():
            pairs = [
                *zip(reversed(node.args), reversed(node.defaults), strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
            yield from ((parameter.arg, default) for parameter, default in pairs if default)


def _variable(node: ast.AST) -> str:
    """`log` for a name, `.log` for an attribute of anything, and nothing for the rest."""
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _callee(call: ast.Call) -> str:
    return _variable(call.func).removeprefix(".")


def _position(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset
