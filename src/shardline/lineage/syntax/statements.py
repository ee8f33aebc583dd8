"""A module's top-level statements, without comments, formatting, docstrings or plain type hints."""

import ast
import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import CodeType
from typing import Any, Literal

from shardline.digests import digest_of
from shardline.lineage.syntax.references import (
    Dotted,
    Function,
    Reference,
    arguments_of,
    bound_names,
    dotted,
    imports,
    parameters,
    references,
    same_scope,
)

Effect = tuple[Literal["store", "call", "decorate"], Dotted]


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    package: str

    @cached_property
    def digest(self) -> str:
        return digest_of(ast.dump(self.node))

    @cached_property
    def lines(self) -> range:
        first = first_line(self.node)
        return range(first, (self.node.end_lineno or first) + 1)

    @cached_property
    def references(self) -> list[Reference]:
        return list(references(self.node, self.package, {}))

    @cached_property
    def imports(self) -> list[tuple[str, Dotted, Dotted]]:
        return list(imports(same_scope(self.node), self.package))

    @property
    def may_load(self) -> list[Dotted]:
        """What its imports load, including those inside its functions."""
        return [path for _, _, path in imports(ast.walk(self.node), self.package)]

    @cached_property
    def names(self) -> list[str]:
        """The globals that it defines. A bare import defines none: it only points elsewhere."""
        if isinstance(self.node, ast.Import | ast.ImportFrom):
            return []
        return [*bound_names(self.node), *(name for name, _, _ in self.imports if name != "*")]

    @property
    def title(self) -> str:
        return self.names[0] if self.names else "top-level code"

    @cached_property
    def functions(self) -> list[Function | ast.Lambda]:
        return [node for node in ast.walk(self.node) if isinstance(node, Function | ast.Lambda)]

    def is_done_with(self, name: str) -> bool:
        """Whether it binds a name and uses it at import only, as `with open(path) as file` does."""
        return name in self.names and not self.functions

    @cached_property
    def strings(self) -> list[str]:
        values = (node.value for node in ast.walk(self.node) if isinstance(node, ast.Constant))
        return [value for value in values if isinstance(value, str)]

    @cached_property
    def is_alias(self) -> bool:
        """Whether it may give a second name to a class or function, as `a = b` and loops do."""
        node = self.node
        return isinstance(node, ast.For) or (
            isinstance(node, ast.Assign) and bool(dotted(node.value))
        )

    @cached_property
    def lists_subclasses(self) -> bool:
        return any(getattr(node, "attr", "") == "__subclasses__" for node in ast.walk(self.node))

    @cached_property
    def effects(self) -> list[Effect]:
        """What it may alter at import: `a.b = 1`, `a[0] = 1`, a bare `a.b()`, or `@a.b`."""
        found: list[Effect] = []
        for node in same_scope(self.node):
            if isinstance(node, ast.Attribute | ast.Subscript) and type(node.ctx) is not ast.Load:
                found.append(("store", _subject(node)))
            elif isinstance(node, ast.Expr):
                calls = (call for call in same_scope(node) if isinstance(call, ast.Call))
                found += [("call", _subject(call)) for call in calls]
            elif isinstance(node, Function | ast.ClassDef):
                found += [("decorate", _subject(decorator)) for decorator in node.decorator_list]
        return [(kind, path) for kind, path in found if path]


