"""The user's Keras model: how it is built, and which columns it takes."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import keras
import pyarrow as pa

from shardline.config import Schedule, Train
from shardline.dataset import Dataset
from shardline.errors import ConfigError
from shardline.execution.job import Site
from shardline.execution.user_code import blame
from shardline.formats.schema import is_text
from shardline.training.job import TrainJob


@contextmanager
def precision(name: str) -> Iterator[None]:
    """Layers that are made inside compute in this precision."""
    before = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy(name)
    try:
        yield
    finally:
        keras.mixed_precision.set_global_policy(before)


def build_model(job: TrainJob, site: Site, data: Mapping[str, Dataset]) -> keras.Model:
    """Call the builder, with the datasets if it has a parameter `data`."""
    builder, keywords = job.code.load(site)
    if "data" in inspect.signature(builder).parameters:
        keywords = {"data": data, **keywords}
    keras.utils.set_random_seed(job.feed.seed)
    with blame(f"building {job.code.target}"):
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


def input_columns(model: keras.Model, job: TrainJob, schema: pa.Schema) -> Any:
    """Column names, nested as the model takes its inputs: one name, a list or a dict of them."""
    masks = [f"{name}_mask" for name in schema.names if job.feed.masks]
    if not job.hooks:  # which may add and change columns
        _check_columns(job.train, schema, masks)
    sequential = isinstance(model, keras.Sequential) and model.built and len(model.inputs) == 1
    takes = model.inputs[0] if sequential else getattr(model, "input", None)
    if given := job.train.inputs:
        if isinstance(takes, list | tuple):
            return list(given)
        if isinstance(takes, dict) and len(takes) == len(given) == 1:
            return dict.fromkeys(takes, given[0])
        if isinstance(takes, dict) or len(given) > 1:
            return {name: name for name in given}
        return given[0]
    if isinstance(takes, dict):
        names = {name: name for name in takes}
    else:
        names = keras.tree.map_structure(lambda tensor: getattr(tensor, "name", None), takes)
    others = [name for name in schema.names if name != job.train.label]
    if {*others, *masks}.issuperset(keras.tree.flatten(names)):
        return names
    if len(others) == 1 and not keras.tree.is_nested(names) and "collate" not in job.hooks:
        return others[0]
    raise ConfigError(
        f"the model's inputs are not named after the columns ({', '.join(others)}). "
        "Name each `keras.Input` after its column, or list the columns under train.inputs."
    )


def _check_columns(train: Train, schema: pa.Schema, masks: list[str]) -> None:
    for key, named in (("label", [train.label]), ("inputs", train.inputs or ())):
        if unknown := set(named).difference(schema.names, masks):
            raise ConfigError(
                f"train.{key} names {min(unknown)!r}, and the columns are: "
                f"{', '.join(schema.names)}."
            )
    if train.label in schema.names and is_text(schema.field(train.label).type):
        raise ConfigError(
            f"the label {train.label!r} is text. Turn it into ids in a stage, as LabelIds does."
        )
