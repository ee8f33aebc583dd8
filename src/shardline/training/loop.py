"""The epochs of a Keras model on one worker: steps, validation, checkpoints and stopping."""

import math
import time
from pathlib import Path

import numpy as np

from shardline.config import Train
from shardline.digests import digest_bytes, digest_of
from shardline.errors import StageError
from shardline.feed import Timing
from shardline.training.job import Trained
from shardline.training.replica import Replica
from shardline.training.session import Session
from shardline.training.stopping import best_epoch, should_stop
from shardline.usercode.code import blame


class Loop:
    def __init__(self, train: Train, session: Session, replica: Replica) -> None:
        self._train, self._session, self._replica = train, session, replica
        self._rule = train.early_stopping
        self._best: list[np.ndarray] = []

    def run(self) -> Trained:
        session, model = self._session, self._replica.model
        epoch, step = self._resume()
        with blame("while training"):
            while self._steps_in(epoch) and not should_stop(session.history, self._rule):
                self._epoch(epoch, step)
                epoch, step = epoch + 1, 0
            model.optimizer.finalize_variable_values(model.trainable_weights)  # as `fit` ends
            kept = len(session.history) - 1
            if self._rule and self._best:
                kept = best_epoch(session.history, self._rule)
                model.set_weights(self._best)
            metrics = session.history[kept]
            if model.optimizer.use_ema:  # the weights are no longer those that were validated
                metrics = metrics | self._replica.validate()
            blob = session.store_model(model.save, ".keras")
        weights = digest_of([digest_bytes(w.numpy().tobytes()) for w in model.trainable_weights])
        history, device = session.history, self._replica.device
        return Trained(blob, metrics, history, session.speeds, device, weights)

    def _steps_in(self, epoch: int) -> int:
        each = self._session.steps_per_epoch
        return max(0, min(each, self._session.total_steps - epoch * each))

    def _epoch(self, epoch: int, start: int) -> None:
        session, replica, steps = self._session, self._replica, self._steps_in(epoch)
        if start == 0:
            replica.model.reset_metrics()
        began, waited, starting = time.perf_counter(), 0.0, 0.0
        for step, seconds in enumerate(replica.train(epoch, start, steps), start + 1):
            waited += seconds
            starting = starting or waited
            session.progress(epoch, step)
            if self._is_due(epoch, step):
                replica.agree()
                session.checkpoint(self._write, epoch, step)
        rows = (steps - start) * session.batch_size // session.world_size
        timing = Timing(rows, time.perf_counter() - began, waited, starting=starting)

        metrics = replica.metrics()
        if not math.isfinite(metrics.get("loss", 0)):
            raise StageError(
                f"the loss is {metrics['loss']} in epoch {epoch + 1}. Lower the learning rate, "
                "and check the data for NaN, and for labels that the model has no output for."
            )
        replica.agree()
        session.report(metrics | replica.validate(), timing if rows else None)
        rule = self._rule
        if rule and rule.restore_best and best_epoch(session.history, rule) == epoch:
            self._best = replica.model.get_weights()
        if steps == session.steps_per_epoch:
            session.checkpoint(self._write, epoch + 1, final=should_stop(session.history, rule))

    def _is_due(self, epoch: int, step: int) -> bool:
        """Within an epoch: every so many steps, and where `steps` ends the run."""
        done, every = epoch * self._session.steps_per_epoch + step, self._train.checkpoint_every
        due = done == self._session.total_steps or (every is not None and done % every == 0)
        return due and step < self._session.steps_per_epoch

    def _write(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, *(variable.numpy() for variable in self._replica.state()), *self._best)

    def _resume(self) -> tuple[int, int]:
        """Restore the checkpoint if there is one, and give the next epoch and step."""
        session = self._session
        workers = f"{session.world_size} worker{'s' * (session.world_size > 1)}"
        session.progress(0, 0, f"Training on {workers}, on {self._replica.device}")
        if (resume := session.resume) is None:
            return 0, 0
        variables = self._replica.state()
        with np.load(resume.path) as file:
            arrays = list(file.values())
        for variable, array in zip(variables, arrays, strict=False):
            variable.assign(array.view(variable.dtype))  # NumPy saves bfloat16 as raw bytes
        self._best = arrays[len(variables) :]
        note = f"Resuming after {resume.epoch} epochs and {resume.step} steps"
        session.progress(resume.epoch, resume.step, note)
        return resume.epoch, resume.step
