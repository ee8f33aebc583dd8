"""The user's Keras model, built and checked before the first step."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import keras

from shardline.cluster.job import Site
from shardline.config import Schedule, Train
from shardline.dataset import Dataset
from shardline.errors import ConfigError
from shardline.training.job import TrainJob
from shardline.usercode.code import blame


@contextmanager
def precision(name: str) -> Iterator[None]:
    """Layers that are made inside compute in this precision."""
    before = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy(name)
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(before)


@contextmanager
def _xla_on_request() -> Iterator[None]:
    """Inside, `jit_compile="auto"` means no XLA, which would compile for every padded length.

    Keras resolves "auto" in `compile`, to True on a GPU, and keeps no trace of what was asked.
    """
    keras.Model._resolve_auto_jit_compile = lambda _: False
    try:
        yield
    finally:
        del keras.Model._resolve_auto_jit_compile  # it inherits the real one


def build_model(job: TrainJob, site: Site, data: Mapping[str, Dataset]) -> keras.Model:
    """Call the builder, with the datasets if it has a parameter `data`."""
    builder, keywords = job.code.load(site)
    if "data" in inspect.signature(builder).parameters:
        keywords = {"data": data, **keywords}
    keras.utils.set_random_seed(job.feed.seed)
    with blame(f"building {job.code.target}"), _xla_on_request():
        model = builder(**keywords)
    if not isinstance(model, keras.Model) or getattr(model, "optimizer", None) is None:
        raise ConfigError(f"{job.code.target} must return a Keras model after `model.compile`.")
    if len(getattr(model, "outputs", None) or ()) > 1:
        raise ConfigError(
            "the model has several outputs, and there is one train.label. Join the outputs, or "
            "train it with your own `train.function`."
        )
    policies = {layer.dtype_policy.name for layer in model.layers} or {model.dtype_policy.name}
    if job.train.precision != "float32" and job.train.precision not in policies:
        raise ConfigError(
            f"train.precision is {job.train.precision}, and no layer uses it. A loaded model keeps "
            "its own: build the layers anew, and load only the weights."
        )
    with blame("describing the model for its .keras file"):
        keras.saving.serialize_keras_object(model)  # fails now, and not after the last epoch
    return model


def prepare_optimizer(model: keras.Model, train: Train) -> None:
    rate = train.learning_rate
    if isinstance(rate, Schedule):
        schedules = keras.optimizers.schedules
        if not hasattr(schedules, rate.schedule):
            known = ", ".join(name for name in dir(schedules) if "Decay" in name)
            raise ConfigError(f"there is no schedule {rate.schedule!r}. Keras has {known}.")
        rate = getattr(schedules, rate.schedule)(**rate.args)
    if rate is not None:
        model.optimizer.learning_rate = rate
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    if not all(optimizer.built for optimizer in optimizers(model)):
        raise ConfigError(
            "the model holds a second optimizer whose state a checkpoint would miss. Call its "
            "`build(variables)` in the builder."
        )


def optimizers(model: keras.Model) -> list[keras.Optimizer]:
    """The compiled one, and any others that the model holds for a `train_step` of its own."""
    others = (value for value in vars(model).values() if isinstance(value, keras.Optimizer))
    return list(dict.fromkeys([model.optimizer, *others]))
