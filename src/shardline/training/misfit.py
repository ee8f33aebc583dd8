"""Why a model fails on a batch: what it takes or gives, what the batch holds, and what to change.

An error of a compiled step holds pages of TensorFlow's frames. So the batch goes through the model
once more, eagerly and one part at a time, which shows the part that fails, in a line or two.
"""

import re
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

FAILURES = (ValueError, TypeError, tf.errors.InvalidArgumentError, tf.errors.UnimplementedError)

_LIBRARIES = tuple(str(Path(module.__file__).parent) for module in (keras, tf))
_BAD_ID = re.compile(r"indices\S* = (-?\d+) is not in \[0, (\d+)\)")
_BAD_LABEL = re.compile(r"label value of (-?\d+) which is outside the valid range of \[0, (\d+)\)")
_NOISE = re.compile(r"\x1b\[\d+m|\{\{.*?\}\} ?| ?\[Op:.*|Exception encountered when calling ")
_WIDTH = 300


@dataclass(frozen=True)
class Trial:
    """A model and a batch. `inputs` has column names, nested as the model takes them."""

    model: keras.Model
    inputs: Any
    label: str
    features: Mapping[str, tf.Tensor]
    labels: tf.Tensor

    def problem(self) -> str | None:
        """None if the two fit, or if the user's own code raises the error."""
        if type(self.model).train_step is not keras.Model.train_step:  # it may do anything
            return self._wrong_input()
        x = keras.tree.map_structure(lambda name: self.features[name], self.inputs)
        try:
            output = self.model(x)
        except FAILURES as error:
            if _is_users(error):
                return None
            return self._wrong_input() or self._wrong_id(error) or self._wrong_inside(error)
        try:
            self.model.compute_loss(x, self.labels, output)
            self.model.compute_metrics(x, self.labels, output)
        except FAILURES as error:
            return None if _is_users(error) else self._wrong_output(output, error)
        return None

    def doubts(self) -> Iterator[str]:
        """Misfits that Keras lets pass."""
        if miscounted := self._miscounted():
            yield miscounted
            return
        for name, taken in self._pairs():
            held = self.features[name]
            if "int" in taken.dtype and held.dtype.is_floating and np.any(held.numpy() % 1):
                yield (
                    f"the model's input {taken.name!r} takes {taken.dtype}, which cuts off the "
                    f"fractions of the column {name!r}. Give the `keras.Input` a float dtype."
                )

    def _pairs(self) -> list[tuple[str, keras.KerasTensor]]:
        """Each column with its `keras.Input`. A subclassed model declares none."""
        declared = getattr(self.model, "inputs", None) or ()
        return list(zip(keras.tree.flatten(self.inputs), declared, strict=False))

    def _miscounted(self) -> str | None:
        names, declared = keras.tree.flatten(self.inputs), getattr(self.model, "inputs", None)
        if not declared or len(declared) == len(names):
            return None
        return (
            f"the model takes {', '.join(each.name for each in declared)}, and train.inputs "
            f"lists {', '.join(names)}. List one column for each input."
        )

    def _wrong_input(self) -> str | None:
        if miscounted := self._miscounted():
            return miscounted
        for name, taken in self._pairs():
            held = self.features[name]
            if (held.dtype == tf.string) != (taken.dtype == "string"):
                advice = "Convert the column in a stage, or change the dtype of the `keras.Input`."
            elif _fits(held.shape[1:], taken.shape[1:]):
                continue
            else:
                advice = (
                    f"Give the `keras.Input` the shape {tuple(held.shape[1:])}, with None for a "
                    "length that varies, or reshape the column in a stage."
                )
            return (
                f"the model's input {taken.name!r} takes {_rows(taken)}, and the column {name!r} "
                f"holds {_rows(held)}. {advice}"
            )
        return None

    def _wrong_id(self, error: Exception) -> str | None:
        if not (found := _BAD_ID.search(str(error))):
            return None
        id_, size = map(int, found.groups())
        numbers = {name: c for name, c in self.features.items() if c.dtype != tf.string}
        holding = [repr(name) for name, column in numbers.items() if np.any(column.numpy() == id_)]
        where = f"the column {' or '.join(holding)} holds" if holding else "it is given"
        return (
            f"the model's embedding takes ids from 0 to {size - 1}, and {where} {id_}. Make the "
            "embedding's `input_dim` one more than the highest id, or map the ids into its range."
        )

    def _wrong_inside(self, error: Exception) -> str:
        held = ", ".join(f"{name!r} with {_rows(each)}" for name, each in self.features.items())
        return (
            f"the model cannot take the batch, which holds {held}. Change the model, the stages "
            f"or train.inputs, so that they agree. Keras says: {_gist(error)}"
        )

    def _wrong_output(self, output: Any, error: Exception) -> str:
        if found := _BAD_LABEL.search(str(error)):
            label, classes = map(int, found.groups())
            return (
                f"the model's output is for labels from 0 to {classes - 1}, and the column "
                f"{self.label!r} holds {label}. Give the last layer one output for each class, "
                "and number the classes from 0, as LabelIds does."
            )
        gives = " and ".join(map(_rows, keras.tree.flatten(output)))
        return (
            f"the model gives {gives}, and the label {self.label!r} holds {_rows(self.labels)}. "
            "Change the last layer, the loss or the metrics: a sparse one takes a class id for "
            "each row of scores, and most others take a label of the output's shape. "
            f"Keras says: {_gist(error)}"
        )


def _fits(held: tf.TensorShape, taken: tuple[int | None, ...]) -> bool:
    """Keras adds or removes a last axis of length 1."""
    shapes = [taken, (*taken, 1), *[taken[:-1]] * (taken[-1:] == (1,))]
    return any(held.is_compatible_with(shape) for shape in shapes)


def _rows(tensor: Any) -> str:
    return f"{keras.backend.standardize_dtype(tensor.dtype)} rows of shape {(*tensor.shape[1:],)}"


def _is_users(error: Exception) -> bool:
    return not traceback.extract_tb(error.__traceback__)[-1].filename.startswith(_LIBRARIES)


def _gist(error: Exception) -> str:
    """Without the arguments of each call, which Keras appends."""
    text = _NOISE.sub("", str(error)).partition("Arguments received by")[0]
    text = " ".join(text.split())
    return text[:_WIDTH] + "…" * (len(text) > _WIDTH)
