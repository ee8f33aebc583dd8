"""`holdout`: moves some rows of one split to a new one. Both are selections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from shardline.cluster.job import Site, name_rows
from shardline.config.base import Name, Section, SomeNames
from shardline.digests import DIGEST_LENGTH, digest_of
from shardline.lineage import Fingerprint
from shardline.stages.base.columns import require_columns
from shardline.stages.base.selecting import picked
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.stage import Graph, Splits, Stage, Step, require_splits
from shardline.stages.base.work import Draft, Work
from shardline.stages.where import Sql, judged
from shardline.store import Record, Shard
from shardline.tables import Given, ShardWriter
from shardline.tables.reading import take
from shardline.usercode.code import blame


class Holdout(Section):
    """Moves rows from the split `of` to `into`: a `fraction` of the keys, or those SQL picks."""

    key: SomeNames = ()
    fraction: Annotated[float, Field(gt=0, lt=1)] = 0
    where: Sql | None = None
    of: str = "train"
    into: Name = "validation"
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if self.where and (self.key or self.fraction or self.seed):
            raise ValueError("`where` picks the rows itself. Remove `key`, `fraction` and `seed`")
        if not (self.where or (self.key and self.fraction)):
            raise ValueError("`key` and `fraction` are required, or else `where`")
        return self


class HoldoutStage(Stage):
    key = "holdout"

    holdout: Holdout

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        [rows], of, into = inputs, self.holdout.of, self.holdout.into
        require_splits([of], rows)
        if into in rows:
            raise ValueError(f"the split {into!r} exists. Give another as `into`")
        way = [rows[of], *rows[of].upstream]
        warnings = tuple(
            f"the fit {fit.name} comes before this holdout, so it has seen the rows of {into}. "
            "Move it below the holdout, unless that is what you want."
            for fit in graph.steps
            if not fit.gives_rows and fit.inputs[0] in way
        )
        return [Step(self.name, split, self, (rows[of],), (), warnings) for split in (of, into)]

    def draft(self, work: Work) -> Draft:
        holdout = self.holdout
        held_out = work.step.split == holdout.into
        if holdout.where:
            draft = picked(judged(work, holdout.where), None, kept=held_out)
            fingerprint = draft.fingerprint.with_settings({"held out": held_out})
            return replace(draft, fingerprint=fingerprint)
        before = [s.stage.holdout for s in work.step.upstream if isinstance(s.stage, HoldoutStage)]
        earlier = sum((other.key, other.seed) == (holdout.key, holdout.seed) for other in before)
        settings = holdout.model_dump(exclude={"of", "into", "where"}) | {"held out": held_out}
        if earlier:
            settings["earlier holdouts by this key"] = earlier
        fingerprint = self.revised(Fingerprint()).with_settings(settings)
        rows = require_columns(work.rows(), holdout.key, "holdout.key")
        job = HoldoutJob(holdout, held_out, earlier)
        return Pass.over(work, rows, fingerprint).run(job).reshaped(known=rows.schema)


@dataclass(frozen=True)
class HoldoutJob:
    """Keeps the rows that are held out, or the others.

    `earlier` counts the earlier holdouts with the same key and seed. They have already divided the
    rows by that hash, so this one needs another hash.
    """

    holdout: Holdout
    held_out: bool
    earlier: int

    def __call__(self, shard: Shard, site: Site) -> Record:
        given = Given.read(site.store, shard)
        keys = zip(*(given.table[name].to_pylist() for name in self.holdout.key), strict=True)
        writer = ShardWriter(site.store, given=given)
        with blame(f"on {name_rows(shard)}"):
            rows = np.flatnonzero([self._holds_out(key) == self.held_out for key in keys])
            writer.write(take(given.table, rows), rows)
        return writer.finish()

    def _holds_out(self, key: tuple[object, ...]) -> bool:
        # As text, so that no row moves when a new file widens the key from 7 to 7.0 or "7".
        texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in key]
        salt = [self.earlier] if self.earlier else []
        point = int(digest_of(self.holdout.seed, texts, *salt), 16) / 16**DIGEST_LENGTH
        return point < self.holdout.fraction
