"""The rows that went into and out of each stage on the way to a version, from manifests alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shardline.engine.versions.version import ancestry
from shardline.formats.display.samples import in_brief
from shardline.store import FEATURES, REASON, Manifest

HEAD = ("stage", "from", "rows in", "rows out", "dropped", "set aside", "why")


@dataclass(frozen=True)
class Inflow:
    stage: str
    split: str
    rows: int


@dataclass(frozen=True)
class Passage:
    """One stage on one split. `reason` says why it dropped rows, or where else they went.

    A source has no `inputs`. For a join or a decontamination, the second input is the other side.
    """

    stage: str
    split: str
    inputs: list[Inflow]
    rows: int
    rows_dropped: int
    rows_set_aside: int
    reason: str | None


def funnel_of(last: Manifest, known: Mapping[str, Manifest]) -> list[Passage]:
    """Each stage comes after its inputs. Fits and exports change no rows, so they are left out."""
    with_rows = {id_: manifest for id_, manifest in known.items() if manifest.gives_rows}
    return [
        _passage(manifest, [with_rows[id_] for id_ in manifest.parents if id_ in with_rows])
        for manifest in ancestry(last, with_rows.get).values()
        if manifest.gives_rows and FEATURES not in manifest.files
    ]


def funnel_lines(funnel: Sequence[Passage], split: str) -> Iterator[list[str]]:
    """The cells under `HEAD`, with a line for each input. Splits other than `split` are named."""

    def title(each: Passage | Inflow) -> str:
        return each.stage if each.split == split else f"{each.stage} ({each.split})"

    for own in funnel:
        first, *others = [[title(each), f"{each.rows:,}"] for each in own.inputs] or [["", ""]]
        lost = (f"{rows:,}" if rows else "" for rows in (own.rows_dropped, own.rows_set_aside))
        yield [title(own), *first, f"{own.rows:,}", *lost, in_brief(own.reason or "")]
        yield from (["", *other, "", "", "", ""] for other in others)


def _passage(manifest: Manifest, inputs: Sequence[Manifest]) -> Passage:
    reason = manifest.facts.get(REASON) if manifest.dropped else None
    if "held out" in manifest.fingerprint["settings"]:
        reason = "the other rows are in another split"
    return Passage(
        manifest.stage,
        manifest.split,
        [Inflow(each.stage, each.split, each.rows) for each in inputs],
        manifest.rows,
        manifest.rows_dropped,
        manifest.rows_set_aside,
        reason and " ".join(reason.split()),
    )
