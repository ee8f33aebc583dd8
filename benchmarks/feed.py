"""Shuffled, padded NumPy batches of 128 real rows, from 64 stored shards in the page cache.

The feed reads the same rows in three layouts: whole shards, two blobs, and behind a filter. The
peers always get whole shards, and `feed_peers.py` says how they are set up. Each side is first
checked to give every row once.
"""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks import feed_peers as peers
from benchmarks.feed_rows import (
    BATCH,
    COLUMNS,
    KINDS,
    LAYOUTS,
    WHOLE,
    check_epoch,
    drain,
    real_rows,
    store_rows,
)
from benchmarks.results import Comparison, best_seconds, seconds
from shardline.cluster.local_ray import start_local
from shardline.formats.arrow import read_arrow

TARGET = 5  # times the fastest peer
TARGET_IN_PARTS = 0.9  # of the speed on whole shards
ROUNDS = 10
RIVAL = 1.5  # a peer that takes over so many times as long as the fastest is timed only once


def measure() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        jobs = [Job(kind, Path(folder, kind)) for kind in KINDS]
        for job in jobs:
            job.time_beside(
                {
                    "datasets, its NumPy format": peers.datasets_in_numpy(job.kind, job.shards),
                    "datasets, full shuffle": peers.datasets_by_index(job.shards),
                    "datasets, buffer": peers.datasets_through_buffer(job.shards),
                    "Grain": peers.grain_by_index(job.kind, job.shards),
                    "LitData": peers.litdata_by_chunk(job.kind, job.table, job.folder / "litdata"),
                }
            )
        # Ray comes last, so that its processes take no time from the others.
        with start_local():
            for job in jobs:
                job.time_peers({"Ray Data": peers.ray_through_buffer(job.shards)})
    for job in jobs:
        yield from job.comparisons()


class Job:
    """One kind of row, stored in `folder`, and the quickest epoch of each side, in seconds."""

    def __init__(self, kind: str, folder: Path) -> None:
        self.kind, self.folder, self.table = kind, folder, real_rows(kind)
        stored = {layout: store_rows(self.table, folder / layout, layout) for layout in LAYOUTS}
        self.shards = [read_arrow(Path(path)) for path in stored[WHOLE].files()]
        self._ours = {
            name: data.feed(BATCH, columns=COLUMNS).epoch for name, data in stored.items()
        }
        self._first_epoch = seconds(lambda: drain(self._ours[WHOLE]()))
        self._seconds: dict[str, float] = {}
        for layout, epoch in self._ours.items():
            check_epoch(layout, epoch(), self.table)

    def time_peers(self, others: Mapping[str, peers.Epoch]) -> None:
        for name, epoch in others.items():
            check_epoch(name, epoch(), self.table)
        self._time(others, rounds=1)

    def time_beside(self, others: Mapping[str, peers.Epoch]) -> None:
        """The feed takes turns with those peers that could be the fastest."""
        self.time_peers(others)
        limit = RIVAL * min(map(self._seconds.__getitem__, others))
        rivals = {name: epoch for name, epoch in others.items() if self._seconds[name] <= limit}
        self._time(self._ours | rivals, ROUNDS)

    def comparisons(self) -> Iterator[Comparison]:
        def row(case: str, ours: float, peer: str, target: float | None = None) -> Comparison:
            work = f"NumPy batches, {self.kind} rows{case}"
            return Comparison(work, peer, ours, times[peer], len(self.table), target)

        times = self._seconds
        fastest, *slower = sorted(times.keys() - LAYOUTS, key=times.__getitem__)
        yield row("", times[WHOLE], fastest, TARGET)
        yield from (row("", times[WHOLE], peer) for peer in slower)
        yield row(", first epoch", self._first_epoch, fastest)
        for layout in LAYOUTS[1:]:
            yield row(f" {layout}", times[layout], fastest, TARGET)
            yield row(f" {layout}", times[layout], WHOLE, TARGET_IN_PARTS)

    def _time(self, sides: Mapping[str, peers.Epoch], rounds: int) -> None:
        jobs = {name: lambda epoch=epoch: drain(epoch()) for name, epoch in sides.items()}
        for name, taken in best_seconds(jobs, rounds).items():
            self._seconds[name] = min(taken, self._seconds.get(name, taken))
