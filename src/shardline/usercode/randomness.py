"""The random numbers of project code, which are the same in every rerun."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from shardline.digests import digest_of


def number_of(*seed: Any) -> int:
    """A seed from JSON values."""
    return int(digest_of(*seed), 16)


def takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (ValueError, TypeError):  # compiled functions may not say
        return False


def with_rng(function: Callable[..., Any], *seed: Any) -> dict[str, np.random.Generator]:
    """The keyword `rng` for a function that takes it."""
    return {"rng": np.random.default_rng(number_of(*seed))} if takes_rng(function) else {}


def seed_globals(number: int) -> None:
    """Seed the global generators of Python, NumPy and torch."""
    random.seed(number)
    np.random.seed(number % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(number % 2**63)


@contextmanager
def globals_kept() -> Iterator[None]:
    """Afterwards, the global generators are as they were."""
    with ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            afterwards.callback(torch.set_rng_state, torch.get_rng_state())
        yield


@contextmanager
def seeded(*seed: Any) -> Iterator[None]:
    with globals_kept():
        seed_globals(number_of(*seed))
        yield
