"""Generators, for sources in a format that Shardline does not read itself."""

import gzip
from collections.abc import Iterator
from typing import Any

import numpy as np


def idx_images(images: str, labels: str) -> Iterator[dict[str, Any]]:
    """The rows of a pair of gzipped IDX files, as MNIST and Fashion-MNIST come."""
    for image, label in zip(_read_idx(images), _read_idx(labels), strict=True):
        yield {"image": image[..., np.newaxis], "label": int(label)}


def _read_idx(path: str) -> np.ndarray:
    with gzip.open(path) as file:
        magic = file.read(4)
        if magic[:3] != b"\x00\x00\x08":
            raise ValueError(f"{path} is not an IDX file of unsigned bytes")
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4")
        return np.frombuffer(file.read(), np.uint8).reshape(shape)
