"""Where the time of a training step goes, measured in this process on one worker's share."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from shardline.cluster.job import Site
from shardline.training.job import Place, TrainJob
from shardline.training.session import Session
from shardline.training.worker import prepare_process
from shardline.usercode.code import blame

MODEL = "model"
FED_WELL = 0.05

_ADVICE = {
    "read": "Put the store on a faster disk. If the data is larger than memory, set feed.window.",
    "gather": "Store fewer bytes a row: narrower types, and only the columns that the model takes.",
    "collate": "Move what is the same in every epoch out of collate and into a map stage.",
    "augment": "Work on batches, move what is not random to a map stage, or raise train.cpus.",
    "tf.data": "Raise feed.batch_size or train.cpus, or use feed.format: arrow.",
    MODEL: "The feed keeps up. To go faster, try train.precision, a larger batch or more workers.",
}


@dataclass(frozen=True)
class Profile:
    """`milliseconds` are per step, for each part alone. `input_wait` is with all overlapped."""

    steps: int
    rows_per_step: int
    device: str | None
    milliseconds: dict[str, float]
    input_wait: float | None
    bottleneck: str
    advice: str


def measure(job: TrainJob, site: Site, steps: int) -> Profile:
    """Nothing is stored. With a training function of the user's, only the feed is timed."""
    rows = job.feed.batch_size // job.train.workers
    job = replace(job, feed=job.feed.model_copy(update={"batch_size": rows}))
    prepare_process(Place())
    session = Session(job, site, Place(), lambda *_: None)
    steps = min(steps, session.steps_per_epoch)
    device = waiting = None
    with job.all_code.running(site), blame("while profiling"):
        if job.train.function:
            seconds = _feed_parts(session, steps)
        else:
            seconds, waiting, device = _with_model(job, site, session, steps)
    slowest = _bottleneck(seconds, waiting)
    milliseconds = {part: 1000 * each for part, each in seconds.items()}
    return Profile(steps, rows, device, milliseconds, waiting, slowest, _ADVICE[slowest])


def _bottleneck(seconds: Mapping[str, float], waiting: float | None) -> str:
    """The model, if it hardly waits or the feed needs less time than it. Else the slowest part."""
    feed = {part: each for part, each in seconds.items() if part != MODEL}
    if waiting is not None and (waiting < FED_WELL or sum(feed.values()) < seconds[MODEL] / 2):
        return MODEL
    return max(feed, key=feed.__getitem__)


def _feed_parts(session: Session, steps: int, **options: Any) -> dict[str, float]:
    feed = session.feed(**options, prefetch=0, augment_tf=None)
    _each(feed.epoch(0), steps)
    timing = feed.timing
    made = max(1, timing.rows / session.batch_size)
    return {part: getattr(timing, part) / made for part in ("read", "gather", "collate", "augment")}


def _with_model(
    job: TrainJob, site: Site, session: Session, steps: int
) -> tuple[dict[str, float], float, str]:
    from shardline.training.model import precision
    from shardline.training.replica import Replica

    with precision(job.train.precision):
        replica = Replica(job, site, Place(), session)
    native = job.feed.format == "tfrecord"
    seconds = {} if native else _feed_parts(session, steps, columns=replica.columns)
    if native or job.feed.augment_tf:  # TensorFlow's parts cannot be told apart
        rest = _each(replica.batches(0, 0), steps) - sum(seconds.values())
        part = "tf.data" if native else "augment"
        seconds[part] = seconds.get(part, 0) + max(0, rest)

    sum(replica.train(0, 0, 1))  # the first step compiles, and would skew the rest
    began = time.perf_counter()
    waited = sum(replica.train(1, 0, steps))
    elapsed = time.perf_counter() - began
    return seconds | {MODEL: (elapsed - waited) / steps}, waited / elapsed, replica.device


def _each(batches: Iterable[Any], steps: int) -> float:
    """The seconds that each of the first batches takes."""
    began = time.perf_counter()
    count = sum(1 for _ in islice(batches, steps))
    return (time.perf_counter() - began) / count
