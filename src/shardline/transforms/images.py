"""Transforms for images."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

BITS_PER_SAMPLE, SAMPLE_FORMAT = 258, 339  # TIFF's tags


def decode(
    batch: Mapping[str, list[Any]],
    height: int,
    width: int,
    mode: str = "RGB",
    column: str = "image",
    levels: Sequence[float] | None = None,
) -> dict[str, np.ndarray]:
    """From image files' bytes to `uint8` tensors of height × width × channels.

    An image is turned upright, scaled until it covers the size, and cropped in the middle.
    `levels` are the values of black and white in grey images of more than 8 bits.
    """
    pixels = []
    for row, file in enumerate(batch[column]):
        try:
            pixels.append(np.atleast_3d(_fitted(file, (width, height), mode, levels)))
        except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
            why = "it is no image" if isinstance(error, UnidentifiedImageError) else error
            raise ValueError(f"{_name(batch, row, file)} cannot be decoded: {why}") from None
    return {column: np.stack(pixels)}


def _name(batch: Mapping[str, list[Any]], row: int, file: Any) -> str:
    path = file.get("path") if isinstance(file, dict) else None
    return path or (batch["path"][row] if "path" in batch else f"image {row + 1} of these rows")


def _fitted(
    file: Any, size: tuple[int, int], mode: str, levels: Sequence[float] | None
) -> np.ndarray:
    data = file["bytes"] if isinstance(file, dict) else file  # as `datasets` stores an image
    opened = Image.open(io.BytesIO(data))
    image = ImageOps.exif_transpose(opened)
    is_kept = mode in ("I", "F") and image.mode in ("I", mode) and not levels
    if image.mode.startswith(("I", "F")) and not is_kept:  # Pillow would clip these, not scale them
        image = Image.fromarray(_eight_bits(np.asarray(image), opened, levels))
    return np.asarray(ImageOps.fit(image.convert(mode), size))


def _eight_bits(
    values: np.ndarray, file: Image.Image, levels: Sequence[float] | None
) -> np.ndarray:
    tags = getattr(file, "tag_v2", {})
    if values.dtype == np.int32 and tags and tags.get(SAMPLE_FORMAT, (1,))[0] == 1:
        values = values.view(np.uint32)  # Pillow reads unsigned numbers as signed
    if levels:
        black, white = levels
    elif file.mode == "F":
        black, white = 0, 1
    elif file.mode == "I" and file.format != "PPM":  # signed or 32 bits: rarely the full range
        black, white = 0, 255
    else:
        black, white = 0, 2 ** tags.get(BITS_PER_SAMPLE, (16,))[0] - 1
    if not black <= values.min() <= values.max() <= white or black == white:
        raise ValueError(
            f"its values run from {values.min()} to {values.max()}, and only {black} to {white} "
            "fit. Give the values of black and white, as in `args: {levels: [0, 65535]}`"
        )
    steps = white - black + (values.dtype.kind != "f")
    return np.minimum((values.astype(np.float64) - black) * 256 / steps, 255).astype(np.uint8)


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
