"""The gang of workers that trains one model: Ray actors, or this process alone."""

import os
import socket
from collections import deque
from typing import Any

from shardline.errors import StageError
from shardline.execution.cluster import INLINE
from shardline.execution.fanout import POLL_SECONDS, Executor, result_of
from shardline.execution.job import Site
from shardline.store import MODEL, Record
from shardline.training.job import Place, Tell, Trained, TrainJob

QUIET_TENSORFLOW = {"TF_CPP_MIN_LOG_LEVEL": "3", "KERAS_BACKEND": "tensorflow"}


def train(job: TrainJob, executor: Executor, tell: Tell) -> Record:
    """Train to the end, and return the stored model with its metrics."""
    if executor.cluster.address == INLINE:
        results = [_train_here(job, executor, tell)]
    else:
        results = _train_on_ray(job, executor, tell)
    first = results[0]
    if any(result.weights != first.weights for result in results):
        raise StageError(
            "the workers ended with different weights. If the model has its own `train_step`, "
            "let the optimizer apply all updates."
        )
    assert first.model is not None
    workers = [
        {"rank": rank, "device": result.device, "weights": result.weights}
        for rank, result in enumerate(results)
    ]
    facts = {"metrics": first.history[-1], "history": first.history, "workers": workers}
    return Record(files={MODEL: first.model}, facts=facts)


def _train_here(job: TrainJob, executor: Executor, tell: Tell) -> Trained:
    """One worker takes whole global batches, which are the same as several would share."""

    def tell_or_stop(done: int, total: int, note: str) -> None:
        executor.check_running()
        tell(done, total, note)

    return _run(job, executor.site, Place(), tell_or_stop)


def _train_on_ray(job: TrainJob, executor: Executor, tell: Tell) -> list[Trained]:
    cluster, count = executor.cluster, job.train.workers
    ray = cluster.ray()
    gpus = int(cluster.capacity({"GPU": 1}) + cluster.capacity_at_most({"GPU": 1}) > 0)
    cluster.require({"CPU": 1, "GPU": gpus}, count, "train.workers")
    actor = ray.remote(num_cpus=1, num_gpus=gpus, max_concurrency=2)(_Worker)
    # All or none: two runs that each held some of their workers would wait for each other.
    gang = ray.util.placement_group([{"CPU": 1, "GPU": gpus}] * count)
    strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(gang)
    workers = [actor.options(scheduling_strategy=strategy).remote() for _ in range(count)]

    def gather(references: list[Any], watched: Any = None) -> list[Any]:
        waiting = references
        while waiting:
            executor.check_running()
            done, waiting = ray.wait(waiting, timeout=POLL_SECONDS)
            for reference in done:
                result_of(ray, reference)  # a worker that fails leaves the others hanging
            for news in result_of(ray, watched.news.remote()) if watched else ():
                tell(*news)
        return ray.get(references)

    try:
        peers = tuple(gather([worker.address.remote() for worker in workers]))
        places = [Place(rank, peers if count > 1 else ()) for rank in range(count)]
        runs = [w.run.remote(job, executor.site, p) for w, p in zip(workers, places, strict=True)]
        return gather(runs, workers[0])
    finally:
        for worker in workers:
            ray.kill(worker)
        ray.util.remove_placement_group(gang)


class _Worker:
    """A Ray actor. While one of its threads trains, the other answers the driver."""

    def __init__(self) -> None:
        self._notes: deque[tuple[int, int, str]] = deque()
        self._latest: list[tuple[int, int, str]] = []

    def address(self) -> str:
        import ray

        host = ray.util.get_node_ip_address()
        with socket.create_server((host, 0)) as free:
            return f"{host}:{free.getsockname()[1]}"

    def run(self, job: TrainJob, site: Site, place: Place) -> Trained:
        return _run(job, site, place, self._tell)

    def news(self) -> list[tuple[int, int, str]]:
        return [self._notes.popleft() for _ in range(len(self._notes))] + self._latest

    def _tell(self, done: int, total: int, note: str) -> None:
        self._latest = [(done, total, "")]
        if note:
            self._notes.append((done, total, note))


def _run(job: TrainJob, site: Site, place: Place, tell: Tell) -> Trained:
    for name, value in QUIET_TENSORFLOW.items():
        os.environ.setdefault(name, value)
    from shardline.training.loop import train_worker

    return train_worker(job, site, place, tell)
