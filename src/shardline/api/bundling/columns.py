"""Which columns a bundle takes and gives, as a trial of its own files shows."""

from pathlib import Path

import pyarrow as pa

from shardline.api.bundling.likeness import Observed, as_lists
from shardline.api.bundling.sample import Sample
from shardline.api.bundling.steadiness import check_steady
from shardline.api.bundling.trial import Trial, sound_rows
from shardline.api.serving.batches import Batcher
from shardline.api.serving.description import Description
from shardline.api.serving.maps import ServedMap, Values, run, typed, types_of, values_of
from shardline.formats.arrow import write_arrow
from shardline.formats.schema import schema_to_text

STAND_INS = "stand-ins.arrow"


def settle_columns(
    description: Description, folder: Path, sample: Sample, label: str, features: list[str] | None
) -> tuple[pa.Table, pa.Table]:
    """Fills in `description.columns`. `features` are the model's inputs, if they are known.

    Returns the sample's rows that no stage failed on, and what the last stage made of them.
    """
    maps = [ServedMap(folder, stage) for stage in description.maps]
    batcher, made = Batcher(folder, description.batching), types_of(description.columns.made)

    def observe(values: Values) -> Observed:
        table = typed(values, made)
        rows, batch = as_lists(values_of(table)), batcher.one(table) if features else {}
        return {name: [rows.get(name), batch.get(name)] for name in {*rows, *batch}}

    rows = sound_rows(lambda values: observe(run(maps, values)), sample.rows)
    check_steady(maps, [ServedMap(folder, stage) for stage in description.maps], rows)
    found = Trial(maps, Sample(rows, sample.among), observe, label, features).findings()
    columns = description.columns
    columns.given = schema_to_text(rows.schema)
    columns.required = tuple(found.required)
    columns.withheld = tuple(sorted({label, *found.spoilt}.difference(features or ())))
    if found.stand_ins:
        write_arrow(pa.table(found.stand_ins), folder / STAND_INS)
        columns.stand_ins = STAND_INS
    return rows, typed(run(maps, values_of(rows)), made)
