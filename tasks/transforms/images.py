"""Transforms for images."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageOps


def decode(
    batch: Mapping[str, list[Any]],
    height: int,
    width: int,
    mode: str = "RGB",
    column: str = "image",
) -> dict[str, np.ndarray]:
    """From image files' bytes to `uint8` tensors of height × width × channels.

    An image is turned upright, scaled until it covers the size, and cropped in the middle.
    """
    pixels = [np.atleast_3d(_fitted(file, (width, height), mode)) for file in batch[column]]
    return {column: np.stack(pixels)}


def _fitted(file: bytes | dict[str, bytes], size: tuple[int, int], mode: str) -> np.ndarray:
    data = file["bytes"] if isinstance(file, dict) else file  # as `datasets` stores an image
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode.startswith("I;16"):  # Pillow would clip these to white, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(ImageOps.fit(image.convert(mode), size))


def shift_and_flip(
    batch: dict[str, np.ndarray], rng: np.random.Generator, pixels: int = 2, column: str = "image"
) -> dict[str, np.ndarray]:
    """For `feed.augment`: move each image by up to `pixels`, and mirror half of them."""
    images = batch[column]
    _, height, width, _ = images.shape
    padded = np.pad(images, [(0, 0), (pixels, pixels), (pixels, pixels), (0, 0)], mode="edge")
    views = np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(1, 2))
    top, left = rng.integers(0, 2 * pixels + 1, (2, len(images)))
    moved = views[np.arange(len(images)), top, left].transpose(0, 2, 3, 1)
    mirrored = rng.random((len(images), 1, 1, 1)) < 0.5
    return {**batch, column: np.where(mirrored, moved[:, :, ::-1], moved)}
