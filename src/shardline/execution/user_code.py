"""The project's code on a worker: checked against the driver's, built once, and watched."""

import inspect
import random
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shardline.digests import digest_of
from shardline.errors import ShardlineError, StageError
from shardline.execution.job import Site
from shardline.formats.values import decode_value
from shardline.lineage import Fingerprint, ProjectCode, watch_reads
from shardline.sources import DeclaredFile, resolve_declared
from shardline.store import Blob

T = TypeVar("T")
_LIBRARY = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class UserCode:
    """A function or class of the project, with all that it is called with.

    `fingerprint` is of the code alone. A stage that is pinned or never cached has none, and then
    a worker neither compares its code nor watches what it reads.
    """

    target: str
    args: Mapping[str, Any]
    files: Mapping[str, DeclaredFile]
    uses: Mapping[str, Blob]
    fingerprint: Fingerprint | None

    def load(self, site: Site) -> tuple[Any, dict[str, Any]]:
        """The target and its keyword arguments. Refuses code that is not the driver's."""
        project = _worker(site).project
        if self.fingerprint:
            mine = project.fingerprint(self.target, self.args)
            if differences := mine.changes_since(self.fingerprint):
                raise StageError(
                    f"a worker has other code than the driver: {'; '.join(differences)}. If you "
                    "edited it during the run, run again. Otherwise give all nodes the same "
                    "code, libraries and environment."
                )
        fitted = {
            name: decode_value(site.store.local(blob).read_bytes())
            for name, blob in self.uses.items()
        }
        paths = {name: str(file.path) for name, file in self.files.items()}
        return project.load(self.target), {**deepcopy(dict(self.args)), **paths, **fitted}

    def build(self, site: Site) -> tuple[Any, dict[str, Any]]:
        """A function and its keywords, or a class's instance and none: once per worker and run."""
        built = _worker(site).built
        key = repr(self)
        if key not in built:
            target, keywords = self.load(site)
            if inspect.isclass(target):
                with self.running(site), seeded(0), blame(f"building {self.target}"):
                    target, keywords = target(**keywords), {}
            built[key] = target, keywords
        return built[key]

    @contextmanager
    def running(self, site: Site) -> Iterator[None]:
        """Inside, paths start at the project's root, and an undeclared file cannot be read.

        Keep nothing before the block ends: only then is it known that no declared file changed.
        """
        watch: Any = nullcontext()
        if self.fingerprint:
            declared = [file.path for file in self.files.values()]
            named = map(Path, self.fingerprint.files)
            watch = watch_reads(site.root, [*declared, *named, site.store.files.local("")])
        with chdir(site.root), watch:
            yield
        for name, file in self.files.items():
            if resolve_declared(site.root, str(file.path)).digest != file.digest:
                raise StageError(f"the declared file {name} changed during the run. Run again.")


def with_rng(function: Callable[..., Any], *seed: Any) -> dict[str, np.random.Generator]:
    """The keyword `rng` for a function that takes it, seeded by the JSON values in `seed`."""
    try:
        wanted = "rng" in inspect.signature(function).parameters
    except ValueError:  # compiled functions may not say
        wanted = False
    return {"rng": np.random.default_rng(int(digest_of(*seed), 16))} if wanted else {}


@contextmanager
def seeded(*seed: Any) -> Iterator[None]:
    """Seed Python's and NumPy's global generators inside, and put them back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    number = int(digest_of(*seed), 16)
    random.seed(number)
    np.random.seed(number % 2**32)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def blame(doing: str) -> Iterator[None]:
    """Turn an error inside into a StageError with the user's own frames, and none of ours."""
    try:
        yield
    except ShardlineError as error:
        raise type(error)(f"{doing}: {error}") from error.__cause__
    except (Exception, SystemExit) as error:
        raise StageError(f"{doing}:\n{user_traceback(error)}") from error


def retrying(attempt: Callable[[], T], retries: int) -> T:
    for _ in range(retries):
        with suppress(StageError):
            return attempt()
    return attempt()


def user_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_LIBRARY)]
    return "".join(report.format()).rstrip()


class _Worker:
    def __init__(self, root: Path) -> None:
        self.project = ProjectCode(root)
        self.built: dict[str, tuple[Any, dict[str, Any]]] = {}


@lru_cache(maxsize=1)
def _worker(site: Site) -> _Worker:
    """A process outlives a run, and the next run must see the code as it is by then."""
    return _Worker(site.root)
