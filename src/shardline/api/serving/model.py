"""A bundle's Keras model. Importing this loads TensorFlow."""

import inspect
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import keras
import numpy as np

from shardline.api.serving.code import Code
from shardline.api.serving.description import Model
from shardline.feed import Batch
from shardline.usercode.code import blame


class ServedModel:
    def __init__(self, folder: Path, model: Model) -> None:
        self._code = model.code and Code(folder, model.code)
        with blame("Loading the model"):
            own = _defined_by(self._code) if self._code else {}
            # The scope outranks Keras's registry, where another bundle may have the same names.
            with self._running(), keras.saving.custom_object_scope(own):
                self.keras = keras.saving.load_model(
                    folder / model.file, custom_objects=own, compile=False, safe_mode=False
                )

    def predict(self, batches: Iterable[Batch], inputs: Any) -> np.ndarray:
        """If the output's width differs between batches, zeros pad it to the widest."""
        outputs = [self._predict(batch, inputs) for batch in batches]
        widest = np.max([output.shape[1:] for output in outputs], axis=0).astype(int)
        gaps = ([(0, gap) for gap in (0, *(widest - output.shape[1:]))] for output in outputs)
        return np.concatenate(list(map(np.pad, outputs, gaps)))

    def _predict(self, batch: Batch, inputs: Any) -> np.ndarray:
        with blame("In the model"), self._running():
            features = keras.tree.map_structure(lambda name: batch[name], inputs)
            [output] = keras.tree.flatten(self.keras.predict_on_batch(features))
        return output

    def _running(self) -> AbstractContextManager[None]:
        return self._code.running() if self._code else nullcontext()


def _defined_by(code: Code) -> dict[str, Any]:
    """The code's own classes and functions, under the names that a .keras file has for them."""
    with code.running():
        code.load()
    return {
        name: value
        for module in code.imported.values()
        for value in vars(module).values()
        if inspect.isclass(value) or inspect.isfunction(value)
        if value.__module__ == module.__name__
        for name in (value.__name__, keras.saving.get_registered_name(value))
    }
