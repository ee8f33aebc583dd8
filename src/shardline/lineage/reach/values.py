"""Digests of live values that are equal in every process. A value that has none is an error."""

import copyreg
import gc
import io
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from pathlib import Path, PurePath
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, Protocol

from shardline.digests import digest_bytes
from shardline.lineage.reach.unsteady import steady_parts

MAX_DEPTH = 100

_STATELESS = (
    logging.Logger,
    logging.LoggerAdapter,
    logging.Handler,
    type(threading.Lock()),
    type(threading.RLock()),
    threading.Condition,
    threading.Event,
    threading.Semaphore,
    threading.local,
    GetSetDescriptorType,
    MemberDescriptorType,
)
_GLOBAL_GENERATORS = ("random", "numpy.random")
_GENERATED = re.compile("<(?!frozen )")  # the file name of code that a library compiled from text
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


class UnhashableError(Exception):
    """Says what a value holds that has no stable digest."""


class Follower(Protocol):
    """Is told of the code and the texts that are found inside a value."""

    def follow(self, found: FunctionType | type | ModuleType) -> bool:
        """Counts its definition. True if it is project code, False if a library's."""

    def variant(self, function: FunctionType) -> int:
        """Which definition the function comes from, if the project has several of its name."""

    def portable(self, text: str) -> str:
        """The text without the project's location."""


def digest_value(value: Any, follower: Follower) -> str:
    return digest_bytes(_Encoder(follower).encode(value).encode())


def file_read(value: Any, root: Path) -> Path | None:
    """The path that `value` was read from, if it is a file that has been closed."""
    if _is_closed_file(value) and str(getattr(value, "mode", "")).startswith("r"):
        path = root / str(getattr(value, "name", ""))
        return path if path.is_file() else None
    return None


class _Encoder:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._open: dict[int, int] = {}  # the depth of each value being encoded, by id
        self._done: dict[int, tuple[Any, str]] = {}  # holds the value, so its id is not reused

    def encode(self, value: Any) -> str:
        kind = type(value)
        if kind is str:
            return ascii(self._follower.portable(value))
        if kind is int:
            return hex(value)
        if value is None or kind in (bool, float, complex):
            return repr(value)
        if kind in (bytes, bytearray):
            return f"b{digest_bytes(value)}"
        key = id(value)
        if key in self._open:
            return f"^{len(self._open) - self._open[key]}"
        if key not in self._done:
            if len(self._open) >= MAX_DEPTH:
                raise UnhashableError(f"is nested more than {MAX_DEPTH} levels deep")
            self._open[key] = len(self._open)
            parts = [kind.__qualname__, *map(self.encode, self._parts(value))]
            del self._open[key]
            self._done[key] = value, digest_bytes(",".join(parts).encode())
        return self._done[key][1]

    def _parts(self, value: Any) -> Any:
        """The smaller values that make up this one."""
        kind = type(value)
        if kind in (list, tuple, *_DICT_VIEWS):
            return value
        if kind in (dict, MappingProxyType):
            return (part for item in value.items() for part in item)
        if isinstance(value, set | frozenset):
            # A fresh encoder each, so that no item's digest depends on which came first.
            return [kind, getattr(value, "__dict__", None), *sorted(map(self._alone, value))]
        if isinstance(value, _STATELESS) or _is_ambient(value) or _is_closed_file(value):
            return []
        if isinstance(value, PurePath):
            return [str(value)]
        if isinstance(value, Enum):
            return [kind, value.name, value.value]
        if isinstance(value, ModuleType):
            self._follower.follow(value)
            return [value.__name__]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, CellType):
            return [] if value == CellType() else [value.cell_contents]
        if isinstance(value, property):
            return [value.fget, value.fset, value.fdel]
        if isinstance(value, cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        return steady_parts(value) or self._instance(value)

    def _alone(self, value: Any) -> str:
        encoder = _Encoder(self._follower)
        encoder._open = self._open
        return encoder.encode(value)

    def _class(self, cls: type) -> Iterator[Any]:
        yield from (cls.__module__, cls.__qualname__)
        if self._follower.follow(cls):
            yield from (type(cls), cls.__bases__)
            for name, value in sorted(vars(cls).items()):
                is_machinery = name == "_abc_impl" or name[:1] == name[-1:] == "_"
                if not is_machinery or isinstance(value, FunctionType):
                    yield from (name, value)
            yield [field.default for field in vars(cls).get("__pydantic_fields__", {}).values()]

    def _function(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__module__, function.__qualname__)
        defaults = function.__defaults__, function.__kwdefaults__
        if self._follower.follow(function):
            yield from (*defaults, function.__closure__, vars(function))
            yield self._follower.variant(function)
            if function.__name__ == "<lambda>":  # its name does not tell it from its neighbours
                yield function.__code__
        elif "__wrapped__" in vars(function):
            yield from map(vars(function).get, ("__wrapped__", "registry", "cache"))
        else:
            if _GENERATED.match(file := function.__code__.co_filename):  # a template, for one
                yield from (*defaults, function.__code__)
            if file != "<string>":  # where @dataclass keeps type hints
                yield function.__closure__

    def _instance(self, value: Any) -> list[Any]:
        """What pickle would store, which is all that a library promises about its objects."""
        kind = type(value)
        if not self._follower.follow(kind) and "__wrapped__" in getattr(value, "__dict__", {}):
            return [kind, value.__wrapped__, *_remembered(value)]
        if value is os.environ:
            raise UnhashableError("holds the whole environment")
        try:
            reducer = copyreg.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            raise UnhashableError(f"holds a {kind.__module__}.{kind.__qualname__}") from None
        if isinstance(reduced, str):  # a global, known by its name
            home = sys.modules.get(getattr(value, "__module__", None) or "builtins")
            return [reduced, home if home and not self._follower.follow(kind) else None]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _remembered(wrapper: Any) -> Iterator[Any]:
    """The arguments and results in a `functools` cache, which only the garbage collector lists."""
    if hasattr(wrapper, "cache_info") and wrapper.cache_info().currsize:
        for held in gc.get_referents(wrapper):
            # A bounded cache lists its entries one by one, beside a dict of opaque links to them.
            first = next(iter(held.values()), None) if type(held) is dict else None
            if held is not vars(wrapper) and type(first).__name__ != "_lru_list_elem":
                yield held


def _is_closed_file(value: Any) -> bool:
    return isinstance(value, io.IOBase) and value.closed


def _is_ambient(value: Any) -> bool:
    """Whether the value belongs to the process: a standard stream, or a global random generator."""
    generators = (getattr(sys.modules.get(name), "choice", None) for name in _GLOBAL_GENERATORS)
    ambient = [sys.stdout, sys.stderr, *(choice.__self__ for choice in generators if choice)]
    return any(value is other for other in ambient)
