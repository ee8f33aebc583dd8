"""Shuffled, padded NumPy batches of 128 real rows, from 64 shards in the page cache.

Each side is first checked to give every row once. `feed_peers.py` says how the peers are set up.
The feed is also compared with itself, on the same rows in two blobs and behind a filter.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import feed_peers as peers
from benchmarks.feed_rows import (
    BATCH,
    KINDS,
    check_epoch,
    drain,
    real_rows,
    write_parts,
    write_shards,
)
from benchmarks.results import Comparison, best_seconds
from shardline.cluster.local_ray import start_local
from shardline.feed import Feed

TARGET = 10  # times the fastest peer
TARGET_IN_PARTS = 0.9  # of the speed on whole shards


def measure() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        jobs = [Job(kind, Path(folder, kind)) for kind in KINDS]
        in_parts = [comparison for job in jobs for comparison in job.in_parts()]
        found = [
            job.beside(
                {
                    "datasets, its NumPy format": peers.datasets_in_numpy(job.kind, job.shards),
                    "datasets, full shuffle": peers.datasets_by_index(job.shards),
                    "datasets, buffer": peers.datasets_through_buffer(job.shards),
                    "Grain": peers.grain_by_index(job.kind, job.shards),
                    "LitData": peers.litdata_by_chunk(job.kind, job.table, job.folder / "litdata"),
                }
            )
            for job in jobs
        ]
        # Ray comes last, so that its processes take no time from the others.
        with start_local():
            for job, comparisons in zip(jobs, found, strict=True):
                comparisons += job.beside({"Ray Data": peers.ray_through_buffer(job.shards)})
    for comparisons in found:
        fastest, *others = sorted(comparisons, key=lambda each: each.theirs)
        yield replace(fastest, target=TARGET)
        yield from others
    yield from in_parts


class Job:
    """One kind of row, stored in `folder`."""

    def __init__(self, kind: str, folder: Path) -> None:
        folder.mkdir()
        self.kind, self.folder = kind, folder
        self.table = real_rows(kind)
        self.shards = write_shards(self.table, folder)

    def beside(self, others: dict[str, peers.Epoch], rounds: int = 2) -> list[Comparison]:
        sides = {"ours": Feed(self.shards, batch_size=BATCH).epoch} | others
        for name, epoch in sides.items():
            check_epoch(name, epoch(), self.table)
        times = best_seconds(
            {name: lambda e=epoch: drain(e()) for name, epoch in sides.items()}, rounds
        )
        work = f"NumPy batches, {self.kind} rows"
        return [
            Comparison(work, name, times["ours"], times[name], len(self.table)) for name in others
        ]

    def in_parts(self) -> Iterator[Comparison]:
        for case, filtered in {"in two blobs": False, "behind a filter": True}.items():
            feed = Feed(write_parts(self.table, self.folder, filtered=filtered), batch_size=BATCH)
            [whole] = self.beside({case: feed.epoch}, rounds=20)
            work, rows = f"{whole.work} {case}", len(self.table)
            yield Comparison(work, "whole shards", whole.theirs, whole.ours, rows, TARGET_IN_PARTS)
