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
