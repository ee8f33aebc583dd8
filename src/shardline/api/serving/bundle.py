"""A loaded bundle: raw rows in, and what training saw or the model's output out."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from shardline.api.serving.batches import Batcher
from shardline.api.serving.description import Description
from shardline.api.serving.inputs import read_rows
from shardline.api.serving.maps import ServedMap, run, typed, types_of, values_of
from shardline.errors import ConfigError, DataError
from shardline.formats.arrays import take_values
from shardline.formats.arrow import read_arrow
from shardline.formats.python import to_python
from shardline.formats.schema import empty_table
from shardline.formats.values import decode_value
from shardline.startup import quiet_tensorflow

if TYPE_CHECKING:
    from shardline.api.serving.model import ServedModel


def load_bundle(folder: str | os.PathLike[str]) -> "Bundle":
    """Open a folder that `bundle` wrote. That runs its code, so trust it as you would a package.

    served = load_bundle("served")
    served.class_names(served.predict({"text": ["Loved it."]}))
    """
    return Bundle(Path(folder).resolve())


class Bundle:
    """A pipeline's stages and model. Each method gives a row for each row, in order.

    Rows are a dict of columns, a list of dicts, a DataFrame or an Arrow table. They need the
    columns in `inputs`. `version` is that of the pipeline when it was bundled.
    """

    def __init__(self, folder: Path) -> None:
        self._description = description = Description.read(folder)
        self._columns = columns = description.columns
        self._made, given = types_of(columns.made), types_of(columns.given)
        self._stand_ins = {}
        if columns.stand_ins:
            self._stand_ins = values_of(read_arrow(folder / columns.stand_ins)[:1])
        self._given = {
            name: kind
            for name, kind in given.items()
            if name in columns.required or name not in (*self._stand_ins, *columns.withheld)
        }
        self.folder, self.version = folder, description.version
        self.inputs = pa.schema({name: given[name] for name in columns.required})
        self.passed_over = description.passed_over
        self.classes: list[Any] | None = None
        if description.classes:
            self.classes = decode_value((folder / description.classes).read_bytes())
        self.maps = [ServedMap(folder, stage) for stage in description.maps]
        self._batcher = Batcher(folder, description.batching)

    def transform(self, rows: Any) -> dict[str, list[Any]]:
        """The columns as the last stage gave them in training, less the label."""
        made, withheld = values_of(self._run(rows)), self._columns.withheld
        return {name: to_python(column) for name, column in made.items() if name not in withheld}

    def batch(self, rows: Any) -> dict[str, np.ndarray]:
        """The same columns as one batch of arrays, padded or collated as the feed does it."""
        if not len(table := self._run(rows)):
            raise DataError("There are no rows. A batch needs at least one.")
        batch = self._batcher.one(table)
        withheld = {name + end for name in self._columns.withheld for end in ("", "_mask")}
        return {name: array for name, array in batch.items() if name not in withheld}

    def predict(self, rows: Any) -> np.ndarray:
        """The model's output. The first call loads TensorFlow."""
        model = self._description.model
        if model is None or model.inputs is None:
            why = f"cannot call the model in {self.model_file}" if model else "has no model"
            raise ConfigError(f"This bundle {why}. Give your model the result of `batch`.")
        if not len(table := self._run(rows)):
            return np.empty((0, *model.output_shape), np.float32)
        return self._model.predict(self._batcher(table), model.inputs)

    def class_names(self, output: Any) -> list[Any]:
        """The likeliest class for each row of what `predict` gave."""
        if self.classes is None:
            raise ConfigError(
                "This bundle knows no class names, as no fit such as `LabelIds` made its label. "
                "Use `output.argmax(-1)` for the ids."
            )
        scores, count = np.asarray(output), len(self.classes)
        if scores.ndim < 2 or scores.shape[-1] != count:
            raise DataError(
                f"The output has the shape {scores.shape}, and there are {count} classes. Give a "
                "score for each class in each row, or pick from `classes` yourself."
            )
        return np.fromiter(self.classes, object)[scores.argmax(-1)].tolist()

    @property
    def model_file(self) -> Path | None:
        model = self._description.model
        return self.folder / model.file if model else None

    def __repr__(self) -> str:
        needs = ", ".join(self.inputs.names) or "any columns"
        return f"<Bundle of {self._description.pipeline} at {self.folder}, which takes {needs}>"

    @cached_property
    def _model(self) -> "ServedModel":
        quiet_tensorflow()
        from shardline.api.serving.model import ServedModel

        assert self._description.model is not None
        self._description.checked(self.folder, self._description.model.file)
        return ServedModel(self.folder, self._description.model)

    def _run(self, rows: Any) -> pa.Table:
        values = read_rows(rows, self._given, self._columns.required)
        count = len(next(iter(values.values())))
        if not count:  # no function is ever called without rows
            absent = self._given.keys() - values.keys()
            return empty_table(pa.schema({n: t for n, t in self._made.items() if n not in absent}))
        for name, value in self._stand_ins.items():
            values[name] = value if count == 1 else take_values(value, np.zeros(count, np.int64))
        return typed(run(self.maps, values), self._made)
