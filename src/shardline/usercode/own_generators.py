"""The random generators that a stage's code keeps for itself, as in `R = random.Random(0)`."""

import gc
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from shardline.digests import digest_of
from shardline.usercode.randomness import number_of

_HOLDERS = (dict, list, tuple, partial, CellType, MethodType, BuiltinMethodType)


@dataclass(frozen=True)
class OwnGenerator:
    """`origin` is a digest of the generator's first state, so that the user's own seed counts."""

    generator: Any
    origin: str

    def reseed(self, *seed: Any) -> None:
        number = number_of(self.origin, *seed)
        match self.generator:
            case random.Random():
                self.generator.seed(number)
            case np.random.RandomState():
                self.generator.seed(number % 2**32)
            case np.random.Generator(bit_generator=bits):
                bits.state = type(bits)(number).state
            case _:
                self.generator.manual_seed(number % 2**63)


def own_generators(built: Any, modules: Mapping[str, ModuleType]) -> list[OwnGenerator]:
    """The generators in `built` and in the modules' globals, also inside containers and objects."""
    kinds: tuple[type, ...] = (random.Random, np.random.RandomState, np.random.Generator)
    shared = _shared()
    if "torch" in sys.modules:
        import torch

        kinds = (*kinds, torch.Generator)
    found = {id(value): value for value in _held(built, modules) if issubclass(type(value), kinds)}
    return [
        OwnGenerator(generator, digest_of(repr(_state(generator))))
        for generator in found.values()
        if generator not in shared and not isinstance(generator, random.SystemRandom)
    ]


def noticing_draws(own: Iterable[Any]) -> Callable[[], bool]:
    """Returns a function that says whether these or the global generators were used since."""
    generators = [*own, *_shared()]

    def states() -> bytes:
        return pickle.dumps(list(map(_state, generators)))

    before = states()
    return lambda: states() != before


def _shared() -> list[Any]:
    shared = [random.choice.__self__, np.random.choice.__self__]  # type: ignore[attr-defined]
    return [*shared, sys.modules["torch"].default_generator] if "torch" in sys.modules else shared


def _held(built: Any, modules: Mapping[str, ModuleType]) -> Iterator[Any]:
    pending, opened = [built, *map(vars, modules.values())], set()
    while pending:
        kind = type(value := pending.pop())
        if kind in (str, int, float) or id(value) in opened:
            continue
        yield value
        definition = value if issubclass(kind, type | FunctionType) else kind
        if issubclass(kind, _HOLDERS) or getattr(definition, "__module__", None) in modules:
            opened.add(id(value))
            pending += gc.get_referents(value)


def _state(generator: Any) -> Any:
    match generator:
        case random.Random():
            return generator.getstate()
        case np.random.RandomState():
            return generator.get_state(legacy=False)
        case np.random.Generator():
            return generator.bit_generator.state
    return generator.get_state().tolist()
