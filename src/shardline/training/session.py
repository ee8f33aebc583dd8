"""What a training loop is given on each worker: Shardline's own loop, or the user's."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from shardline.cluster.job import Site
from shardline.config import HOOKS
from shardline.dataset import Dataset
from shardline.errors import ConfigError, DataError
from shardline.feed import Feed, Timing
from shardline.store import Blob
from shardline.training.checkpoints import STATE, Checkpoints
from shardline.training.job import Place, Tell, TrainJob
from shardline.training.tensorboard import EventFile

Write = Callable[[Path], object]

NAMED_PARTS = 5  # of a large mix: those that repeat most, and as many that repeat least


@dataclass(frozen=True)
class Resume:
    """Where to go on: the file that `checkpoint` wrote, and the next epoch and step in it."""

    path: Path
    epoch: int
    step: int


class Session:
    """One worker's data, rank, checkpoints and metrics.

    Every worker makes the same calls in the same order. Only rank 0's files and metrics are kept.
    """

    def __init__(self, job: TrainJob, site: Site, place: Place, tell: Tell) -> None:
        self.rank, self.world_size = place.rank, place.world_size
        self.epochs, self.batch_size = job.train.epochs, job.feed.batch_size
        self.data = {split: Dataset.open(uri) for split, uri in job.data.items()}
        self.resume: Resume | None = None
        self.history: list[dict[str, float]] = []
        self.speeds: list[dict[str, Any]] = []
        self._job, self._site, self._tell = job, site, tell
        self._checkpoints = Checkpoints(site.store, job.course)
        self._log = EventFile()
        self._feed: Feed | None = None
        _check_enough_rows(self.data, self.batch_size)
        self.steps_per_epoch = len(self.data["train"]) // self.batch_size
        self._done = 0
        if checkpoint := place.checkpoint:
            facts = checkpoint.facts
            path = site.store.checked(checkpoint.files[STATE])
            self.resume = Resume(path, facts["next_epoch"], facts["next_step"])
            self.history, self._log = list(facts["history"]), EventFile(facts["events"])
            self._done = facts["step"]
        if job.feed.mix:
            self._measure_mix(job.feed.mix.model_dump())

    @property
    def total_steps(self) -> int:
        return self._job.train.steps or self.epochs * self.steps_per_epoch

    def feed(self, split: str = "train", **options: Any) -> Feed:
        """This rank's feed, as the config sets it and `options` change it.

        Any split but `train` comes whole, in stored order, and neither mixed nor augmented.
        """
        settings = self.feed_settings()
        if split != "train":
            for name in ("window", "bucket_by", "mix", "augment", "augment_tf"):
                settings.pop(name, None)
            settings |= {"shuffle": False, "drop_remainder": False}
        feed = self.data[split].feed(**(settings | options))
        if split == "train":
            self._feed = feed
        return feed

    def feed_settings(self) -> dict[str, Any]:
        settings = self._job.feed.model_dump(exclude={"format", *HOOKS}, exclude_none=True)
        for name, code in self._job.hooks.items():
            built = code.build(self._site)
            settings[name] = partial(built.target, **built.keywords)
        return settings | {"rank": self.rank, "world_size": self.world_size}

    def progress(self, epoch: int, step: int, note: str = "") -> None:
        """Say that `step` steps of this epoch are done."""
        self._done = epoch * self.steps_per_epoch + step
        self._say(note if self.rank == 0 else "")

    def report(self, metrics: Mapping[str, Any], timing: Timing | None = None) -> None:
        """End an epoch. Its `timing` is by default what the feed measured."""
        self.history.append({name: float(value) for name, value in metrics.items()})
        epoch = len(self.history)
        summary = ", ".join(f"{name} {value:.4g}" for name, value in self.history[-1].items())
        self._say(f"Epoch {epoch}: {summary}" if self.rank == 0 else "")
        if timing is None and self._feed:
            timing = self._feed.timing
        speed = self._report_speed(epoch, timing) if timing and timing.seconds else {}
        self._log.add(time.time(), self.history[-1] | speed)
        if self.rank == 0:
            run = f"{self._job.pipeline}/{self._job.course[:12]}"
            path = f"tensorboard/{run}/events.out.tfevents.shardline"
            self._site.store.files.write(path, bytes(self._log))

    def checkpoint(
        self, write: Write, epoch: int, step: int = 0, *, suffix: str = "", final: bool = False
    ) -> None:
        """Keep the file that `write(path)` makes, to resume with `step` of `epoch`, both from 0.

        `suffix` ends the path, for a writer that needs one such as ".keras".
        `final` says that the run ends here, though it has steps left.
        """
        done = epoch * self.steps_per_epoch + step
        facts = {
            "step": done,
            "next_epoch": epoch,
            "next_step": step,
            "epochs_begun": epoch + (step > 0),
            "final": final or done == self.total_steps,
            "history": self.history,
            "events": self._log.events,
        }
        with self._scratch(suffix) as path:
            write(path)
            if not path.is_file():
                raise ConfigError(
                    "a checkpoint's `write` made no file at the path that it got. If it adds an "
                    "extension, as np.savez does, pass that as `suffix`."
                )
            if self.rank == 0:
                self._checkpoints.save(path, facts)

    def store_model(self, write: Write, suffix: str) -> Blob | None:
        with self._scratch(suffix) as path:
            write(path)
            return None if self.rank else self._site.store.add(path, f"/model{suffix}")

    def _measure_mix(self, mix: Mapping[str, Any]) -> None:
        """Take an epoch's length from the mix, and say how often the run goes through each part."""
        # No batch is made. `collate` lets the feed take a column of any type.
        feed = self.data["train"].feed(
            self.batch_size, mix=mix, columns=[mix["by"]], collate=dict, world_size=1
        )
        if not feed.steps:
            raise ConfigError(
                "the parts that feed.mix gives a weight have fewer rows than one batch of "
                f"{self.batch_size}. Lower feed.batch_size."
            )
        self.steps_per_epoch = feed.steps
        epochs = self.total_steps / feed.steps
        most_first = sorted(feed.repeats.items(), key=lambda part: -part[1])
        parts = [f"{value} ({times * epochs:,.2f} times)" for value, times in most_first]
        if (between := len(parts) - 2 * NAMED_PARTS) > 1:
            parts[NAMED_PARTS:-NAMED_PARTS] = [f"{between:,} others"]
        note = f"In {self.total_steps:,} steps, the mix by {mix['by']} goes through"
        self._say(f"{note} {', '.join(parts)}" if self.rank == 0 else "")

    def _report_speed(self, epoch: int, timing: Timing) -> dict[str, float]:
        rate, wait = timing.rows / timing.seconds, timing.waiting / timing.seconds
        self._say(
            f"Epoch {epoch}, worker {self.rank}: {rate:,.0f} rows/s, "
            f"{wait:.1%} of the time waiting for input "
            f"({timing.starting / timing.seconds:.1%} at the epoch's start)"
        )
        speed = {"rows_per_second": rate, "input_wait": wait}
        self.speeds.append({"epoch": epoch, **speed})
        return speed

    def _say(self, note: str) -> None:
        self._tell(self._done, self.total_steps, note)

    @contextmanager
    def _scratch(self, suffix: str) -> Iterator[Path]:
        """Every rank writes, since reading a variable may need them all. Rank 0's file counts."""
        if self.rank == 0:
            with self._site.store.files.scratch(suffix) as path:
                yield path
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder) / f"unused{suffix}"


def _check_enough_rows(data: Mapping[str, Dataset], batch_size: int) -> None:
    for split, rows in data.items():
        if not len(rows):
            raise DataError(f"the {split} split has no rows. Check its files and the stages.")
    if len(data["train"]) < batch_size:
        raise ConfigError(
            f"the train split has {len(data['train'])} rows, fewer than one batch of "
            f"{batch_size}. Lower feed.batch_size."
        )
