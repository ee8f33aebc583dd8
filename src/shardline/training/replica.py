"""One worker's copy of a Keras model, with its batches and its compiled steps.

`model.fit` does not run on several workers in Keras 3, so this calls the model's own
`train_step` and `test_step`. Every rank takes every step, and reads every variable.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline.cluster.job import Site
from shardline.dataset import Dataset
from shardline.errors import DataError
from shardline.feed import Feed
from shardline.feed.tf.steps import Stepper
from shardline.training.columns import columns_to_read, input_columns
from shardline.training.job import MisfitError, Place, Scoring, TrainJob
from shardline.training.misfit import FAILURES, Trial
from shardline.training.model import build_model, optimizers, prepare_optimizer
from shardline.training.session import Session
from shardline.training.strategy import claim_device, join_peers
from shardline.usercode.code import blame
from shardline.warning import warn


class Replica:
    def __init__(self, job: TrainJob, site: Site, place: Place, session: Session) -> None:
        self.device = claim_device(job.train.device)
        self._session = session
        self._strategy = join_peers(place, self.device)
        with self._strategy.scope():
            self.model = build_model(job, site, session.data)
        schema = session.data["train"].schema
        self._inputs = input_columns(self.model, job, schema)
        names = keras.tree.flatten(self._inputs)
        self._roles: dict[str, Any] = {"inputs": names, "label": job.train.label}
        self.columns = columns_to_read(job, schema, names)
        self._feed = self._training_feed(job.feed.format)
        self._validation = None
        if "validation" in session.data:
            self._validation = session.feed("validation", columns=self.columns)
        self._stepper = Stepper(self._step(self.model.train_step))
        self._evaluate = tf.function(self._step(self.model.test_step), reduce_retracing=True)
        with self._strategy.scope(), blame("building the model's weights"):
            batches = self.batches(0, 0)
            first = next(iter(batches))
            if not self.model.built:
                with self._explaining(lambda: first):
                    self.model(self._arrange(first[0]))
            prepare_optimizer(self.model, job.train)
        with blame("in the model's first step"), self._explaining(lambda: first):
            self._evaluate(first)  # creates the metrics' variables, for `state`
        for doubt in self._trial(first).doubts():
            warn(doubt)
        if self.model.jit_compile:
            session.progress(0, 0, _xla_note(batches.element_spec[0]))

    def batches(self, epoch: int, start: int) -> tf.data.Dataset:
        device = "/GPU:0" if self.device != "CPU" else None
        return self._feed.to_tf(epoch, start, **self._roles, device=device)

    def train(self, epoch: int, start: int, stop: int) -> Iterator[float]:
        """Take these steps of an epoch, and after each give the seconds that it waited."""
        step = start
        with self._explaining(lambda: next(iter(self.batches(epoch, step)))):
            for waited in self._stepper.run(self.batches(epoch, start), stop - start):
                yield waited
                step += 1

    def agree(self) -> None:
        """Average the statistics of batch normalisation, which Keras keeps per worker."""
        moving = [w for w in self.model.non_trainable_weights if w.name.startswith("moving_")]
        if self._session.world_size == 1 or not moving:
            return
        own = [tf.constant(weight.numpy()) for weight in moving]
        means = self._strategy.run(
            lambda: tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.MEAN, own)
        )
        for weight, mean in zip(moving, means, strict=True):
            weight.assign(mean)

    def validate(self) -> dict[str, float]:
        return {} if self._validation is None else self._measure("validation", self._validation)

    def score(self, scoring: Scoring, site: Site) -> dict[str, float]:
        """The metrics of a stored model's weights on a split."""
        self._session.data[scoring.split] = Dataset.open(scoring.rows)
        feed = self._session.feed(scoring.split, columns=self.columns)
        with blame("while scoring"):
            self.model.load_weights(site.store.checked(scoring.model))
            metrics = self._measure(scoring.split, feed)
        if not np.isfinite(loss := metrics.get(f"{scoring.split}_loss", 0)):
            raise DataError(f"the loss is {loss}. Check the split's labels, and its data for NaN.")
        return metrics

    def metrics(self) -> dict[str, float]:
        results = self.model.get_metrics_result()
        return {name: float(np.mean(value)) for name, value in results.items()}

    def state(self) -> list[keras.Variable]:
        """All that the next step depends on: weights, random seeds, the optimizer and metrics."""
        model = self.model
        optimizing = (variable for each in optimizers(model) for variable in each.variables)
        return [*model.variables, *optimizing, *model.metrics_variables]

    def _measure(self, split: str, feed: Feed) -> dict[str, float]:
        """Metrics over every row exactly once: rows that only fill up a batch are left out."""
        self.model.reset_metrics()
        for features, labels, valid in feed.to_tf(**self._roles):
            if rows := int(np.count_nonzero(valid)):
                batch = tf.nest.map_structure(lambda x, n=rows: x[:n], (features, labels))
                with self._explaining(lambda batch=batch: batch, f"in the split {split}, "):
                    self._evaluate(batch)
        return {f"{split}_{name}": value for name, value in self.metrics().items()}

    @contextmanager
    def _explaining(self, batch: Callable[..., Any], where: str = "") -> Iterator[None]:
        """An error inside becomes a short one, if it is because the model does not fit `batch`."""
        try:
            yield
        except FAILURES:
            with suppress(*FAILURES):  # the feed itself is what fails
                trial = self._trial(batch())
                if problem := self._strategy.extended.call_for_each_replica(trial.problem):
                    raise MisfitError(where + problem) from None
            raise

    def _trial(self, batch: Any) -> Trial:
        return Trial(self.model, self._inputs, self._roles["label"], *batch)

    def _training_feed(self, format: str) -> Any:
        session = self._session
        if format == "arrow":
            return session.feed(columns=self.columns)
        settings: dict[str, Any] = session.feed_settings() | {"columns": self.columns}
        feed = session.data["train"].tfrecord_feed(**settings)
        session.steps_per_epoch = feed.steps
        return feed

    def _step(self, method: Callable[[Any], object]) -> Callable[[Any], None]:
        """One of the model's steps as a function of a batch, through XLA if the model asks."""

        def step(batch: tuple[dict[str, Any], Any]) -> None:
            features, labels = batch
            self._strategy.run(method, args=((self._arrange(features), labels),))

        return tf.function(step, jit_compile=True) if self.model.jit_compile else step

    def _arrange(self, features: dict[str, Any]) -> Any:
        return keras.tree.map_structure(lambda name: features[name], self._inputs)


def _xla_note(features: dict[str, tf.TensorSpec]) -> str:
    varying = [name for name, spec in features.items() if not spec.shape[1:].is_fully_defined()]
    if not varying:
        return "XLA compiles the model's steps"
    return (
        f"XLA compiles the model's steps anew for each length of {', '.join(varying)}. "
        "To have fewer lengths, raise feed.pad_to_multiple"
    )
