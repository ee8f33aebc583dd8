"""The trained model's place in a bundle: its file, the columns that it takes, and its own code."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from shardline.api.bundling.packing import Packer
from shardline.api.serving.batches import Batcher
from shardline.api.serving.description import Batching, Model
from shardline.errors import ConfigError, StageError
from shardline.formats.arrays import take_rows
from shardline.stages.calling.failures import isolating
from shardline.store import Blob
from shardline.training.job import TrainJob
from shardline.usercode.code import blame

if TYPE_CHECKING:
    from shardline.api.serving.model import ServedModel

_ADVICE = (
    "Define each layer of your own as a class at the top of a module, in place of a `Lambda` or a "
    "class inside a function."
)


class PackedModel:
    """The model in a bundle. `features` are its input columns, known only for a Keras model."""

    def __init__(self, packer: Packer, job: TrainJob, blob: Blob, schema: pa.Schema) -> None:
        self.model = Model(file=packer.blob(blob, f"model{Path(blob.path).suffix}"))
        self.features: list[str] | None = None
        self._packer = packer
        if self.model.file.endswith(".keras"):
            try:
                self._loaded = self._load(job)
                with blame("Loading the model"):
                    self._find_inputs(job, schema)
            except StageError as error:
                raise ConfigError(f"The model cannot be served. {error}\n{_ADVICE}") from None

    def try_on(self, rows: pa.Table, batching: Batching) -> None:
        """Notes the shape of the model's output. A model that fails on every row is refused."""
        if self.features is None:
            return
        batcher = Batcher(self._packer.folder, batching)

        def predict(some: np.ndarray) -> np.ndarray:
            return self._loaded.predict(batcher(take_rows(rows, some)), self.model.inputs)

        for _, result in isolating(predict, np.arange(len(rows)), retries=0, isolates=True):
            if not isinstance(result, Exception):
                self.model.output_shape = result.shape[1:]
                return
        raise ConfigError(
            f"The model cannot be served: it fails on the rows from the stages. {result}\n{_ADVICE}"
        )

    def _load(self, job: TrainJob) -> "ServedModel":
        from shardline.api.serving.model import ServedModel

        self._packer.libraries.add(("keras",))
        with zipfile.ZipFile(self._packer.folder / self.model.file) as archive:
            if any(_own_objects(json.loads(archive.read("config.json")))):
                self.model.code = self._packer.code(job.train)
        return ServedModel(self._packer.folder, self.model)

    def _find_inputs(self, job: TrainJob, schema: pa.Schema) -> None:
        from keras import tree

        from shardline.training.columns import input_columns

        try:
            self.model.inputs = input_columns(self._loaded.keras, job, schema)
        except ConfigError:
            if job.train.function:  # which fed the model in a way of its own
                return
            raise
        self.features = tree.flatten(self.model.inputs)


def _own_objects(config: Any) -> Iterator[bool]:
    """For each object in a model's description, whether it comes from outside Keras."""
    if isinstance(config, dict):
        if "class_name" in config and "module" in config:
            yield not f"{config['module']}.".startswith("keras.")
        config = [value for key, value in config.items() if key != "compile_config"]
    if isinstance(config, list):
        for item in config:
            yield from _own_objects(item)
