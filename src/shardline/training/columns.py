"""Which columns a Keras model takes."""

from collections.abc import Sequence
from typing import Any

import keras
import pyarrow as pa

from shardline.errors import ConfigError
from shardline.training.job import TrainJob


def input_columns(model: keras.Model, job: TrainJob, schema: pa.Schema) -> Any:
    """Column names, nested as the model takes its inputs: one name, a list or a dict of them."""
    masks = [f"{name}_mask" for name in schema.names if job.feed.masks]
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
    named = ", ".join(filter(None, keras.tree.flatten(names))) or "no names"
    raise ConfigError(
        f"the model's inputs ({named}) are not named after the columns ({', '.join(others)}). "
        "Name each `keras.Input` after its column, or list the columns under train.inputs."
    )


def columns_to_read(job: TrainJob, schema: pa.Schema, inputs: list[str]) -> Sequence[str] | None:
    """Those that give the inputs and the label, unless the config lists them. A hook sees all."""
    if job.feed.columns or job.hooks:
        return job.feed.columns
    wanted = {*inputs, job.train.label}
    return [name for name in schema.names if wanted & {name, f"{name}_mask"}]
