"""One view of a project's code: load a target from it, or take the target's fingerprint."""

import difflib
import importlib
import inspect
import os
import pkgutil
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from shardline.errors import ConfigError
from shardline.lineage.fingerprint import Fingerprint
from shardline.lineage.importing.importer import IMPORT_LOCK, Importer
from shardline.lineage.importing.libraries import is_importable, versions
from shardline.lineage.importing.modules import Module, ProjectModules, check_imports, top_package
from shardline.lineage.reach.walk import WAY_OUT, Reach
from shardline.lineage.surroundings.files import named_files, reads_natively, strings_in
from shardline.lineage.surroundings.outputs import find_outputs
from shardline.lineage.surroundings.variables import (
    ImportLine,
    VariableLog,
    environment_reads,
    followed_variables,
    may_bear_on_results,
    variable_digests,
)
from shardline.startup import quiet_tensorflow

_TARGET = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")
_CHANCE = {"random", "time", "datetime", "uuid", "secrets", "tempfile", "urandom", "getpid", "id"}


@dataclass(frozen=True)
class _Walked:
    fingerprint: Fingerprint
    variables: frozenset[str]
    effect_lines: set[ImportLine]
    file_names: frozenset[str] | None  # None if watch_reads sees every file that it opens
    written_parameters: frozenset[str] = frozenset()


