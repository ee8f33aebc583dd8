"""Thumbnails of the values that are pictures: encoded images, and arrays of pixels."""

import base64
import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.formats.shapes import axes_of, is_array

SIDE = 96
MAX_PIXELS = 50_000_000  # a larger image is not decoded for a thumbnail
_SMALLEST_SIDE = 8
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


@dataclass(frozen=True)
class Thumbnail:
    uri: str


def thumbnail(cell: pa.Scalar) -> str | None:
    """A `data:` URI of a small PNG, or None if the value is no picture."""
    from PIL import Image, ImageOps

    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        if (encoded := _encoded(cell)) is not None:
            image: Any = Image.open(io.BytesIO(encoded), formats=_FORMATS)
        elif (pixels := _pixels(cell)) is not None:
            image = Image.fromarray(pixels)
        else:
            return None
        if image.width * image.height > MAX_PIXELS:
            return None
        image.thumbnail((SIDE, SIDE))
        small = io.BytesIO()
        ImageOps.exif_transpose(image).convert("RGBA").save(small, "PNG", icc_profile=None)
        return f"data:image/png;base64,{base64.b64encode(small.getvalue()).decode()}"
    return None


def _encoded(cell: pa.Scalar) -> bytes | None:
    """Bytes, alone or in the struct that `datasets` keeps an image in."""
    if isinstance(cell, pa.StructScalar) and cell.is_valid and "bytes" in cell.type.names:
        cell = cell["bytes"]
    is_bytes = isinstance(cell, pa.BinaryScalar) and not isinstance(cell, pa.StringScalar)
    return cell.as_py() if is_bytes else None


def _pixels(cell: pa.Scalar) -> np.ndarray | None:
    """Bytes or floats of shape (height, width), perhaps with 1, 3 or 4 channels at either end."""
    if not cell.is_valid or not _holds_pixels(cell.type):
        return None
    array = cell.to_numpy() if isinstance(cell, pa.FixedShapeTensorScalar) else cell.as_py()
    array = np.asarray(array, axes_of(cell.type)[1].to_pandas_dtype())
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim < 2 or min(array.shape[:2]) < _SMALLEST_SIDE:
        return None
    if array.shape[2:] not in ((), (1,), (3,), (4,)):
        return None
    if array.dtype != np.uint8:  # scaled or normalised, so stretched to the whole range
        array = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        array = (255 * (array - array.min()) / (np.ptp(array) or 1)).astype(np.uint8)
    return array[..., 0] if array.shape[2:] == (1,) else array


def _holds_pixels(kind: pa.DataType) -> bool:
    axes, scalar = axes_of(kind)
    is_level = pa.types.is_uint8(scalar) or pa.types.is_floating(scalar)
    return is_array(kind) and is_level and len(axes) in (2, 3)
