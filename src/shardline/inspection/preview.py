"""Runs the real jobs on a source's first rows, in this thread and in a temporary store."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shardline.cluster.connection import INLINE, open_cluster
from shardline.cluster.fanout import Executor
from shardline.cluster.job import Site
from shardline.config import TRAIN
from shardline.engine.given import ConfigLike
from shardline.engine.lookup import find_step, first_stale_or
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.resolver import Outcome, Resolver
from shardline.errors import ConfigError, ShardlineError, StageError
from shardline.inspection.card import brief_card_of
from shardline.stages.base.stage import Step
from shardline.stages.base.work import Draft, Work
from shardline.store import VALUE, Output, Shard, Store
from shardline.tables import ShardWriter, read_first

ROWS = 5
MAX_ROWS = 10_000


@dataclass(frozen=True)
class Previewed:
    """One stage's result. `rows` counts all that it gave, and `samples` has the first ones.

    A fit has a `value`, and `fitted_on` says which rows it was fitted on.
    """

    name: str
    split: str
    rows: int
    schema: dict[str, str]
    samples: list[dict[str, Any]]
    set_aside: list[dict[str, Any]]
    value: Any
    fitted_on: str | None
    dropped: list[dict[str, Any]]
    warnings: list[str]


def preview(
    config: ConfigLike,
    overrides: Overrides = None,
    stage: str | None = None,
    split: str | None = None,
    rows: int = ROWS,
) -> Iterator[Previewed]:
    """Each step on the way to `stage`, as soon as it has run. The real store is only read."""
    if not 1 <= rows <= MAX_ROWS:
        raise ConfigError(f"--rows is {rows}. Give 1 to {MAX_ROWS:,}.")
    real = Resolver(Pipeline(config, overrides), renew=False)
    goal = find_step(real.pipeline, stage, split)
    if goal.name == TRAIN:
        raise ConfigError("A preview does not train. Name an earlier stage.")
    with (
        tempfile.TemporaryDirectory(prefix="shardline-") as folder,
        open_cluster(INLINE, Path(folder)) as here,
    ):
        start = Pipeline(config, {**(overrides or {}), "store": folder})
        start.first_files = rows
        site = Site(uuid.uuid4().hex, start.root, start.store.uri, source_rows=rows)
        yield from _Trial(start, Executor(here, site), real, rows).reach(goal)


class _Trial(Resolver):
    """Takes a source's rows and a fit's value from the `real` store where they are up to date."""

    def __init__(self, start: Pipeline, executor: Executor, real: Resolver, rows: int) -> None:
        super().__init__(start, executor)
        self._real = real
        self._count = rows

    def reach(self, step: Step) -> Iterator[Previewed]:
        if step in self.outcomes:
            return
        store, is_fit = self.pipeline.store, not step.gives_rows
        if is_fit and (built := self._built(step)):
            value = self._real.pipeline.store.checked(built.draft.output.files[VALUE])
            store.add_bytes([value.read_bytes()], ".json")
            self.outcomes[step], fitted_on = built, "the whole split"
        else:
            for parent in step.parents:
                yield from self.reach(parent)
            self._run(step)
            fitted_on = "the preview's rows"
        manifest = self.outcomes[step].manifest
        assert manifest is not None
        card, warnings = brief_card_of(store, manifest, self._count), self.outcomes[step].warnings
        if len(step.inputs) > 1:
            warnings += (f"it sees only the first {self._count} rows of each source.",)
        yield Previewed(
            name=card.stage,
            split=card.split,
            rows=card.rows,
            schema=card.schema,
            samples=card.samples,
            set_aside=card.samples_set_aside,
            value=card.value,
            fitted_on=fitted_on if is_fit else None,
            dropped=card.samples_dropped,
            warnings=list(warnings),
        )

    def _run(self, step: Step) -> None:
        try:
            self.resolve(step)
        except StageError as error:
            if rough := [fit.name for fit in step.uses if not self._built(fit)]:
                raise StageError(
                    f"{error}\nIt uses {', '.join(rough)}, fitted on the preview's rows alone. If "
                    "that is the cause, raise --rows, or run `shardline preprocess` first."
                ) from error.__cause__
            raise

    def _draft(self, work: Work) -> Draft:
        if work.step.parents:
            work.step.stage.check_code(self.pipeline, work.step.split)
            return super()._draft(work)
        built = self._built(work.step)
        draft = built.draft if built else super()._draft(work)
        holder = self._real.pipeline.store if built else work.store
        shards = tuple(_head(draft.output, holder, work.store, self._count))
        return replace(draft, output=Output(schema=draft.output.schema, shards=shards))

    def _built(self, step: Step) -> Outcome | None:
        """The step's real outcome, if it is up to date. This hashes the source, so call it late."""
        real = self._real.pipeline
        if real.store.versions(real.name, step.name, step.split):
            with suppress(ShardlineError):  # if it matters to the preview, that will raise it
                outcome = first_stale_or(step, self._real)
                return outcome if outcome.status == "cached" else None
        return None


def _head(output: Output, holder: Store, target: Store, rows: int) -> Iterator[Shard]:
    """The first `rows` rows as shards in `target`, which still name their source files."""
    for shard, table in zip(output.shards, read_first(holder, output.shards, rows), strict=False):
        writer = ShardWriter(target)
        writer.write(table)
        for cut in writer.finish().shards:
            yield replace(cut, origin=shard.origin, first_row=shard.first_row)
