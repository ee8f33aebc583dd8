"""Training as a step like the others: keyed on its data, its code and its settings."""

from collections.abc import Mapping

from shardline.config import Config
from shardline.digests import digest_of
from shardline.execution.user_code import UserCode
from shardline.lineage import Fingerprint
from shardline.pipeline.drafts import Draft
from shardline.pipeline.progress import Progress, announce
from shardline.pipeline.steps import Step
from shardline.pipeline.work import Work
from shardline.store import Manifest, Output, manifest_path
from shardline.training.job import TrainJob
from shardline.training.workers import train

_NOT_SETTINGS = {"model", "args", "files", "uses", "version", "cache", "workers"}


def train_draft(
    work: Work,
    config: Config,
    parents: Mapping[Step, Manifest | None],
    code: UserCode,
    fingerprint: Fingerprint,
) -> Draft:
    assert config.train is not None
    feed = {f"feed.{name}": value for name, value in config.feed.model_dump().items()}
    fingerprint = fingerprint.with_settings(config.train.model_dump(exclude=_NOT_SETTINGS) | feed)
    known = {step: manifest for step, manifest in parents.items() if manifest}
    if len(known) < len(parents):
        return Draft(fingerprint, Output(), 1, 0, unknown=1)

    def tell(done: int, total: int, note: str) -> None:
        announce(Progress(work.step, done, total, note))

    uris = {s.split: work.store.files.uri(manifest_path(known[s].id)) for s in work.step.inputs}
    job = TrainJob(config.train, config.feed, code, uris)
    key = digest_of("train", fingerprint.digest, [manifest.digest for manifest in known.values()])
    record = work.do_once(key, lambda executor: train(job, executor, tell))
    output = Output(files=record.files, facts=record.facts) if record else Output()
    return Draft(fingerprint, output, len(work.missed), 1 - len(work.missed), int(not record))
