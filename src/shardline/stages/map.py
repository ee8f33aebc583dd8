"""`map`: a function that adds, changes or removes columns, and perhaps rows."""

from dataclasses import replace

import pyarrow as pa

from shardline.config.base import Names, Target
from shardline.stages.base.columns import require_columns
from shardline.stages.base.work import Draft, Work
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

    def draft(self, work: Work) -> Draft:
        rows, remove = work.rows(), self.remove_columns
        require_columns(rows, remove, "remove_columns")
        if self.reads is None:
            return self.call_on(work, rows).reshaped()
        # The function's work does not depend on which of the other columns are removed.
        own = self.model_copy(
            update={"remove_columns": tuple(n for n in remove if n in self.reads)}
        )
        unread = [name for name in rows.schema.names if name not in (*self.reads, *remove)]
        done = own.call_on(work, rows, unread)
        for _, record in done.known():
            check_lined_up(record, unread)
        draft = done.reshaped(remove)
        return replace(draft, fingerprint=self.bind(work)[1])
