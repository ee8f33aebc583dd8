"""The driver's side of training: a gang of workers, started again if one of them is lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from shardline.cluster.connection import INLINE, POLL_SECONDS, result_of
from shardline.cluster.fanout import Executor
from shardline.cluster.job import Site
from shardline.cluster.scheduling.supply import Need, Say, Supply
from shardline.config import Train
from shardline.errors import ClusterError, StageError
from shardline.store import MODEL, WARNINGS, Record
from shardline.training.checkpoints import Checkpoints
from shardline.training.job import MisfitError, Place, Tell, Trained, TrainJob
from shardline.training.worker import Worker, train_here

CAUSE_SECONDS = 5


def train(job: TrainJob, executor: Executor, tell: Tell, *, afresh: bool) -> Record:
    """Train to the end, from the last checkpoint unless `afresh`. Gives the model and metrics."""
    if afresh:
        Checkpoints(executor.site.store, job.course).clear()
    results = _run(job, executor, tell)
    first = results[0]
    if any(result.weights != first.weights for result in results):
        raise StageError(
            "the workers ended with different weights. If the model has its own `train_step`, "
            "let the optimizer apply all updates."
        )
    assert first.model is not None
    workers = [
        {"rank": rank, "device": result.device, "weights": result.weights, "epochs": result.speeds}
        for rank, result in enumerate(results)
    ]
    facts = {
        "metrics": first.metrics,
        "history": first.history,
        "workers": workers,
        "course": job.course,
    }
    if first.warnings:
        facts[WARNINGS] = list(first.warnings)
    return Record(files={MODEL: first.model}, facts=facts)


def score(job: TrainJob, executor: Executor) -> Record:
    """The metrics of `job.scoring`, from one worker that takes one worker's share of a batch."""
    feed = job.feed.model_copy(update={"batch_size": job.feed.batch_size // job.train.workers})
    alone = replace(job, feed=feed, train=job.train.model_copy(update={"workers": 1}))
    [result] = _run(alone, executor, lambda done, total, note: None)
    return Record(facts={"metrics": result.metrics})


def _run(job: TrainJob, executor: Executor, tell: Tell) -> list[Trained]:
    inline = executor.cluster.address == INLINE
    return [_train_inline(job, executor, tell)] if inline else _train_on_ray(job, executor, tell)


def _last_checkpoint(job: TrainJob, executor: Executor) -> Record | None:
    if job.scoring:
        return None
    return Checkpoints(executor.site.store, job.course).latest(job.train.epochs, job.train.steps)


def _train_inline(job: TrainJob, executor: Executor, tell: Tell) -> Trained:
    """One worker takes whole global batches, which are the same as several would share."""

    def tell_or_stop(done: int, total: int, note: str) -> None:
        executor.check_running()
        tell(done, total, note)

    place = Place(checkpoint=_last_checkpoint(job, executor))
    with executor.in_this_process():
        return train_here(job, executor.site, place, tell_or_stop)


def _train_on_ray(job: TrainJob, executor: Executor, tell: Tell) -> list[Trained]:
    ray = executor.cluster.ray()
    for left in reversed(range(job.train.restarts + 1)):
        with _gang(executor, job.train, lambda note: tell(0, 1, note)) as (workers, site):
            try:
                return _attempt(workers, site, job, executor, tell)
            except ray.exceptions.RayActorError:
                if left:
                    tell(0, 1, "A worker was lost. Starting again from the last checkpoint")
    raise ClusterError(
        f"a training worker was lost {job.train.restarts + 1} times. If it runs out of memory, "
        "lower feed.batch_size. The next run resumes from the last checkpoint."
    )


@contextmanager
def _gang(executor: Executor, settings: Train, say: Say) -> Iterator[tuple[list[Any], Site]]:
    ray = executor.cluster.ray()
    supply = Supply(executor.cluster, executor.check_running, say)
    need = _need(settings, supply, say)
    with supply.reserved(need) as group:
        actor = ray.remote(
            num_cpus=need.cpus,
            num_gpus=need.gpus,
            max_concurrency=2,
            scheduling_strategy=ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(
                group
            ),
        )(Worker)
        posting = executor.nodes.admit()
        workers = [actor.options(**posting.options).remote() for _ in range(need.count)]
        try:
            yield workers, posting.site
        finally:
            for worker in workers:
                ray.kill(worker)


def _need(settings: Train, supply: Supply, say: Say) -> Need:
    """`auto` takes GPUs if each worker can have one."""
    on_cpus = Need("train.workers", settings.cpus, count=settings.workers)
    on_gpus = replace(on_cpus, gpus=1)
    if settings.device == "cpu":
        return on_cpus
    if settings.device == "gpu" or supply.obtain(on_gpus):
        return on_gpus
    if some := supply.slots(on_gpus):
        say(f"Only {some} of {settings.workers} workers could have a GPU, so all train on CPUs")
    return on_cpus


def _attempt(
    workers: list[Any], site: Site, job: TrainJob, executor: Executor, tell: Tell
) -> list[Trained]:
    ray = executor.cluster.ray()

    def gather(references: list[Any], watched: list[Any]) -> list[Any]:
        """The results, with the news of the `watched` workers passed on meanwhile."""
        waiting = references
        while waiting:
            executor.check_running()
            done, waiting = ray.wait(waiting, timeout=POLL_SECONDS)
            # A lost worker is noticed here, before the errors that its loss gives the others.
            for news in ray.get([worker.news.remote() for worker in watched]):
                for item in news:
                    tell(*item)
            try:
                for reference in done:
                    result_of(ray, reference)  # a worker that fails leaves the others hanging
            except StageError as error:
                raise _cause_of(error, ray, references) from None
        return ray.get(references)

    addresses = gather([worker.address.remote() for worker in workers], [])
    peers = tuple(addresses) if len(workers) > 1 else ()
    checkpoint = _last_checkpoint(job, executor)
    runs = [
        worker.run.remote(job, site, Place(rank, peers, checkpoint))
        for rank, worker in enumerate(workers)
    ]
    return gather(runs, workers)


def _cause_of(error: StageError, ray: Any, runs: list[Any]) -> StageError:
    """A worker's bad batch also fails its peers, and they may say so before it has found why."""
    while runs and not isinstance(error, MisfitError):
        done, runs = ray.wait(runs, timeout=CAUSE_SECONDS)
        if not done:
            break
        try:
            result_of(ray, done[0])
        except StageError as other:
            error = other if isinstance(other, MisfitError) else error
    return error
