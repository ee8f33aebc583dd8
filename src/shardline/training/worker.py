"""One worker's part in training, in this process or as a Ray actor."""

import json
import os
import socket
from collections import deque
from dataclasses import replace

from shardline.cluster.failures.printed import keeping_printed
from shardline.cluster.job import Site
from shardline.startup import collect_garbage_rarely, quiet_tensorflow
from shardline.training.job import Place, Tell, Trained, TrainJob
from shardline.warning import collecting


def prepare_process(place: Place) -> None:
    """Set what TensorFlow reads from the environment. Call it before importing TensorFlow."""
    quiet_tensorflow()
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if place.peers:
        task = {"type": "worker", "index": place.rank}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": place.peers}, "task": task})


def train_here(job: TrainJob, site: Site, place: Place, tell: Tell) -> Trained:
    with keeping_printed(), collecting() as warnings:
        trained = _train(job, site, place, tell)
        for code in (job.code, *job.hooks.values()):
            code.warn_of_variables(site)
    return replace(trained, warnings=tuple(warnings))


def _train(job: TrainJob, site: Site, place: Place, tell: Tell) -> Trained:
    from shardline.training.own_function import run_function
    from shardline.training.session import Session

    prepare_process(place)
    session = Session(job, site, place, tell)
    for code in (job.code, *job.hooks.values()):
        code.load(site)  # importing and checking come before the watch on files
    with job.all_code.running(site):
        if job.train.function:
            return run_function(job, site, place, session)

        from shardline.training.loop import Loop
        from shardline.training.model import precision
        from shardline.training.replica import Replica

        with precision(job.train.precision):
            replica = Replica(job, site, place, session)
            if job.scoring:
                return Trained(None, replica.score(job.scoring, site), [], [], replica.device)
            return Loop(job.train, session, replica).run()


class Worker:
    """A Ray actor. While one of its threads trains, the other answers the driver."""

    def __init__(self) -> None:
        collect_garbage_rarely()
        self._notes: deque[tuple[int, int, str]] = deque()
        self._latest: list[tuple[int, int, str]] = []

    def address(self) -> str:
        import ray

        host = ray.util.get_node_ip_address()
        with socket.create_server((host, 0)) as free:
            return f"{host}:{free.getsockname()[1]}"

    def run(self, job: TrainJob, site: Site, place: Place) -> Trained:
        return train_here(job, site.enter(), place, self._tell)

    def news(self) -> list[tuple[int, int, str]]:
        return [self._notes.popleft() for _ in range(len(self._notes))] + self._latest

    def _tell(self, done: int, total: int, note: str) -> None:
        self._latest = [(done, total, "")]
        if note:
            self._notes.append((done, total, note))
