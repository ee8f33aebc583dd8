"""`filter`: a function that says which rows to keep."""

from typing import Any

import numpy as np
import pyarrow as pa

from shardline.config.base import Target
from shardline.errors import DataError, StageError
from shardline.stages.base.selecting import KEEP, Counted, picked
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.work import Draft, Work
from shardline.stages.calling.function import FunctionStage
from shardline.usercode.batches import Batch, as_batch
from shardline.usercode.results import Function, Mapped
from shardline.usercode.returned import to_arrow


class FilterStage(FunctionStage):
    key = "filter"

    filter: Target

    def apply(self, function: Function, table: pa.Table) -> Mapped:
        if self.batched:
            answers = function(as_batch(table, self.batch_format))
        else:
            batch = Batch.of(table, self.batch_format)
            answers = [function(batch.row(index)) for index in range(len(table))]
        return Mapped(pa.table({KEEP: _verdict(answers, len(table))}), np.arange(len(table)))

    def run_pass(self, work: Work) -> Pass:
        return self.call_on(work, work.rows(), wrap=Counted)

    def gather(self, done: Pass) -> Draft:
        return picked(done, self.filter)


def _verdict(answers: Any, rows: int) -> pa.Array:
    """A null drops its row, as in SQL. Python's None is refused: it is likely a missing return."""
    advice = "Return True or False for each row, or set `batched: false` to get one row at a time."
    try:
        verdict = to_arrow(KEEP, answers, None)
    except DataError:
        raise StageError(f"the filter returned {type(answers).__name__}. {advice}") from None
    if isinstance(answers, list | tuple) and verdict.null_count:
        raise StageError(f"the filter returned None for a row. {advice}")
    if not pa.types.is_boolean(verdict.type):
        raise StageError(f"the filter returned values of type {verdict.type}. {advice}")
    if len(verdict) != rows:
        raise StageError(f"the filter returned {len(verdict)} values for {rows} rows. {advice}")
    return verdict.fill_null(False) if verdict.null_count else verdict
