"""One worker's training loop.

`model.fit` does not run on several workers in Keras 3, so this calls the model's own
`train_step` and `test_step`. Every rank takes every step, and reads every metric.
"""

import math
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline.dataset import Dataset
from shardline.digests import digest_bytes, digest_of
from shardline.errors import ConfigError, DataError, StageError
from shardline.execution.job import Site
from shardline.execution.user_code import blame
from shardline.feed import Feed
from shardline.store import Blob
from shardline.training.job import Place, Tell, Trained, TrainJob
from shardline.training.model import build_model, input_columns
from shardline.training.strategy import claim_device, join_peers


def train_worker(job: TrainJob, site: Site, place: Place, tell: Tell) -> Trained:
    device = claim_device()
    trainer = Trainer(job, site, place, tell)
    workers = f"{place.world_size} worker{'s' * (place.world_size > 1)}"
    tell(0, trainer.total_steps, f"Training on {workers}, on {device}")
    with blame("while training"):
        history = [trainer.run_epoch(epoch) for epoch in range(job.train.epochs)]
    weights = [np.asarray(weight).tobytes() for weight in trainer.model.trainable_weights]
    return Trained(trainer.save(), history, device, digest_of(list(map(digest_bytes, weights))))


class Trainer:
    def __init__(self, job: TrainJob, site: Site, place: Place, tell: Tell) -> None:
        self._job, self._site, self._place, self._tell = job, site, place, tell
        self._strategy = join_peers(place)
        data = {split: Dataset.open(uri) for split, uri in job.data.items()}
        for split, rows in data.items():
            if not len(rows):
                raise DataError(f"the {split} split has no rows. Check its files and the stages.")
        with self._strategy.scope():
            self.model = build_model(job, site, data)
        self._inputs = input_columns(self.model, job, data["train"].schema)
        self._feeds = {split: self._feed(rows, split == "train") for split, rows in data.items()}
        if not self._feeds["train"].steps:
            raise ConfigError(
                f"the train split has {len(data['train'])} rows, fewer than one batch of "
                f"{job.feed.batch_size}. Lower feed.batch_size."
            )
        self.total_steps = job.train.epochs * self._feeds["train"].steps
        with self._strategy.scope(), blame("building the model's weights"):
            self._build_weights()
        self._train_step = self._compiled(self.model.train_step)
        self._test_step = self._compiled(self.model.test_step)

    def run_epoch(self, epoch: int) -> dict[str, float]:
        steps = self._feeds["train"].steps
        self.model.reset_metrics()
        for step, (features, labels) in enumerate(self._batches("train", epoch), 1):
            self._train_step(features, labels)
            self._tell(epoch * steps + step, self.total_steps, "")
        metrics = self._metrics("")
        if not math.isfinite(metrics.get("loss", 0)):
            raise StageError(
                f"the loss is {metrics['loss']} in epoch {epoch + 1}. Lower the learning rate, "
                "and check the data for NaN."
            )
        if "validation" in self._feeds:
            metrics |= self._validate()
        summary = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
        self._tell((epoch + 1) * steps, self.total_steps, f"Epoch {epoch + 1}: {summary}")
        return metrics

    def save(self) -> Blob | None:
        """Every rank saves, since reading a variable may need them all. Rank 0 keeps its file."""
        if self._place.rank:
            with tempfile.TemporaryDirectory() as folder:
                self.model.save(Path(folder) / "model.keras")
            return None
        with self._site.store.files.scratch(".keras") as scratch:
            self.model.save(scratch)
            return self._site.store.add(scratch, "/model.keras")

    def _validate(self) -> dict[str, float]:
        """Metrics over every row exactly once: rows that only fill up a batch are left out."""
        self.model.reset_metrics()
        for features, labels, valid in self._batches("validation", 0):
            if rows := int(np.count_nonzero(valid)):
                self._test_step(*tf.nest.map_structure(lambda x, n=rows: x[:n], (features, labels)))
        return self._metrics("validation_")

    def _feed(self, data: Dataset, training: bool) -> Feed:
        wanted = {*keras.tree.flatten(self._inputs), self._job.train.label}
        columns = [name for name in data.schema.names if wanted & {name, f"{name}_mask"}]
        settings = self._job.feed.model_dump() | ({} if training else {"shuffle": False})
        place = {"rank": self._place.rank, "world_size": self._place.world_size}
        return data.feed(**settings, **place, columns=columns, drop_remainder=training)

    def _batches(self, split: str, epoch: int) -> tf.data.Dataset:
        names = keras.tree.flatten(self._inputs)
        return self._feeds[split].to_tf(epoch, inputs=names, label=self._job.train.label)

    def _arrange(self, features: dict[str, Any]) -> Any:
        return keras.tree.map_structure(lambda name: features[name], self._inputs)

    def _build_weights(self) -> None:
        if not self.model.built:
            features, _ = next(iter(self._batches("train", 0)))
            self.model(self._arrange(features))
        if self._job.train.learning_rate:
            self.model.optimizer.learning_rate = self._job.train.learning_rate
        self.model.optimizer.build(self.model.trainable_variables)

    def _compiled(self, step: Any) -> Any:
        @tf.function(reduce_retracing=True)
        def run(features: dict[str, Any], labels: Any) -> None:
            self._strategy.run(step, args=((self._arrange(features), labels),))

        return run

    def _metrics(self, prefix: str) -> dict[str, float]:
        results = self.model.get_metrics_result()
        return {prefix + name: float(np.mean(value)) for name, value in results.items()}
