"""Times contenders side by side, and prints each result as a ratio to its peer."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Comparison:
    """One job done by Shardline and by a peer, in rows a second."""

    work: str
    peer: str
    our_rate: float
    peer_rate: float
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.our_rate / self.peer_rate

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


def best_seconds(*jobs: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each job's best wall time. The jobs take turns, so that a busy spell hits all of them."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, seen in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            seen.append(time.perf_counter() - start)
    return [min(seen) for seen in times]


def report(comparisons: Iterable[Comparison]) -> int:
    """Print a table of `comparisons`, and return an exit status: 1 if one missed its target."""
    table = Table("work", "peer", "ours, rows/s", "peer, rows/s", "ratio", "target")
    missed = False
    for each in comparisons:
        missed |= each.missed
        target = "" if each.target is None else f"{each.target:g}×"
        table.add_row(
            each.work,
            each.peer,
            f"{each.our_rate:,.0f}",
            f"{each.peer_rate:,.0f}",
            f"{each.ratio:.1f}×",
            f"{target} missed" if each.missed else target,
        )
    Console(markup=False).print(table)
    return int(missed)
