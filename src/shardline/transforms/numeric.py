"""Normalisation that is fitted on the training split. Both take `batch_format: numpy`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Batch = Mapping[str, np.ndarray]
Part = tuple[int, np.ndarray, np.ndarray]  # the count, the mean, and the squared deviations' sum


class Moments:
    """Fits the mean and the standard deviation of a column, for each entry of its last axis."""

    def __init__(self, column: str) -> None:
        self.column = column

    def partial(self, batch: Batch) -> Part:
        values = _numbers(batch, self.column)
        values = values.reshape(-1, values.shape[-1]) if values.ndim > 1 else values
        mean = values.mean(axis=0)
        return len(values), mean, np.square(values - mean).sum(axis=0)

    def merge(self, parts: list[Part]) -> Part:
        # Deviations stay exact where a sum of squares would cancel, as for large, close values.
        counts, means, squares = (np.array(column) for column in zip(*parts, strict=True))
        mean = np.average(means, axis=0, weights=counts)
        return counts.sum(), mean, squares.sum(axis=0) + counts @ np.square(means - mean)

    def finish(self, merged: Part) -> dict[str, Any]:
        count, mean, squares = merged
        return {"column": self.column, "mean": mean, "std": np.sqrt(np.divide(squares, count))}


def normalize(batch: Batch, moments: Mapping[str, Any]) -> Batch:
    """Scale the column of fitted `Moments` to mean 0 and deviation 1, as `float32`."""
    column, std = moments["column"], moments["std"]
    scaled = (_numbers(batch, column) - moments["mean"]) / np.where(std, std, 1)
    return {column: scaled.astype(np.float32)}


def _numbers(batch: Batch, column: str) -> np.ndarray:
    values = batch[column]
    numbers = np.array(values.tolist() if values.dtype == object else values, np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{column} holds a null, NaN or infinity. Fill it in an earlier stage")
    return numbers
