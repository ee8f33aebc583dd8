"""A bundle's code, kept apart from any other modules of the same names in the process."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial, reduce
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

import shardline
from shardline.api.serving.description import CODE, Call
from shardline.errors import ConfigError
from shardline.formats.values import decode_value
from shardline.lineage import working_in
from shardline.lineage.importing.importer import IMPORT_LOCK
from shardline.lineage.importing.modules import TRANSFORMS
from shardline.lineage.surroundings.variables import differing
from shardline.usercode.randomness import seeded, takes_rng


class _Loader(SourceFileLoader):
    """Runs the bytes that were there when the bundle was loaded, and writes no .pyc file."""

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, str(path))
        self._content = path.read_bytes()

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._content, self.path, "exec", dont_inherit=True)


class Code:
    """The modules of one call. As in training, no other stage sees what it leaves in them."""

    def __init__(self, folder: Path, call: Call) -> None:
        self.imported: dict[str, ModuleType] = {}
        self._folder, self._call = folder, call
        self._specs = {name: _spec(name, folder / path) for name, path in call.modules.items()}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Inside it, imports and relative paths find the bundle's files. It restores both after."""
        modules, names = sys.modules, self._specs
        place = working_in(self._folder / CODE) if self._call.reads_project_files else nullcontext()
        with IMPORT_LOCK, place:
            hidden = {name: modules.pop(name) for name in names if name in modules}
            _show(self.imported)
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self.imported = {name: modules.pop(name) for name in names if name in modules}
                _show(hidden)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return self._specs.get(name)

    def load(self) -> Any:
        """Imports the function or class. Call it while `running`."""
        module, _, attributes = self._call.target.partition(":")
        try:
            target = reduce(getattr, attributes.split("."), import_module(module))
        except ModuleNotFoundError as error:
            raise ConfigError(
                f"there is no module {error.name}. Install the bundle's requirements.txt."
            ) from None
        if names := differing(self._call.variables):
            raise ConfigError(
                f"the environment variable {', '.join(names)} had another value in training, so "
                "the results would differ. Set it to that value."
            )
        return target

    def build(self) -> Callable[[Any], Any]:
        """The function of a batch, with its arguments, files and fitted values."""
        call, folder = self._call, self._folder
        files = {name: str(folder / path) for name, path in call.files.items()}
        fitted = {name: decode_value((folder / p).read_bytes()) for name, p in call.uses.items()}
        keywords = {**deepcopy(call.args), **files, **fitted}
        with self.running():
            target = self.load()
            if inspect.isclass(target):
                with seeded(0):  # as on a worker
                    target, keywords = target(**keywords), {}
        if takes_rng(target):
            keywords["rng"] = np.random.default_rng()
        return partial(target, **keywords)


def _spec(name: str, path: Path) -> ModuleSpec | None:
    if not path.is_file():  # a package without __init__.py
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        return spec
    loader = _Loader(name, path) if path.suffix == ".py" else None
    return spec_from_file_location(name, path, loader=loader)


def _show(modules: dict[str, ModuleType]) -> None:
    """Makes these modules importable. `shardline.transforms` is set as an attribute too."""
    sys.modules.update(modules)
    if transforms := sys.modules.get(TRANSFORMS):
        vars(shardline)["transforms"] = transforms
    else:
        vars(shardline).pop("transforms", None)
