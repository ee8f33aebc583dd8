"""`map`: a function that adds, changes or removes columns, and perhaps rows."""

from dataclasses import replace

import pyarrow as pa

from shardline.config.base import Names, Target
from shardline.stages.base.columns import require_columns
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.work import Draft, Rows, Work
from shardline.stages.calling.function import FunctionStage
from shardline.stages.calling.job import check_lined_up
from shardline.stages.per_row.typed import Typed, type_batch, type_rows
from shardline.usercode.results import Function, Mapped, map_batch, map_rows


class MapStage(FunctionStage):
    key = "map"

    map: Target
    remove_columns: Names = ()

    def apply(self, function: Function, table: pa.Table) -> Mapped:
        mapper = map_batch if self.batched else map_rows
        return mapper(function, table, self.batch_format, self.remove_columns)

    def apply_per_row(self, function: Function, table: pa.Table) -> Typed:
        mapper = type_batch if self.batched else type_rows
        return mapper(function, table, self.batch_format, self.remove_columns)

    def run_pass(self, work: Work) -> Pass:
        rows, remove = work.rows(), self.remove_columns
        require_columns(rows, remove, "remove_columns")
        if self.reads is None:
            return self.call_on(work, rows)
        # The function's work does not depend on which of the other columns are removed.
        own = self.model_copy(
            update={"remove_columns": tuple(n for n in remove if n in self.reads)}
        )
        return own.call_on(work, rows, self._unread(rows))

    def gather(self, done: Pass) -> Draft:
        if self.reads is None:
            return done.reshaped()
        unread = self._unread(done.rows)
        for _, record in done.known():
            check_lined_up(record, unread)
        return replace(done.reshaped(self.remove_columns), fingerprint=self.bind(done.work)[1])

    def _unread(self, rows: Rows) -> list[str]:
        """With `reads`: the columns that go on beside the function's."""
        known = (*(self.reads or ()), *self.remove_columns)
        return [name for name in rows.schema.names if name not in known]
