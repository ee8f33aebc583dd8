"""The walk from a target through all the project code and values that it can reach."""

import ast
import re
import sys
from collections import defaultdict, deque
from pathlib import PurePath
from types import FunctionType, ModuleType

from shardline.digests import digest_bytes, digest_file, digest_of
from shardline.errors import ConfigError
from shardline.lineage.importing.captured import steady
from shardline.lineage.importing.importer import Importer
from shardline.lineage.importing.modules import TRANSFORMS, Module, ProjectModules, top_package
from shardline.lineage.reach.names import Place, Resolver
from shardline.lineage.reach.values import UnhashableError, digest_value, file_read
from shardline.lineage.surroundings.files import Location
from shardline.lineage.syntax.references import (
    PANDAS_VARIABLE,
    Dotted,
    Function,
    Reference,
    absolute,
)
from shardline.lineage.syntax.statements import Effect, Statement, is_inert

WAY_OUT = "Build it in the __init__ of the stage's class, or pin the stage with `version:`."

_SEES_ALL_GLOBALS = {"builtins.globals", "builtins.eval", "builtins.exec", "sys.modules"}
_IMPORTS_BY_NAME = {"importlib.import_module", "builtins.__import__"}
_HARMLESS = ("builtins.", "logging.", "warnings.", "sys.path.")
_ALTERING_BUILTINS = {"builtins.setattr", "builtins.globals", "builtins.exec"}
_REMEMBERS = re.compile(r"(\w+_)?(cached?|cachedmethod|memoize)")
_NAMED_IN_TEXT = {
    "duckdb": re.compile(r"(?:\bfrom|\bjoin|\bpivot|,)[\s(\"]*\b(\w+)", re.IGNORECASE),
    "pandas": PANDAS_VARIABLE,
}
"""Libraries that look up their caller's variables by the names in a query."""

_Global = tuple[Module, str]


