"""The chained builder. It only writes a config, which then runs just as a YAML file does."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from shardline.api import functions, saving
from shardline.api.bundling import bundle
from shardline.api.chain import links
from shardline.api.chain.links import Link
from shardline.api.diff import diff
from shardline.api.versions.log import log
from shardline.api.versions.tags import tag
from shardline.config import EXPORT, TRAIN
from shardline.config.document import copy_of
from shardline.engine.config import Config, config_of
from shardline.engine.given import IN_PYTHON, with_targets
from shardline.engine.lookup import find_rows
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.report import Report
from shardline.errors import ConfigError
from shardline.usercode.calls import check_callable, check_estimator

if TYPE_CHECKING:
    from shardline.dataset import Dataset

Code = Callable[..., Any] | str
"""A function or a class, or its `module:name`."""
Columns = str | Sequence[str]

_OF_ANY_STAGE = ("name", "splits", "serve")


@dataclass(frozen=True, eq=False, repr=False)
class Chain:
    """A pipeline. Each method checks its settings and returns a new chain, and reads no rows.

    A method takes the keys that its stage or section has in a config. The other side of a `concat`,
    `join` or `decontaminate` is a chain, or the name of a stage in this chain. Every function that
    takes a config's path takes a chain too.
    """

    _links: tuple[Link, ...]
    _sections: Mapping[str, Any]
    root: Path

    def __post_init__(self) -> None:
        self.checked()

    # Stages

    def map(self, function: Code, **settings: Any) -> Self:
        """Add, change or remove columns, with a function of a batch."""
        return self._calling("map", function, settings)

    def filter(self, function: Code, **settings: Any) -> Self:
        """Keep the rows for which a function of a batch gives True."""
        return self._calling("filter", function, settings)

    def where(self, expression: str, **settings: Any) -> Self:
        """Keep the rows for which a SQL expression is true."""
        return self._then("where", expression, settings)

    def fit(self, estimator: Code, **settings: Any) -> Self:
        """Learn a value from a split. Later stages get it by this stage's name, under `uses`."""
        name = links.free_name(links.name_for(estimator, "fit"), self._taken)
        return self._calling("fit", estimator, {"name": name, **settings})

    def holdout(self, key: Columns | None = None, **settings: Any) -> Self:
        """Move a `fraction` of the keys, or the rows `where` SQL is true, to a new split."""
        return self._nesting("holdout", {"key": key, **settings})

    def dedup(self, key: Columns | None = None, **settings: Any) -> Self:
        """Keep the first of the rows that have the same `key`, or a `near` text."""
        return self._nesting("dedup", {"key": key, **settings})

    def group(
        self, by: Columns, aggregate: Mapping[str, str] | None = None, **settings: Any
    ) -> Self:
        """One row for each value of `by`, with a SQL aggregate for each new column."""
        return self._nesting("group", {"by": by, "aggregate": aggregate, **settings})

    def check(self, rules: Mapping[str, str] | None = None, **settings: Any) -> Self:
        """Stop the run if the rows break a rule."""
        return self._nesting("check", {"rules": rules, **settings})

    def concat(self, *others: "Chain | str | Sequence[Chain | str]", **settings: Any) -> Self:
        """These rows, and then the others'. The column `label` says which input a row is from."""
        listed: list[Any] = [
            each for o in others for each in (o if isinstance(o, list | tuple) else [o])
        ]
        chain = self._then("concat", [self, *map(self._side, listed)], settings)
        links.merged_class_names([o.class_names for o in (self, *listed) if isinstance(o, Chain)])
        return chain

    def join(self, other: "Chain | str", on: Columns, **settings: Any) -> Self:
        """Match each row with the other side's rows that have the same values in `on`."""
        return self._nesting("join", {"with": self._side(other), "on": on, **settings})

    def decontaminate(
        self, column: str, against: "Chain | str | Mapping[str, Any]", **settings: Any
    ) -> Self:
        """Drop the rows that share a run of words with the rows of `against`.

        To name one of its splits, give a dict such as {"from": exam, "split": "test"}.
        """
        given = against if isinstance(against, Mapping) else {"from": against}
        side = {key: self._side(own) if key == "from" else own for key, own in given.items()}
        return self._nesting("decontaminate", {"column": column, "against": side, **settings})

    # Sections. A second `feed`, `train` or `schedule` adds to the first.

    def feed(self, **settings: Any) -> Self:
        """How training gets its batches."""
        return self._with("feed", settings)

    def train(self, model: Code | None = None, **settings: Any) -> Self:
        """Say what `run` trains: a `model` that builds a Keras model, or your own `function`."""
        return self._with("train", {"model": model, **settings} if model else settings)

    def export(self, format: str = "tfrecord", **settings: Any) -> Self:
        """Store the result as TFRecord files too."""
        if format != "tfrecord":
            raise ConfigError(
                f"A pipeline's `export` is tfrecord, and not {format!r}. "
                "For Parquet files, call `shardline.export(pipeline, folder)`."
            )
        return replace(
            self, _sections={**self._sections, "export": [{"format": format, **settings}]}
        )

    def schedule(self, **settings: Any) -> Self:
        """When the pipeline runs, once it is saved and deployed."""
        return self._with("schedule", settings)

    # Results

    def plan(self, overrides: Overrides = None, force: Iterable[str] = ()) -> Report:
        """What `run` would do and why."""
        return functions.plan(self, overrides, force)

    def run(
        self, overrides: Overrides = None, force: Iterable[str] = (), **options: bool
    ) -> Report:
        """Bring every stage up to date, and the model too unless `train=False`."""
        return functions.materialize(self, overrides, force, **{"train": True, **options})

    def dataset(self, split: str | None = None, stage: str | None = None) -> "Dataset":
        """Bring the stages up to date, and open a split: by default `train`, or the only one."""
        pipeline = Pipeline(self)
        split = split or (next(iter(pipeline.ends)) if len(pipeline.ends) == 1 else "train")
        find_rows(pipeline, stage, split)
        for warning in self.run(train=False).warnings:
            logging.getLogger(__name__).warning("%s", warning)
        return functions.open_dataset(self, split, stage)

    def save(self, folder: str | os.PathLike[str] | None = None, *, replace: bool = False) -> Path:
        """Write a config, and a module with the captured code. Returns the config's path.

        By default they go to the project's `configs/`, or outside a project to the working folder.
        What has been built stays cached. A file with other content is overwritten only with
        `replace`.
        """
        return saving.save(self, Path(folder) if folder else None, replace)

    # The public functions, with the chain as their config. They build nothing.
    fitted = functions.fitted
    log = log
    tag = tag
    diff = diff
    bundle = bundle

    @property
    def config(self) -> dict[str, Any]:
        """What a YAML file would hold, with functions in place of their names."""
        head = {key: own for key, own in self._sections.items() if isinstance(own, str)}
        return copy_of(head | links.sections_of(self._links) | dict(self._sections), IN_PYTHON)

    @property
    def class_names(self) -> dict[str, list[str]]:
        """The names of each `ClassLabel` column that was read from a `datasets.Dataset`."""
        return {c: [*names] for link in self._links[::-1] for c, names in link.class_names.items()}

    def checked(self) -> Config:
        """The validated config. It looks at no code, as a function's helpers may come later."""
        return config_of(with_targets(self.config, lambda code: "code:unseen"), IN_PYTHON)

    def __repr__(self) -> str:
        return saving.as_yaml(with_targets(self.config, links.code_name)).rstrip()

    @property
    def _taken(self) -> set[str]:
        return {EXPORT, TRAIN, *links.names_of(self._links).values()}

    def _side(self, other: "Chain | str") -> "Chain | Link":
        named = {name: link for link, name in links.names_of(self._links).items()}
        if isinstance(other, Chain):
            return other
        if isinstance(other, str) and other in named:
            return named[other]
        given = repr(other) if isinstance(other, str) else f"a {type(other).__name__}"
        raise ConfigError(
            f"The other side is {given}. Give what `shardline.read` returns, or the name of an "
            f"earlier stage: {', '.join(named)}."
        )

    def _with(self, section: str, settings: Mapping[str, Any]) -> Self:
        own = copy_of({**self._sections.get(section, {}), **settings}, section)
        return replace(self, _sections={**self._sections, section: own})

    def _calling(self, kind: str, code: Code, settings: Mapping[str, Any]) -> Self:
        if not (callable(code) or isinstance(code, str)):
            raise ConfigError(f"`{kind}` takes a function or a class. Got {type(code).__name__}.")
        chain = self._then(kind, code, settings, links.name_for(code, kind))
        if callable(code):
            stage = chain.checked().stages[-1]
            call = stage.calls("")[0].model_copy(update={kind: links.code_name(code)})
            if kind == "fit":
                check_estimator(code, call)
            else:
                check_callable(code, call, positional=1)
        return chain

    def _nesting(self, kind: str, settings: Mapping[str, Any]) -> Self:
        """Adds a stage whose own settings are nested under the key of its kind."""
        given = {key: own for key, own in settings.items() if own is not None}
        outer = {key: given.pop(key) for key in _OF_ANY_STAGE if key in given}
        return self._then(kind, given, outer)

    def _then(self, kind: str, value: Any, settings: Mapping[str, Any], default: str = "") -> Self:
        sides: list[Chain] = [self]

        def linked(node: Any) -> Any:
            if isinstance(node, Chain):
                sides.append(node)
                return node._links[-1]
            if isinstance(node, dict):
                return {key: linked(item) for key, item in node.items()}
            return [linked(item) for item in node] if isinstance(node, list) else node

        keys = linked(copy_of({kind: value, **settings}, kind))
        if "from" in keys:
            raise ConfigError(
                "A chain takes no `from`. To branch, call the method on the earlier chain."
            )
        name = keys.pop("name", None)
        link = Link(str(name or default or kind), keys, self._links[-1], is_fixed=bool(name))
        whole = (*dict.fromkeys(each for side in sides for each in side._links), link)
        for side in sides:
            if side.root != self.root:
                raise ConfigError(
                    f"One side was read in {self.root} and the other in {side.root}, where "
                    "their paths start. Call `read` for both in one folder."
                )
            links.check_labels_stay(side._links, whole)
        return replace(self, _links=whole)
