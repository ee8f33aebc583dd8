"""Takes a tf.data pipeline through a step, and measures how long the step waits for it."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.config import is_op_determinism_enabled


class Stepper:
    """Calls `step` on each element, and takes the next one from the dataset meanwhile.

    Taking an element costs about 0.15 ms even when it is ready. A loop that does so between its
    steps, as `model.fit` does, leaves the device idle for that long.
    """

    def __init__(self, step: Callable[[Any], object]) -> None:
        @tf.function
        def whole_step(element: Any) -> tf.Tensor:
            step(element)
            return tf.constant(0)  # a function's result stands for all that it does

        @tf.function
        def step_and_take(elements: Any, current: Any) -> tuple[tf.Tensor, Any]:
            following = elements.get_next_as_optional()
            with tf.control_dependencies([whole_step(current.get_value())]):
                done = _now()
            with tf.control_dependencies([done, following.has_value()]):
                return _now() - done, following

        self._step_and_take = step_and_take

    def run(self, dataset: tf.data.Dataset, steps: int) -> Iterator[float]:
        """After each of the first `steps` steps, the seconds spent waiting for input."""
        began, elements = time.perf_counter(), iter(dataset)
        current = elements.get_next_as_optional()
        first = time.perf_counter() - began
        for _ in range(steps):
            waited, current = self._step_and_take(elements, current)
            yield first + float(waited)
            first = 0


def _now() -> tf.Tensor:
    """Op determinism forbids TensorFlow's own clock. Python's costs more, as it takes the GIL."""
    if is_op_determinism_enabled():
        return tf.numpy_function(time.perf_counter, [], tf.float64)
    return tf.timestamp()