class ModuleSyntax:
    """The statements of one module, indexed by the globals that they bind."""

    def __init__(self, tree: ast.Module, package: str) -> None:
        tree = _Normaliser().visit(tree)
        self.statements = [Statement(node, package) for node in tree.body]
        self.definitions: dict[str, list[Statement]] = {}
        self.aliases: dict[str, list[Dotted]] = {}  # star imports are under "*"
        for statement in self.statements:
            for name in statement.names:
                self.definitions.setdefault(name, []).append(statement)
            for name, path, _ in statement.imports:
                self.aliases.setdefault(name, []).append(path)
        self.rebound = {
            name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names
        }
        for name, path, _ in imports(ast.walk(tree), package):
            if name in self.rebound:  # as in `global torch; import torch`
                self.aliases.setdefault(name, []).append(path)

    def inherited(self, name: str, statement: Statement) -> list[Statement]:
        """The earlier definitions whose value a statement may use before it binds the name anew."""
        items = getattr(statement.node, "items", [])
        if any(getattr(item.optional_vars, "id", None) == name for item in items):
            return []  # the target of a `with`
        definitions = self.definitions[name]
        return definitions[: definitions.index(statement)]

    def variant(self, code: CodeType) -> int:
        """How many functions of the same name come before it, as when `if` and `else` have one."""
        statements = self.definitions.get(code.co_qualname.partition(".")[0], [])
        return sum(
            getattr(node, "name", "") == code.co_name and node.lineno < code.co_firstlineno
            for statement in statements
            for node in statement.functions
        )

    def signature(self, name: str) -> inspect.Signature | None:
        """The parameters of a function that is defined once and not decorated."""
        match [statement.node for statement in self.definitions.get(name, ())]:
            case [ast.FunctionDef(decorator_list=[]) as function]:
                arguments = copy.deepcopy(function.args)
            case _:
                return None
        nothing = ast.Constant(None)  # in place of each default, which is not ours to evaluate
        arguments.defaults = [nothing] * len(arguments.defaults)
        arguments.kw_defaults = [default and nothing for default in arguments.kw_defaults]
        stub = ast.fix_missing_locations(ast.Expression(ast.Lambda(arguments, nothing)))
        return inspect.signature(eval(compile(stub, name, "eval")))


def is_inert(node: ast.AST | None, is_plain: Callable[[Dotted], bool]) -> bool:
    """Whether a node's result is settled by its syntax and by the names that it uses."""

    def inert(*nodes: ast.AST | None) -> bool:
        return all(is_inert(node, is_plain) for node in nodes)

    def named(*nodes: ast.expr | None) -> bool:
        return all(node is None or dotted(node) or inert(node) for node in nodes)

    def plain(decorator: ast.expr) -> bool:
        if isinstance(decorator, ast.Call):
            return plain(decorator.func) and named(*arguments_of(decorator))
        return bool(path := dotted(decorator)) and is_plain(path)

    match node:
        case None | ast.Constant() | ast.Name() | ast.Pass() | ast.Import() | ast.ImportFrom():
            return True
        case ast.Tuple(items):
            return inert(*items)
        case ast.UnaryOp(_, operand):
            return inert(operand)
        case ast.BinOp(left, _, right):
            return inert(left, right)
        case ast.Assign(_, value) | ast.AnnAssign(_, _, value):
            return inert(value)
        case ast.Try(body, handlers, otherwise, finally_):
            return inert(*body, *otherwise, *finally_, *(s for h in handlers for s in h.body))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            defaults = [*node.args.defaults, *node.args.kw_defaults]
            return named(*defaults) and all(map(plain, node.decorator_list))
        case ast.ClassDef(_, bases, _, body, decorators):
            return named(*bases) and inert(*body) and all(map(plain, decorators))
    return False


def first_line(node: Any) -> int:
    """A definition starts at its first decorator."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def drop_hints(function: Function) -> None:
    function.returns = None
    for parameter in parameters(function.args):
        parameter.annotation = None


def _subject(node: ast.expr) -> Dotted:
    while not dotted(node) and isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return dotted(node)


class _Normaliser(ast.NodeTransformer):
    """Drops what cannot alter a result when the module is imported and its functions are called."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        node.kind = None
        return node

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        match node.test:
            case (
                ast.Name("TYPE_CHECKING")
                | ast.Attribute(_, "TYPE_CHECKING")
                | ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])
            ):
                return node.orelse
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not node.decorator_list:  # a decorator may act on the hints
            drop_hints(node)
        return self.generic_visit(node)
