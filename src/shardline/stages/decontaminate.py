"""`decontaminate`: drops the rows that share a run of words with other rows, such as a test set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from shardline.cluster.job import Site
from shardline.config.base import Name, Section
from shardline.lineage import Fingerprint
from shardline.stages.base.columns import require_text
from shardline.stages.base.exchanging import digest_of_pass, index_of
from shardline.stages.base.selecting import KEEP, picked, say, with_matches
from shardline.stages.base.shardwise import Pass, not_begun
from shardline.stages.base.stage import Graph, Splits, SplitStage, Step, require_splits
from shardline.stages.base.work import Draft, Work
from shardline.stages.concat import ConcatStage
from shardline.stages.dedup.decisions import NO_MATCH
from shardline.store import Record, Shard
from shardline.tables import read_shard
from shardline.tables.dropped import MATCHED_ROW
from shardline.tables.exchange import Entries, Index
from shardline.tables.words import Ngrams, ngrams_of
from shardline.tables.writer import add_shard


class Against(Section):
    input: Name | None = Field(default=None, alias="from")
    split: str | None = None
    column: str | None = None


class Decontaminate(Section):
    column: str
    against: Against
    ngram: Annotated[int, Field(ge=1, le=1000)] = 13


class DecontaminateStage(SplitStage):
    key = "decontaminate"

    decontaminate: Decontaminate

    def follows(self, default: str) -> Sequence[str]:
        own = self.input or default
        return [own, self.decontaminate.against.input or own]

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        """The split that it compares against is left as it is, or it would lose every row."""
        (rows, others), split = inputs, self.decontaminate.against.split
        if split is None and len(others) > 1:
            raise ValueError(f"say which `split` it is against: {', '.join(others)}")
        require_splits([split] if split else [], others)
        other = others[split or next(iter(others))]
        splits = [split for split in self.chosen(rows) if not _is_made_of(rows[split], other)]
        if not splits:
            raise ValueError("`against` names its own rows. Name another source or split")
        return [Step(self.name, split, self, (rows[split], other)) for split in splits]

    def draft(self, work: Work) -> Draft:
        column, size = self.decontaminate.column, self.decontaminate.ngram
        theirs = self.decontaminate.against.column or column
        rows = require_text(work.rows(), column, "decontaminate.column")
        other = require_text(work.rows(1), theirs, "decontaminate.against.column")
        settings = {"decontaminate.column": column, "against.column": theirs, "ngram": size}
        fingerprint = self.revised(Fingerprint()).with_settings(settings)
        summaries = Pass.over(work, other, fingerprint, [theirs], ["n-grams"]).run(NgramJob(size))
        if (index := index_of(summaries)) is None:
            return not_begun(work, rows, fingerprint)
        done = Pass.over(work, rows, fingerprint, [column], [digest_of_pass(summaries)])
        done.run(ProbeJob(index, size))
        draft = picked(done, f"shares a run of words with {work.step.inputs[1]}")
        matches = (shard for _, record in done.known() for shard in record.matches)
        return with_matches(draft, matches, other.shards)


def _is_made_of(step: Step, other: Step) -> bool:
    """Whether all of a step's rows come from `other`, in the same split."""
    while step != other and step.split == other.split and step.inputs:
        if isinstance(step.stage, ConcatStage) and len(step.inputs) > 1:
            return False
        step = step.inputs[0]
    return step == other


@dataclass(frozen=True)
class NgramJob:
    """Lists a shard's n-grams, each with the first row that has it."""

    size: int

    def __call__(self, shard: Shard, site: Site) -> Record:
        chunks = list(ngrams_of(read_shard(site.store, shard).column(0), self.size))
        hashes, firsts = np.unique(np.concatenate([c.hashes for c in chunks]), return_index=True)
        rows = np.concatenate(list(map(_rows_of, chunks)))[firsts]
        return Entries(hashes, rows).record(site.store)


@dataclass(frozen=True)
class ProbeJob:
    index: Index
    size: int

    def __call__(self, shard: Shard, site: Site) -> Record:
        store, matches = site.store, np.full(shard.rows, NO_MATCH)
        for chunk in ngrams_of(read_shard(store, shard).column(0), self.size):
            rows = _rows_of(chunk)
            for entries, found, firsts, _ in self.index.find(store, chunk.hashes):
                np.minimum.at(matches, rows[found], entries.row[firsts])
        keep = matches == NO_MATCH
        record = Record(facts={KEEP: int(keep.sum())})
        if keep.all():
            return record
        matched = add_shard(store, pa.table({MATCHED_ROW: matches[~keep]}))
        return replace(record, shards=(say(store, keep),), matches=(matched,))


def _rows_of(chunk: Ngrams) -> np.ndarray:
    """The row of each n-gram."""
    counts = np.diff(chunk.bounds)
    return np.repeat(np.arange(chunk.start, chunk.start + len(counts), dtype=np.int32), counts)
