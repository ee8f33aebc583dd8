"""Copies code, files and fitted values into a bundle, and never a secret."""

import os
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
from shardline.lineage.modules import TRANSFORMS, Module, top_package
from shardline.lineage.references import Dotted
from shardline.lineage.variables import may_bear_on_results, variable_digests
from shardline.secrets import holds_secret, is_secret_name
from shardline.sources import DeclaredFile
from shardline.sources.finding.declared import files_of
from shardline.store import VALUE, Blob, Manifest

_SECRET_FILES = (".env", ".env.*", "*.env", ".envrc", ".netrc")


class Packer:
    """`fits` has each fit's manifest by name. `libraries` gathers those that the code imports."""

    def __init__(self, pipeline: Pipeline, fits: Mapping[str, Manifest], folder: Path) -> None:
        self.libraries: set[Dotted] = set()
        self.folder, self._pipeline, self._fits = folder, pipeline, fits

    def call(self, name: str, call: config.Call) -> Call:
        """All that calling this code takes."""
        if secret := next(_secrets_in({**call.args, **call.files}), None):
            raise ConfigError(
                f"Stage {name} cannot be served: {secret} is a secret, and a bundle holds none. "
                "Read it from the environment in the stage's code."
            )
        code, declared = self.code(call), self._pipeline.inspect(name, call).files
        files = {key: self._declared(file) for key, file in declared.items()}
        is_in_project = any(path.startswith(CODE) for path in files.values())
        return code.model_copy(
            update={
                "args": call.args,
                "files": files,
                "uses": {fit: self.fitted(fit) for fit in call.uses},
                "reads_project_files": code.reads_project_files or is_in_project,
            }
        )

    def code(self, call: config.Call) -> Call:
        """All that importing it takes."""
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

    def fitted(self, fit: str) -> str:
        return self.blob(self._fits[fit].files[VALUE], f"fitted/{fit}.json")

    def blob(self, blob: Blob, name: str) -> str:
        shutil.copyfile(self._pipeline.store.checked(blob), self._place(name))
        return name

    def _place(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _module(self, module: Module) -> str:
        """In its place in the project, so that paths from `__file__` hold."""
        root = self._pipeline.code.root
        is_own = module.path.is_relative_to(root) and top_package(module.name) != TRANSFORMS
        name = f"{CODE}/{module.path.relative_to(root).as_posix() if is_own else module.label}"
        if not module.path.is_dir():
            self._place(name).write_bytes(module.content)
        return name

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
    """The names under which there are any."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets_in(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, name)
    elif isinstance(value, str) and (is_secret_name(name) or holds_secret(value)):
        yield name


def _is_setting(variable: str) -> bool:
    """Whether it must be as it was in training. Not even the digest of a secret is kept."""
    return may_bear_on_results(variable) and not holds_secret(os.environ.get(variable, ""))
