"""The user's Keras model: how it is built, and which columns it takes."""

import inspect
from collections.abc import Mapping
from typing import Any

import keras
import pyarrow as pa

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
    with job.code.running(site), blame(f"building {job.code.target}"):
        model = builder(**keywords)
    if not isinstance(model, keras.Model) or getattr(model, "optimizer", None) is None:
        raise ConfigError(f"{job.code.target} must return a Keras model after `model.compile`.")
    with blame("describing the model for its .keras file"):
        keras.saving.serialize_keras_object(model)  # fails now, and not after the last epoch
    return model


def input_columns(model: keras.Model, job: TrainJob, schema: pa.Schema) -> Any:
    """Column names, nested as the model takes its inputs: one name, a list or a dict of them."""
    columns = schema.names
    masks = [f"{name}_mask" for name in columns if job.feed.masks]
    for key, named in (("label", [job.train.label]), ("inputs", job.train.inputs or ())):
        if unknown := set(named).difference(columns, masks):
            raise ConfigError(
                f"train.{key} names {min(unknown)!r}, and the columns are: {', '.join(columns)}."
            )
    if is_text(schema.field(job.train.label).type):
        raise ConfigError(
            f"the label {job.train.label!r} is text. Turn it into ids in a stage, as LabelIds does."
        )
    others = [name for name in columns if name != job.train.label]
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
    if {*others, *masks}.issuperset(keras.tree.flatten(names)):
        return names
    if len(others) == 1 and not keras.tree.is_nested(names):
        return others[0]
    raise ConfigError(
        f"the model's inputs are not named after the columns ({', '.join(others)}). "
        "Name each `keras.Input` after its column, or list the columns under train.inputs."
    )
