"""The project's code on a worker: checked against the driver's, built once, and watched."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numpy as np

from shardline.cluster.failures.watch import watched
from shardline.cluster.job import Site
from shardline.errors import ShardlineError, StageError
from shardline.lineage import Fingerprint, ProjectCode, watch_reads, working_in
from shardline.lineage.surroundings.variables import EVERYTHING, differing
from shardline.sources import DeclaredFile, resolve_declared
from shardline.store import Blob
from shardline.tables import read_value
from shardline.usercode.own_generators import OwnGenerator, noticing_draws, own_generators
from shardline.usercode.randomness import globals_kept, number_of, seed_globals, seeded, takes_rng
from shardline.warning import warn

T = TypeVar("T")
_LIBRARY = str(Path(__file__).parents[1])
_TRANSFORMS = str(Path(__file__).resolve().parents[1] / "transforms")


@dataclass(frozen=True)
class Built:
    """What a stage calls: a function with its keywords, or an instance that was built from them."""

    target: Any
    keywords: dict[str, Any]
    generators: list[OwnGenerator]
    takes_rng: bool

    def seed(self, *seed: Any) -> dict[str, np.random.Generator]:
        """Seed every generator for one call. Returns the keyword `rng` if the target takes it."""
        for generator in self.generators:
            generator.reseed(*seed)
        seed_globals(number := number_of(*seed))
        return {"rng": np.random.default_rng(number)} if self.takes_rng else {}

    @contextmanager
    def seeded(self, *seed: Any) -> Iterator[None]:
        """Seed for a call within another call, and restore the global generators afterwards."""
        with globals_kept():
            self.seed(*seed)
            yield

    def noticing_draws(self, rng: Mapping[str, np.random.Generator]) -> Callable[[], bool]:
        return noticing_draws([*rng.values(), *(own.generator for own in self.generators)])


@dataclass(frozen=True)
class UserCode:
    """A function or class of the project, with all that it is called with.

    `fingerprint` covers the code alone. It is falsy for a stage that is pinned or never cached, and
    then a worker neither compares the code nor watches the files that it reads. Each `UserCode`
    imports the project for itself, so what one stage leaves in a module never reaches another.
    """

    target: str
    args: Mapping[str, Any]
    files: Mapping[str, DeclaredFile]
    uses: Mapping[str, Blob]
    fingerprint: Fingerprint | None

    def load(self, site: Site) -> tuple[Any, dict[str, Any]]:
        """The target and its keyword arguments. Refuses code that is not the driver's."""
        project = self._state(site).project
        if self.fingerprint:
            mine = project.fingerprint(self.target, self.args)
            if differences := mine.changes_since(self.fingerprint):
                raise StageError(
                    f"a worker has other code than the driver: {'; '.join(differences)}. If you "
                    "edited it during the run, run again. Otherwise give all nodes the same "
                    "code, libraries and environment."
                )
        fitted = {name: read_value(site.store, blob) for name, blob in self.uses.items()}
        paths = {name: str(site.declared(file).path) for name, file in self.files.items()}
        target = project.load(self.target)  # which may set variables, as load_dotenv() does
        if self.fingerprint is not None and (names := differing(self.fingerprint.env)):
            raise StageError(
                f"a worker has another value of {', '.join(names)} than the driver. Give all nodes "
                "the same value, or pass it under `args`."
            )
        return target, {**deepcopy(dict(self.args)), **paths, **fitted}

    def build(self, site: Site) -> Built:
        """Load the target, and make an instance if it is a class. Done once per worker and run."""
        state = self._state(site)
        if state.built is None:
            with state.project.in_front():
                target, keywords = self.load(site)
            if inspect.isclass(target):
                with self._guarded(site), seeded(0), blame(f"building {self.target}"):
                    target, keywords = target(**keywords), {}
            generators = own_generators(target, state.project.imported)
            state.built = Built(target, keywords, generators, takes_rng(target))
        return state.built

    @contextmanager
    def running(self, site: Site, also: Iterable[str] = ()) -> Iterator[None]:
        """Run the block in the project's root, and refuse reads of undeclared files.

        The files in `also` may be read too. Store nothing before the block ends: only then is it
        known that no declared file changed.
        """
        with self._guarded(site, also), globals_kept():
            yield
        self.warn_of_variables(site)

    def warn_of_variables(self, site: Site) -> None:
        """Warn of environment variables that the code read, but whose change would not rerun it."""
        if self.fingerprint is None:  # never cached
            return
        declared = self.fingerprint.env
        names = self._state(site).project.variables_left_out(self.target).difference(declared)
        if EVERYTHING in names and not declared:
            warn(
                f"{self.target} goes through all environment variables, and a change to one would "
                "not rerun it. List those that bear on the result under `env:`."
            )
        elif listed := ", ".join(sorted(names - {EVERYTHING})):
            warn(
                f"{self.target} reads {listed} from the environment, and a change there would not "
                f"rerun it. Add `env: [{', '.join(sorted({*names, *declared} - {EVERYTHING}))}]`."
            )

    @contextmanager
    def _guarded(self, site: Site, also: Iterable[str] = ()) -> Iterator[None]:
        state = self._state(site)
        watch: Any = nullcontext()
        if self.fingerprint:
            declared = [site.declared(file).path for file in self.files.values()]
            named = (*map(Path, self.fingerprint.files), *(site.root / path for path in also))
            allowed = [*declared, *named, site.store.files.local("")]
            watch = watch_reads(site.root, allowed, state.made)
        with working_in(site.root), state.project.in_front(), watch:
            yield
        for name, file in self.files.items():
            if resolve_declared(site.root, str(site.declared(file).path)).digest != file.digest:
                raise StageError(f"the declared file {name} changed during the run. Run again.")

    def _state(self, site: Site) -> "_State":
        states = _states(site)
        if self._key not in states:
            states.setdefault(self._key, _State(ProjectCode(site.root)))
        return states[self._key]

    @cached_property
    def _key(self) -> str:
        return repr(self)


@contextmanager
def blame(doing: str | Callable[[], str], rows: range | None = None) -> Iterator[None]:
    """Turn an error inside into a StageError with the user's own frames, and none of ours.

    A crash or a hang inside is named by `doing` too. `rows` are given if they may be set aside.
    """
    said = doing if callable(doing) else lambda: doing
    try:
        with watched(said(), rows):
            yield
    except (Exception, SystemExit) as error:
        raise_blamed(said(), error)


def raise_blamed(doing: str, error: BaseException) -> NoReturn:
    if isinstance(error, ShardlineError):
        raise type(error)(f"{doing}: {error}") from error.__cause__
    raise StageError(f"{doing}:\n{_user_traceback(error)}") from error


def retrying(attempt: Callable[[], T], retries: int) -> T:
    for _ in range(retries):
        with suppress(StageError):
            return attempt()
    return attempt()


def _user_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if frame.filename.startswith(_TRANSFORMS)
        or not (frame.filename.startswith(_LIBRARY) or "/tensorflow/python/" in frame.filename)
    ]
    return "".join(report.format()).rstrip()


@dataclass
class _State:
    """What a worker keeps of one `UserCode` from job to job. `made` holds the files it created."""

    project: ProjectCode
    built: Built | None = None
    made: set[Path] = field(default_factory=set)


@lru_cache(maxsize=1)
def _states(site: Site) -> dict[str, _State]:
    """A process outlives a run, and the next run must see the code as it is by then."""
    return {}
