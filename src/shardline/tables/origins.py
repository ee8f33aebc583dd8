"""From a row back to the source file that it came from, one stage at a time."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from shardline.formats.schema import schema_from_text
from shardline.store import SERIES, Manifest, Selection, SeriesOrigin, Shard, Store
from shardline.tables.reading import row_numbers


@dataclass(frozen=True)
class RowSource:
    """`row` counts from 1 and without a header, as errors do. `unknown` says why either is None.

    For a generator or a Hugging Face dataset, `file` is its name.
    """

    file: str | None
    row: int | None
    unknown: str | None = None

    def __str__(self) -> str:
        if self.unknown is None:
            return f"row {self.row:,} of {self.file}"
        return f"{f'some row of {self.file}' if self.file else 'no one file'}: {self.unknown}"


def source_of(
    store: Store, manifest: Manifest, row: int, find: Callable[[str], Manifest]
) -> RowSource:
    """`find` gives a manifest by its id. Only selections are read."""
    place: int | None = row
    origin, unknown = _holding(manifest.shards, row)[0].origin, None
    while manifest.parents:
        inputs = [parent for parent in map(find, manifest.parents) if parent.schema is not None]
        stage = manifest.stage
        if not (having := [i for i in inputs if any(s.origin == origin for s in i.shards)]):
            return RowSource(None, None, f"stage {stage} makes each row from many")
        if place is None:
            manifest = having[0]
            continue
        manifest, place = _step_back(store, manifest, place, inputs)
        if place is None:
            unknown = f"stage {stage} changed the number of rows, and kept no trace of each"
    series = manifest.facts.get(SERIES, {})
    if place is None and origin in series:
        return RowSource(None, None, f"{unknown} among {origin}")
    if place is None:
        return RowSource(None if _has_a_file_per_row(manifest) else origin, None, unknown)
    if _has_a_file_per_row(manifest):
        return RowSource(list(manifest.fingerprint["files"])[place], 1)
    shard, own = _holding(manifest.shards, place)
    number = (shard.first_row or 0) + own + 1
    if origin in series:
        return RowSource(*SeriesOrigin.of(series[origin]).locate(number))
    return RowSource(origin, number)


def _step_back(
    store: Store, manifest: Manifest, row: int, inputs: Sequence[Manifest]
) -> tuple[Manifest, int | None]:
    """The input that a row came from, and its number there."""
    if len(inputs) > 1 and _outline(manifest) == [s for each in inputs for s in _outline(each)]:
        starts = [0, *accumulate(each.rows for each in inputs)]
        side = bisect_right(starts, row) - 1
        return inputs[side], row - starts[side]
    given = inputs[0]
    shard, own = _holding(manifest.shards, row)
    before, after = (_starts(each, shard.origin) for each in (given, manifest))
    traces = {start: _traces(shard, old) for start, old in before.items()}
    most = max(map(len, traces.values()), default=0)
    best = [start for start, found in traces.items() if len(found) == most > 0]
    if len(best) == 1 and len(ways := set(traces[best[0]])) == 1:
        picks = row_numbers(store, ways.pop())
        return given, best[0] + (own if picks is None else int(picks[own]))
    ends, own_ends = (list(accumulate(s.rows for s in each.values())) for each in (before, after))
    is_one_for_one = ends[-1:] == own_ends[-1:] and set(ends) <= set(own_ends)
    if not is_one_for_one or any(any(traces[start]) for start in best):
        return given, None
    among = own + sum(s.rows for start, s in after.items() if start < row - own)
    index = bisect_right(ends, among)
    return given, list(before)[index] + among - [0, *ends][index]


def _traces(new: Shard, old: Shard) -> list[tuple[Selection, ...]]:
    """For each part that `new` may have taken from `old`, the selections that it added."""
    added = (
        part.selections[len(was.selections) :]
        for part in new.parts
        for was in old.parts
        if part.blob == was.blob and part.selections[: len(was.selections)] == was.selections
    )
    return [selections for selections in added if selections or new.rows == old.rows]


def _holding(shards: Sequence[Shard], row: int) -> tuple[Shard, int]:
    starts = [0, *accumulate(shard.rows for shard in shards)]
    index = bisect_right(starts, row) - 1
    return shards[index], row - starts[index]


def _starts(manifest: Manifest, origin: str) -> dict[int, Shard]:
    """The shards from one file, by the number of their first row."""
    starts = accumulate((shard.rows for shard in manifest.shards), initial=0)
    pairs = zip(starts, manifest.shards, strict=False)
    return {start: shard for start, shard in pairs if shard.origin == origin and shard.rows}


def _outline(manifest: Manifest) -> list[tuple[str, int]]:
    return [(shard.origin, shard.rows) for shard in manifest.shards]


def _has_a_file_per_row(source: Manifest) -> bool:
    """Such a source reads a file for each row, and names its shards after their folder."""
    if SERIES in source.facts:
        return False
    files = source.fingerprint["files"]
    described = list(files)[source.rows :]  # its files of metadata come last
    columns = schema_from_text(source.schema or "").names
    is_counted = len(files) >= source.rows and all(
        name.rpartition("/")[2].startswith("metadata.") for name in described
    )
    has_columns = {"image", "audio", "bytes", "path"}.intersection(columns)
    return bool(has_columns or described) and is_counted and source.shards[0].origin not in files