class ProjectCode:
    """The project's code as it is now. A view reads each file once; a new view sees later edits.

    A target's fingerprint is the same in any process and any place, whatever was loaded or run
    before it. Safe to use from several threads.
    """

    def __init__(self, root: Path) -> None:
        importlib.invalidate_caches()
        quiet_tensorflow()
        self.root = root.resolve()
        self._modules = ProjectModules(self.root)
        self._fingerprinted: set[str] = set()
        self._log = VariableLog()
        self._importer = self._new_importer()
        self._walked: dict[str, _Walked] = {}
        self._files: dict[frozenset[str], dict[str, str]] = {}

    def load(self, target: str) -> Any:
        """The object that `package.module:attribute` names."""
        module_name, attributes = _split(target)
        with IMPORT_LOCK:
            self._find(module_name)
            return _attribute(self._importer.load(module_name), module_name, attributes)

    @property
    def imported(self) -> Mapping[str, ModuleType]:
        """The project's modules that `load` has run, by name."""
        return self._importer.imported

    @property
    def found(self) -> list[Module]:
        """The modules that this view has read so far."""
        return list(self._modules.by_file.values())

    def in_front(self) -> AbstractContextManager[None]:
        """In the block, a look-up by module name, such as pickle's, finds this view's modules."""
        return self._importer.in_front()

    def fingerprint(self, target: str, args: Mapping[str, Any] | None = None) -> Fingerprint:
        """Covers all that the target reaches. `args` are only searched for names of files."""
        with IMPORT_LOCK:
            if target not in self._walked:
                try:
                    self._walked[target] = self._walk(target)
                except RecursionError:
                    raise ConfigError(
                        f"The code of {target} is nested too deeply to fingerprint. Split its "
                        "longest expression, or pin the stage with `version:`."
                    ) from None
            walked = self._walked[target]
            if walked.file_names is None:
                return walked.fingerprint
            read = [v for key, v in (args or {}).items() if key not in walked.written_parameters]
            names = walked.file_names | set(strings_in(read))
            if names not in self._files:
                self._files[names] = named_files(self.root, names)
            return walked.fingerprint.with_files(self._files[names])

    def variables_left_out(self, target: str) -> set[str]:
        """The environment variables that the code has read, but that its fingerprint lacks.

        A variable that is read at import counts through the value made from it, unless the read is
        part of a bare call or a patch. If the target has no fingerprint, every read is left out.
        """
        walked = self._walked.get(target)
        names = {
            name
            for name, line in self._log.reads.copy()
            if not walked or line is None or line in walked.effect_lines
        }
        return set(filter(may_bear_on_results, names - walked.variables if walked else names))

    def signature(self, target: str) -> inspect.Signature | None:
        """A plain function's parameters, with nothing imported. None for any other target."""
        module_name, attributes = _split(target)
        with IMPORT_LOCK:
            module = self._find(module_name)
            if module is None or module.is_compiled:
                return None
            check_imports(self._modules, module, set())
            return module.syntax.signature(".".join(attributes))

    def _walk(self, target: str) -> _Walked:
        module_name, attributes = _split(target)
        if module_name == "__main__":
            raise ConfigError(
                f"Workers cannot import {target}. Move it to a module of the project."
            )
        module = self._find(module_name)
        if module:
            check_imports(self._modules, module, set())
        if not (module and len(attributes) == 1 and attributes[0] in module.syntax.definitions):
            self._check_exists(module, module_name, attributes)
        reach, importer = self._reach(module_name, attributes)
        if importer.imported and any(_CHANCE.intersection(use.path) for use in reach.library_uses):
            _check_repeats(reach, self._reach(module_name, attributes)[0])
        if importer.imported and not self._importer.imported:
            self._importer = importer  # spares `load` a second import
        self._fingerprinted.update(importer.imported, (module.name for module in reach.loaded))
        uses = reach.library_uses
        variables = followed_variables(environment_reads(uses), reach.strings)
        fingerprint = Fingerprint(reach.code(), versions(use.path for use in uses))
        fingerprint = fingerprint.with_variables(variable_digests(variables & os.environ.keys()))
        if not reads_natively(uses):
            return _Walked(fingerprint, variables, reach.effect_lines, None)
        outputs = find_outputs(reach.syntax())
        held = (texts for name, texts in reach.held_strings.items() if name not in outputs.names)
        file_names = frozenset(reach.literals - outputs.strings).union(*held)
        return _Walked(fingerprint, variables, reach.effect_lines, file_names, outputs.names)

    def _reach(self, module_name: str, attributes: list[str]) -> tuple[Reach, Importer]:
        """Walk over freshly imported modules, so that nothing else can have altered them."""
        importer = self._new_importer()
        with importer.briefly():
            reach = Reach(self._modules, importer, module_name, tuple(attributes))
            if reach.effect_lines and environment_reads(reach.library_uses):
                reach.import_all()  # which may set the variables, as load_dotenv() does
        return reach, importer

    def _check_exists(self, module: Module | None, module_name: str, attributes: list[str]) -> None:
        if module and not module.is_compiled:
            names = {*module.syntax.definitions, *module.syntax.aliases, *module.syntax.rebound}
            if not names & {attributes[0], "*", "__getattr__"} and not any(
                statement.effects for statement in module.syntax.statements
            ):
                raise _missing(f"{module_name} has no {attributes[0]}", attributes[0], names)
        importer = self._new_importer()
        with importer.briefly():
            _attribute(importer.load(module_name), module_name, attributes)

    def _find(self, name: str) -> Module | None:
        """The project module of this name, or None for a library's. Raises if it is neither."""
        module, top = self._modules.find(name), top_package(name)
        if module or top == "__main__" or (not self._modules.find(top) and is_importable(top)):
            return module
        parent_name, _, last = name.rpartition(".")
        parent = self._find(parent_name) if parent_name else None
        folder = parent.folder if parent else self.root
        beside = [found.name for found in pkgutil.iter_modules([str(folder)])] if folder else []
        raise _missing(f"There is no module {name} in {self.root} or installed", last, beside)

    def _new_importer(self) -> Importer:
        return Importer(self._modules, self._fingerprinted, self._log)


def _split(target: str) -> tuple[str, list[str]]:
    if not (match := _TARGET.fullmatch(target)):
        raise ConfigError(
            f"{target!r} is not a target. Write module:name, as in tasks.transforms.text:clean."
        )
    return match[1], match[2].split(".")


def _attribute(value: Any, owner: str, attributes: list[str]) -> Any:
    for name in attributes:
        if not hasattr(value, name):
            raise _missing(f"{owner} has no {name}", name, dir(value))
        value, owner = getattr(value, name), f"{owner}.{name}"
    return value


def _missing(problem: str, name: str, known: Iterable[str]) -> ConfigError:
    near = difflib.get_close_matches(name, sorted(known))
    return ConfigError(f"{problem}." + (f" Did you mean {' or '.join(near)}?" if near else ""))


def _check_repeats(first: Reach, second: Reach) -> None:
    for label, digest in first.values.items():
        if second.values.get(label) != digest:
            raise ConfigError(
                f"{label} cannot be fingerprinted: it differs each time that its module is "
                f"imported. If it is random, give it a seed. Otherwise: {WAY_OUT}"
            )
