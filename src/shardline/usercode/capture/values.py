"""Values as Python expressions where that is short, and as pickles where it is not."""

import collections
import functools
import io
import math
import os
import pickle
import re
import typing
from collections.abc import Callable
from pathlib import Path
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

from shardline.lineage.importing.captured import value_suffix
from shardline.lineage.reach.values import UnhashableError, digest_value
from shardline.usercode.capture.addresses import UncapturableError

MAX_BYTES = 64 << 20
"""The most that the pickles of one callable may hold."""

_MAX_ITEMS = 200
_MAX_TEXT = 2000
_CONTAINERS = (list, tuple, set, frozenset, dict)
_LRU_CACHE = type(functools.cache(len))
_BUILD_IT = "Make it inside the function, or in the __init__ of a class that you give as the stage"

Express = Callable[[Any], str]


def restorer(express: Express) -> str:
    """The source of the function by which a captured module reads its pickles."""
    return f'''def _restore(name, code):
    """A captured value. `code` has the functions and classes that it holds."""
    with {express(Path)}(__file__).with_suffix(f"{value_suffix("{name}")}").open("rb") as file:
        reader = {express(pickle)}.Unpickler(file)
        reader.persistent_load = code.get
        return reader.load()'''


def literal(value: Any) -> str | None:
    kind = type(value)
    if value is None or value is ... or kind is bool or (kind is float and math.isfinite(value)):
        return repr(value)
    if (kind is int and value.bit_length() < _MAX_TEXT) or (
        kind in (str, bytes) and len(value) < _MAX_TEXT
    ):
        return repr(value)
    return None


def expression(value: Any, express: Express) -> str | None:
    """An expression that builds the value from its parts, or None if its type has no such form."""

    def call(function: Any, /, *arguments: Any, **keywords: Any) -> str:
        given = list(map(express, arguments))
        if all(map(str.isidentifier, keywords)):
            given += [f"{name}={express(each)}" for name, each in keywords.items()]
        else:
            given.append(f"**{express(keywords)}")
        return f"{express(function)}({', '.join(given)})"

    kind = type(value)
    if kind in _CONTAINERS:
        return _container(value, express) if _is_small(value) else None
    if kind is float:
        return call(float, repr(value))
    if kind is re.Pattern:
        flags = value.flags & ~re.UNICODE.value
        return call(re.compile, value.pattern, *[flags] * bool(flags))
    if kind is type(Path()):
        return call(Path, str(value))
    if kind is functools.partial:
        return call(kind, value.func, *value.args, **value.keywords)
    if kind is _LRU_CACHE:
        cache = call(functools.lru_cache, **value.cache_parameters())
        return f"{cache}({express(value.__wrapped__)})"
    if kind is MethodType:
        if getattr(value.__self__, value.__name__, None) != value:
            return f"{express(value.__func__)}.__get__({express(value.__self__)})"
        return f"{express(value.__self__)}.{value.__name__}"
    if kind is BuiltinMethodType and not isinstance(value.__self__, ModuleType | None):
        return f"({express(value.__self__)}).{value.__name__}"
    if kind in (staticmethod, classmethod):
        return call(kind, value.__func__)
    if kind is property:
        return call(kind, value.fget, value.fset, value.fdel)
    if kind is typing.TypeVar:
        return call(kind, value.__name__)
    if value is os.environ:
        return f"{express(os)}.environ"
    if kind is type and value.__bases__ == (tuple,) and hasattr(value, "_field_defaults"):
        defaults = tuple(value._field_defaults.values())
        return call(collections.namedtuple, value.__name__, value._fields, defaults=defaults)
    return None


def pickled(value: Any, name_of: Callable[[Any], str | None], room: int) -> bytes:
    """A pickle of at most `room` bytes. It refers to each part that `name_of` gives a name."""

    class Bounded(io.BytesIO):
        def write(self, data: Any) -> int:
            if self.tell() + memoryview(data).nbytes > room:
                raise UncapturableError(
                    f"is too large: a stage's captured values may take {MAX_BYTES >> 20} MiB. "
                    "Save it to a file, and name that under the stage's `files`"
                )
            return super().write(data if isinstance(data, bytes) else data.raw())

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> str | None:
            if type(part) in (str, int, float):
                return None
            if isinstance(part, io.IOBase) and not isinstance(part, io.BytesIO | io.StringIO):
                raise UncapturableError(
                    "is or holds a file. Name the file under the stage's `files`, and open it there"
                )
            return None if part is value else name_of(part)

    try:
        Pickler(file := Bounded(), protocol=5).dump(value)
    except UncapturableError:
        raise
    except Exception as error:
        raise UncapturableError(f"cannot be copied to a worker ({error}). {_BUILD_IT}") from None
    return file.getvalue()


def steady_digest(value: Any) -> str:
    """A digest that is equal in every process, unlike a pickle. Code counts by its name alone."""
    try:
        return digest_value(value, _ByName())
    except UnhashableError as error:
        raise UncapturableError(f"{error}. {_BUILD_IT}") from None


class _ByName:
    def follow(self, found: Any) -> bool:
        return False

    def variant(self, function: Any) -> int:
        return 0

    def portable(self, text: str) -> str:
        return text


def _container(value: Any, express: Express) -> str:
    if type(value) is dict:
        return "{" + ", ".join(f"{express(k)}: {express(v)}" for k, v in value.items()) + "}"
    items = list(map(express, value))
    if type(value) is list:
        return f"[{', '.join(items)}]"
    if type(value) is tuple:
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    braces = "{" + ", ".join(sorted(items)) + "}" if items else ""
    return braces if items and type(value) is set else f"{express(type(value))}({braces})"


def _is_small(value: Any) -> bool:
    """Whether a container has few items, at any depth. One that holds itself never has."""
    parts = [value]
    for part in parts:
        if type(part) in _CONTAINERS:
            if len(parts) + len(part) > _MAX_ITEMS:
                return False
            parts += [*part, *part.values()] if type(part) is dict else part
    return True
