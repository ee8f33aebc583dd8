"""What follows when a task's worker dies: another try, a batch marked as fatal, or an error.

The unit that a worker died on is tried again alone and in a new process. So it answers neither for
its neighbours in the task, nor for what the units before it have leaked.
"""

import math
import uuid
from collections import Counter
from collections.abc import Sequence

from shardline.cluster.connection import NodeLostError, OutOfMemoryError, WorkerDiedError
from shardline.cluster.failures.flight_recorder import Flight, LastWords, recover
from shardline.cluster.failures.watch import Fatal, overdue
from shardline.cluster.job import Unit, name_rows
from shardline.cluster.private_ray import hush_dead_workers
from shardline.cluster.shipping.nodes import Nodes
from shardline.config import Resources
from shardline.errors import StageError
from shardline.sources import Piece
from shardline.store import Shard

LOST_WORKER_RETRIES = 3
LOSSES = WorkerDiedError, NodeLostError


class Recovery:
    """The account of one job's lost tasks. `most_tasks` at once is lowered when memory runs out."""

    def __init__(self, nodes: Nodes, resources: Resources) -> None:
        hush_dead_workers()
        self.most_tasks = math.inf
        self._nodes, self._retries = nodes, resources.retries
        self._timeout = resources.timeout_seconds
        self._fatal: dict[str, Fatal] = {}
        self._suspects: set[str] = set()
        self._deaths: Counter[tuple[str, range | None, bool]] = Counter()
        self._mishaps: Counter[str] = Counter()  # since a task last finished

    def flight(self, units: Sequence[Unit]) -> Flight:
        fatal = {unit.key: self._fatal[unit.key] for unit in units if unit.key in self._fatal}
        return Flight(uuid.uuid4().hex, self._timeout, fatal)

    def is_suspect(self, units: Sequence[Unit]) -> bool:
        """Whether they are to be tried in a new process."""
        return units[0].key in self._suspects

    def finished(self) -> None:
        self._mishaps.clear()
        self.most_tasks += 1

    def lost(
        self, units: list[Unit], flight: Flight, error: Exception, others: int
    ) -> list[list[Unit]]:
        """The tasks to send in place of one that was lost while `others` were under way."""
        words = None if isinstance(error, NodeLostError) else self._last_words(flight)
        place = words.place if words else 0
        unit = units[place]
        where = words.call.doing if words and words.call else _on(unit.input)
        if isinstance(error, OutOfMemoryError) and others:
            self.most_tasks = math.ceil(others / 2)
        elif words and not isinstance(error, OutOfMemoryError):
            self._charge(unit.key, where, words)
        else:
            self._mishaps[unit.key] += 1
            if self._mishaps[unit.key] > LOST_WORKER_RETRIES + self._retries:
                raise type(error)(f"{where}: {error}") from None
        if words is None:
            return [units]
        self._suspects.add(unit.key)
        return [some for some in (units[place + 1 :], units[:place], [unit]) if some]

    def _last_words(self, flight: Flight) -> LastWords | None:
        here = recover(flight.name) if self._nodes.admit().site.driver_node else None
        return here or next(filter(None, self._nodes.ask_all(recover, flight.name)), None)

    def _charge(self, key: str, where: str, words: LastWords) -> None:
        """A death may be bad luck, unless the call was overdue or is part of a fatal batch."""
        rows, fatal = words.call.rows if words.call else None, self._fatal.get(key, Fatal())
        is_certain = words.is_overdue or (rows and fatal.covers(rows))
        self._deaths[death := (key, rows, words.is_overdue)] += 1
        if self._deaths[death] <= self._retries + (0 if is_certain else LOST_WORKER_RETRIES):
            return
        if words.is_overdue:
            reason, advice = overdue(self._timeout), "Mend the code, or raise `timeout`."
        else:
            reason = f"its worker died on every try ({words.cause})"
            advice = "If it ran out of memory, lower `batch_size` or set `memory`."
        if rows is None:
            advice += " In a map or filter, `max_bad_rows` sets such rows aside."
            raise StageError("\n".join([f"{where}: {reason}. {advice}", *words.frames])) from None
        self._fatal[key] = Fatal({**fatal.reasons, rows: reason})


def _on(input: object) -> str:
    """A unit's input, for a death outside any watched call."""
    if isinstance(shard := getattr(input, "shard", input), Shard):
        return f"on {name_rows(shard)}"
    if isinstance(input, Piece):
        more = len(input.files) - 1
        return f"on {input.files[0].path}" + (f" and {more} more files" if more else "")
    return "in one of its tasks"
