"""Fitted values as JSON that gives back what was put in: no pickle, and no key turned to text."""

import base64
import json
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from shardline.errors import DataError

_TAG = "$"
_DEFAULTS = {kind.__name__: kind for kind in (int, float, str, list, set, dict, Counter)}
MAX_DEPTH = 64


def encode_value(value: Any) -> bytes:
    return json.dumps(_to_json(value, 0)).encode()


def decode_value(text: bytes) -> Any:
    return json.loads(text, object_hook=_from_json)


def _to_json(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise DataError(f"the fitted value nests over {MAX_DEPTH} deep. Flatten it.")

    def each(items: Any) -> list[Any]:
        return [_to_json(item, depth + 1) for item in items]

    match value:
        case np.generic() if value.dtype.char in "Mmg":  # `item` changes times and long floats
            return {_TAG: "scalar", "array": _to_json(np.asarray(value), depth)}
        case np.generic():
            return _to_json(value.item(), depth)
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case Counter():
            return {_TAG: "counter", "keys": each(value), "values": each(value.values())}
        case defaultdict(default_factory=factory) if factory is not None:
            if factory not in _DEFAULTS.values():
                raise DataError(
                    "the fitted value holds a defaultdict whose default cannot be stored. Use "
                    f"one of {', '.join(_DEFAULTS)}, or return a dict and read it with `get`."
                )
            items = _to_json(dict(value), depth)
            return {_TAG: "defaultdict", "default": factory.__name__, "items": items}
        case dict() if _TAG not in value and all(isinstance(key, str) for key in value):
            return dict(zip(value, each(value.values()), strict=True))
        case dict():
            return {_TAG: "dict", "keys": each(value), "values": each(value.values())}
        case tuple():
            return {_TAG: "tuple", "items": each(value)}
        case set() | frozenset():
            return {_TAG: "set", "items": sorted(each(value), key=json.dumps)}
        case bytes():
            return {_TAG: "bytes", "data": base64.b64encode(value).decode()}
        case np.ma.MaskedArray():
            data, mask = each([value.filled(), np.ma.getmaskarray(value)])
            return {_TAG: "masked", "data": data, "mask": mask}
        case np.ndarray() if value.dtype.kind not in "OV" and value.dtype.isbuiltin != 2:
            data = base64.b64encode(value.tobytes()).decode()
            return {_TAG: "array", "dtype": value.dtype.str, "shape": value.shape, "data": data}
    raise DataError(
        f"the type {type(value).__name__} cannot be stored in a fitted value. Return numbers, "
        "text, bytes and NumPy arrays, in lists, tuples, sets and dicts. For a torch tensor use "
        "`.float().numpy()`, and for bfloat16 `.astype(np.float32)`."
    )


def _from_json(data: dict[str, Any]) -> Any:
    match data.get(_TAG):
        case "counter":
            return Counter(_mapping(data))
        case "defaultdict":
            return defaultdict(_DEFAULTS[data["default"]], data["items"])
        case "dict":
            return _mapping(data)
        case "tuple":
            return tuple(data["items"])
        case "set":
            return set(map(_hashable, data["items"]))
        case "bytes":
            return base64.b64decode(data["data"])
        case "scalar":
            return data["array"][()]
        case "masked":
            return np.ma.MaskedArray(data["data"], data["mask"])
        case "array":
            raw = bytearray(base64.b64decode(data["data"]))
            return np.frombuffer(raw, data["dtype"]).reshape(data["shape"])
    return data


def _mapping(data: dict[str, Any]) -> dict[Any, Any]:
    return dict(zip(map(_hashable, data["keys"]), data["values"], strict=True))


def _hashable(key: Any) -> Any:
    """Both kinds of set are stored alike. One that is in a key or in another set was frozen."""
    if isinstance(key, tuple):
        return tuple(map(_hashable, key))
    return frozenset(key) if isinstance(key, set) else key
