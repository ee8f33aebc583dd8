"""The user's Keras model: how it is built, and which columns it takes."""

import inspect
from collections.abc import Mapping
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


def build_model(job: TrainJob, site: Site, data: Mapping[str, Dataset]) -> keras.Model:
    """Call the builder, with the datasets if it has a parameter `data`."""
    builder, keywords = job.code.load(site)
    if "data" in inspect.signature(builder).parameters:
        keywords = {"data": data, **keywords}
    keras.utils.set_random_seed(job.feed.seed)
    keras.mixed_precision.set_global_policy(job.train.precision)
    with blame(f"building {job.code.target}"):
        model = builder(**keywords)
    if not isinstance(model, keras.Model) or getattr(model, "optimizer", None) is None:
        raise ConfigError(f"{job.code.target} must return a Keras model after `model.compile`.")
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


def input_columns(model: keras.Model, job: TrainJob, schema: pa.Schema) -> Any:
    """Column names, nested as the model takes its inputs: one name, a list or a dict of them."""
    masks = [f"{name}_mask" for name in schema.names if job.feed.masks]
    if not job.hooks:  # which may add and change columns
        _check_columns(job.train, schema, masks)
    takes = getattr(model, "input", None)
    if given := job.train.inputs:
        if isinstance(takes, list | tuple):
            return list(given)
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
