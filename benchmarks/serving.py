"""What a bundle's `transform` of one row costs, above the time of the stages' own functions."""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import shardline
from benchmarks import corpus
from benchmarks.results import Figure, seconds
from shardline.project import init_project

CALLS = 2_000


def measure() -> Iterator[Figure]:
    train, test = map(str, corpus.banking77_files())
    texts = corpus.queries(CALLS)["text"].to_pylist()
    banking = {"source.splits": {"train": train, "validation": test}}
    with tempfile.TemporaryDirectory() as folder:
        init_project(root := Path(folder))
        for name, own in (("banking77", banking), ("quickstart", {})):
            config = root / f"configs/{name}.yaml"
            overrides = {"cluster": "inline", "export": [], "train": None, **own}
            shardline.materialize(config, overrides)
            served = shardline.load_bundle(shardline.bundle(config, root / name, overrides))
            ours, functions = median_ms(served, texts)
            yield Figure(f"{name}: the functions, on one row", functions, "ms")
            yield Figure(f"{name}: `transform`, above that", ours - functions, "ms", limit=1)


def median_ms(served: shardline.Bundle, texts: list[str]) -> tuple[float, float]:
    """Of `transform`, and of the same functions on a plain dict. They take turns."""
    labels = dict.fromkeys(("category", "sentiment"), served.classes[:1])

    def by_hand(rows: dict) -> dict:
        batch = rows | labels
        for stage in served.maps:
            batch |= stage.function(batch)
        return batch

    times = []
    for rows in ({"text": [text]} for text in texts):
        if served.transform(rows)["input_ids"] != by_hand(rows)["input_ids"]:
            raise SystemExit(f"The bundle and its functions differ on {rows}.")
        times.append([seconds(partial(side, rows)) for side in (served.transform, by_hand)])
    ours, functions = (1000 * statistics.median(side) for side in zip(*times, strict=True))
    return ours, functions