class Reach:
    """The statements, values and libraries that a target depends on.

    A statement counts by its syntax. If syntax does not settle a global's value, the value counts
    too, and only then is anything imported. Once an import calls a function of the project, every
    global counts by value, since that function may have altered any of them.
    """

    def __init__(
        self, modules: ProjectModules, importer: Importer, module: str, attributes: Dotted
    ) -> None:
        self.loaded: dict[Module, None] = {}  # every module that running the target may import
        self.library_uses: set[Reference] = set()
        self.literals: set[str] = set()
        self.held_strings: dict[str, set[str]] = defaultdict(set)  # by the global that holds them
        self.values: dict[str, str] = {}
        self.effect_lines: set[tuple[str, int]] = set()  # by file, of what acts at import
        self._modules, self._importer, self._resolver = modules, importer, Resolver(modules)
        self._statements: dict[str, dict[Statement, str]] = defaultdict(dict)
        self._globals: dict[_Global, None] = {}  # those reached, in order
        self._computed: dict[_Global, None] = {}  # those that count by their value
        self._temporaries: dict[_Global, None] = {}  # these count if their value has a digest
        self._whole: set[Module] = set()
        self._pending: deque[tuple[Module, str, Statement]] = deque()
        self._lists_subclasses = False
        self._may_alter_any = False
        self._hashing = ""  # the name of the global whose value is being digested
        self._location = Location([], set())
        self._home = module
        path = tuple(module.split("."))
        self._places = self._resolver.absolute(path + attributes)
        self._load(path)
        for place in self._places:
            self._reach(place)
        self._settle()

    @property
    def strings(self) -> set[str]:
        return self.literals.union(*self.held_strings.values())

    def syntax(self) -> set[ast.stmt]:
        return {statement.node for counted in self._statements.values() for statement in counted}

    def code(self) -> dict[str, str]:
        """A digest for each label, such as `tasks/text.py: clean`."""
        code = {"target": digest_of(self._spelt(self._places))}
        for label in {*self._statements, *self.values}:
            counted = sorted(self._statements[label].items(), key=lambda item: item[0].lines.start)
            code[label] = digest_of([digest for _, digest in counted], self.values.get(label))
        code |= {m.label: digest_bytes(m.content) for m in self.loaded if m.is_compiled}
        return code

    def import_all(self) -> None:
        needed = {module for module, _ in self._globals}
        for module in list(self.loaded):
            try:
                self._importer.load(module.name)
            except ConfigError:
                if module in needed:  # the others may be optional, or never imported
                    raise

    def follow(self, found: FunctionType | type | ModuleType) -> bool:
        if isinstance(found, FunctionType):
            if module := self._modules.by_file.get(found.__code__.co_filename):
                self._load(tuple(module.name.split(".")))
                for statement in module.syntax.statements:
                    if found.__code__.co_firstlineno in statement.lines:
                        self._count(module, statement.title, statement)
                return True
            home = found.__globals__.get("__name__", "")
        else:
            home = found.__name__ if isinstance(found, ModuleType) else found.__module__
            if module := self._modules.find(home):
                if isinstance(found, ModuleType):
                    self._reach(Place(module, ()))
                elif (name := found.__qualname__.partition(".")[0]) in module.syntax.definitions:
                    self._reach(Place(module, (name,)))
                return True
        if home in sys.modules and not self._modules.find(home):
            self.library_uses.add(Reference(tuple(home.split("."))))
        return False

    def variant(self, function: FunctionType) -> int:
        module = self._modules.by_file.get(function.__code__.co_filename)
        return module.syntax.variant(function.__code__) if module else 0

    def portable(self, text: str) -> str:
        text = self._steady(self._location.remove_from(text))
        self.held_strings[self._hashing].add(text)
        return text

    def _steady(self, name: str) -> str:
        """Rename only the target's own module, so that two captured modules stay distinct."""
        return steady(name) if name.partition(".")[0] == self._home else name

    def _label(self, module: Module, name: str) -> str:
        return f"{self._steady(module.label)}: {name}"

    def _spelt(self, places: list[Place]) -> list[str]:
        return [self._steady(str(place)) for place in places]

    def _settle(self) -> None:
        """Goes on until code, effects and values lead to nothing new."""
        while True:
            while self._pending:
                self._read(*self._pending.popleft())
            for module in list(self.loaded):
                self._reach_unnamed(module)
            if self._pending:
                continue
            if self._may_alter_any:
                self._computed |= self._globals
            by_value = self._computed | self._temporaries
            unhashed = [(m, n) for m, n in by_value if self._label(m, n) not in self.values]
            if unhashed:
                self._hash(unhashed)
            elif queried := self._queried():
                for place in queried:
                    self._reach(place)
            else:
                return

    def _queried(self) -> list[Place]:
        """The variables that only a query names, in the modules whose code may run that query."""
        libraries = {use.path[0] for use in self.library_uses} & _NAMED_IN_TEXT.keys()
        names = {
            path.partition(".")[0]
            for library in libraries
            for text in self.strings
            for path in _NAMED_IN_TEXT[library].findall(text)
        }
        places = (
            place
            for module in dict.fromkeys(module for module, _ in self._globals)
            for name in sorted(names)
            for place in self._resolver.in_module(module, (name,))
        )
        return [
            place
            for place in places
            if place.module and place.path and (place.module, place.path[0]) not in self._globals
            if not all(
                isinstance(statement.node, Function | ast.ClassDef)
                for statement in place.module.syntax.definitions.get(place.path[0], [])
            )
        ]

    def _reach_unnamed(self, module: Module) -> None:
        """Count the statements that affect the target although the target does not name them."""
        if self._modules.find(module.name.rpartition(".")[0]) in self._whole:
            self._reach(Place(module, ()))
        for statement in module.syntax.statements:
            # A list and not `any`, since each effect must be noted.
            mattering = [effect for effect in statement.effects if self._matters(module, effect)]
            if mattering:
                self.effect_lines.update((str(module.path), line) for line in statement.lines)
                self._count(module, statement.title, statement)
            node = statement.node
            if self._lists_subclasses and isinstance(node, ast.ClassDef) and node.bases:
                self._reach(Place(module, (node.name,)))

    def _hash(self, computed: list[_Global]) -> None:
        self.import_all()  # any of them may add to a registry in another
        own = (module for module in self.loaded if top_package(module.name) != TRANSFORMS)
        bases = {self._modules.root, *(module.base for module in own)}
        self._location = Location([str(base) for base in bases], self.strings)
        for module, name in computed:
            self._hashing = name
            try:
                value = getattr(self._importer.load(module.name), name, NotImplemented)
                path = file_read(value, self._modules.root)
                if path and self._hands_to_a_library(module, name):
                    value = digest_file(path)
                self.values[self._label(module, name)] = digest_value(value, self)
            except UnhashableError as error:
                if (module, name) in self._globals:
                    label = self._label(module, name)
                    raise ConfigError(
                        f"{label} cannot be fingerprinted: it {error}. {WAY_OUT}"
                    ) from None
                del self._temporaries[module, name]

    def _hands_to_a_library(self, module: Module, name: str) -> bool:
        """Whether a statement that binds `name` alters a library, whose state cannot be hashed."""
        statements = module.syntax.definitions.get(name, [])
        paths = (path for each in statements for kind, path in each.effects if kind != "decorate")
        places = (place for path in paths for place in self._resolver.in_module(module, path))
        return any(not place.module and not _is_harmless(place) for place in places)

    def _load(self, path: Dotted) -> None:
        """Notes the modules that importing `path` runs."""
        for module in self._modules.along(path):
            if module not in self.loaded:
                self.loaded[module] = None
                for statement in module.syntax.statements:
                    for _, _, loads in statement.imports:
                        self._load(loads)

    def _reach(self, place: Place) -> None:
        module = place.module
        if module is None:
            self.library_uses.add(Reference(place.path))
            return
        self._load(tuple(module.name.split(".")))
        syntax = module.syntax
        if not place.path:
            if module not in self._whole:
                self._whole.add(module)
                self._reach_all(module)
        elif (module, name := place.path[0]) not in self._globals:
            self._globals[module, name] = None
            statements = syntax.definitions.get(name, [])
            for statement in statements:
                self._count(module, name, statement)
            is_settled = statements and all(self._is_inert(module, s) for s in statements)
            if name in syntax.rebound or not is_settled:
                self._computed[module, name] = None

    def _reach_all(self, module: Module) -> None:
        syntax = module.syntax
        names = sorted({*syntax.definitions, *syntax.aliases} - {"*"})
        places = {name: self._resolver.in_module(module, (name,)) for name in names}
        places["*"] = [p for s in syntax.aliases.get("*", []) for p in self._resolver.absolute(s)]
        meanings = {name: self._spelt(found) for name, found in places.items()}
        self.values[self._label(module, "the set of names")] = digest_of(meanings)
        for found in places.values():
            for place in found:
                self._reach(place)

    def _count(self, module: Module, name: str, statement: Statement) -> None:
        counted = self._statements[label := self._label(module, name)]
        if statement not in counted:
            counted[statement] = ""
            self._pending.append((module, label, statement))

    def _read(self, module: Module, label: str, statement: Statement) -> None:
        """Digest a statement together with what each name in it means, and follow those names."""
        self.literals.update(statement.strings)
        self._lists_subclasses |= statement.lists_subclasses
        for loads in statement.may_load:
            self._load(loads)
        meanings = []
        for reference in statement.references:
            if reference.absolute:
                places = self._resolver.absolute(reference.path)
            else:
                places = self._resolver.in_module(module, reference.path)
            meanings.append(self._spelt(places))
            for place in places:
                if place.module is module and place.path and statement.is_done_with(place.path[0]):
                    self._temporaries[module, place.path[0]] = None
                    for earlier in module.syntax.inherited(place.path[0], statement):
                        self._count(module, place.path[0], earlier)
                elif place.module:
                    self._reach(place)
                else:
                    use = Reference(place.path, True, reference.literals, reference.written)
                    self._use_library(module, statement, use)
        self._statements[label][statement] = digest_of(statement.digest, meanings)

    def _use_library(self, module: Module, statement: Statement, use: Reference) -> None:
        self.library_uses.add(use)
        name = ".".join(use.path)
        if name in _SEES_ALL_GLOBALS:
            self._reach(Place(module, ()))
        elif use.path[:2] == ("builtins", "__file__"):  # a file may be named from any folder above
            self.literals.update(map(str, PurePath(module.label).parents))
        elif name in _IMPORTS_BY_NAME and use.literals and use.literals[0]:
            anchor = use.literals[-1] if len(use.literals) == 2 else None
            path = absolute(use.literals[0], anchor or statement.package)
            imported = self._modules.find(".".join(path))
            self._reach(Place(imported, () if imported else path))

    def _matters(self, module: Module, effect: Effect) -> bool:
        """Whether something done at import may alter what the target does. Notes what it alters."""
        kind, path = effect
        matters = False
        for place in self._resolver.in_module(module, path):
            if place.module is None:
                matters |= kind != "decorate" and not _is_harmless(place)
                self._may_alter_any |= str(place) in _ALTERING_BUILTINS
            elif kind != "store" and len(place.path) < 2:
                matters |= kind == "call"
                self._may_alter_any |= kind == "call"
            elif place.path and (subject := (place.module, place.path[0])) in self._globals:
                self._computed[subject] = None
                matters = True
            elif place.path and kind != "decorate":
                definitions = place.module.syntax.definitions.get(place.path[0], [])
                matters |= any(statement.is_alias for statement in definitions)
        return matters

    def _is_inert(self, module: Module, statement: Statement) -> bool:
        def is_plain(decorator: Dotted) -> bool:
            """A library's, and no cache: that may hold what a call at import read from a file."""
            places = self._resolver.in_module(module, decorator)
            return not any(place.module or _REMEMBERS.fullmatch(place.path[-1]) for place in places)

        return is_inert(statement.node, is_plain)


def _is_harmless(place: Place) -> bool:
    return str(place).startswith(_HARMLESS) and str(place) not in _ALTERING_BUILTINS
