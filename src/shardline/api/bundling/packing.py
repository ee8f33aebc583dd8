"""Copies code, files and fitted values into a bundle, and never a secret."""

import ast
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from shardline import config
from shardline.api.bundling.needs import needs_of
from shardline.api.serving.description import CODE, Call
from shardline.engine import Pipeline
from shardline.errors import ConfigError
from shardline.lineage.importing.captured import is_captured, value_files
from shardline.lineage.importing.modules import TRANSFORMS, Module, top_package
from shardline.lineage.surroundings.variables import may_bear_on_results, variable_digests
from shardline.lineage.syntax.references import Dotted
from shardline.secrets import holds_secret, is_secret_name
from shardline.sources import DeclaredFile
from shardline.sources.finding.declared import files_of
from shardline.store import Blob

_SECRET_FILES = (".env", ".env.*", "*.env", ".envrc", ".netrc")
_LIKE_A_KEY = re.compile(r"[\w+/=.:-]{16,}")


class Packer:
    """`fits` has each fit's value by name. `libraries` gathers those that the code imports."""

    def __init__(self, pipeline: Pipeline, fits: Mapping[str, Blob], folder: Path) -> None:
        self.libraries: set[Dotted] = set()
        self.folder, self._pipeline, self._fits = folder, pipeline, fits

    def call(self, name: str, call: config.Call) -> Call:
        """Packs all that it takes to call this code: its modules, files and fitted values."""
        if secret := next(_secrets_in({**call.args, **call.files}), None):
            raise ConfigError(
                f"Stage {name} cannot be served: {secret} is a secret, and a bundle holds none. "
                "Read it from the environment in the stage's code, or rename it if it is not one."
            )
        code, declared = self.code(call), self._pipeline.inspect(name, call).files
        files = {key: self._declared(file) for key, file in declared.items()}
        is_in_project = any(path.startswith(CODE) for path in files.values())
        return code.model_copy(
            update={
                "args": call.args,
                "files": files,
                "uses": {
                    fit: self.blob(self._fits[fit], f"fitted/{fit}.json") for fit in call.uses
                },
                "reads_project_files": code.reads_project_files or is_in_project,
            }
        )

    def code(self, call: config.Call) -> Call:
        """Packs all that it takes to import this code."""
        needs, root = needs_of(self._pipeline.code, call), self._pipeline.code.root
        self.libraries |= needs.libraries
        for file in needs.files:
            self._copy(file, f"{CODE}/{file.relative_to(root).as_posix()}")
        variables = filter(_is_setting, {*call.env, *needs.variables})
        return Call(
            target=call.target,
            modules={module.name: self._module(module) for module in needs.modules},
            variables=variable_digests(variables),
            reads_project_files=bool(needs.files),
        )

    def blob(self, blob: Blob, name: str) -> str:
        shutil.copyfile(self._pipeline.store.checked(blob), self._place(name))
        return name

    def write(self, name: str, content: bytes) -> str:
        self._place(name).write_bytes(content)
        return name

    def _place(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _module(self, module: Module) -> str:
        """Copies a module to its place in the project, so that paths from `__file__` hold."""
        if secret := next(_secrets_written_in(module), None):
            raise ConfigError(
                f"{module.label} cannot be bundled: {secret} looks like a secret, and a bundle "
                "holds none. Read it from the environment, or rename it if it is not a secret."
            )
        root, path = self._pipeline.code.root, module.path
        is_apart = top_package(module.name) == TRANSFORMS or is_captured(module.name)
        place = (
            module.label if is_apart or not path.is_relative_to(root) else path.relative_to(root)
        )
        name = Path(CODE, place)
        for file in value_files(path):
            self._copy(file, name.with_name(file.name).as_posix())
        return name.as_posix() if path.is_dir() else self.write(name.as_posix(), module.content)

    def _declared(self, file: DeclaredFile) -> str:
        root = self._pipeline.root.absolute()
        name = f"files/{file.digest}/{file.path.name}"
        if file.path.is_relative_to(root) and ".." not in file.path.parts:
            name = f"{CODE}/{file.path.relative_to(root).as_posix()}"
        if file.path.is_dir():
            self._place(name).mkdir(exist_ok=True)
        for part in files_of(root, file.path):
            self._copy(part, Path(name, part.relative_to(file.path)).as_posix())
        return name

    def _copy(self, file: Path, name: str) -> None:
        if not any(fnmatch(file.name, pattern) for pattern in _SECRET_FILES):
            target = self._place(name)
            shutil.copyfile(file, target)
            target.chmod(target.stat().st_mode | file.stat().st_mode & 0o111)


def _secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """The dotted names of the arguments that hold a secret."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets_in(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, name)
    elif isinstance(value, str) and (is_secret_name(name) or holds_secret(value)):
        yield name


def _secrets_written_in(module: Module) -> Iterator[str]:
    """The globals that are set to a key, or to an address with a password."""
    for name, statements in module.syntax.definitions.items():
        for statement in statements:
            match statement.node:
                case (
                    ast.Assign(value=ast.Constant(str(text)))
                    | ast.AnnAssign(value=ast.Constant(str(text)))
                ) if holds_secret(text) or (is_secret_name(name) and _LIKE_A_KEY.fullmatch(text)):
                    yield name


def _is_setting(variable: str) -> bool:
    """Whether a variable must keep its value from training. Not even a secret's digest is kept."""
    return may_bear_on_results(variable) and not holds_secret(os.environ.get(variable, ""))
