"""Library objects whose pickles differ from process to process, and what stands for them."""

import copyreg
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

_PROGRAM = 2  # its place among a pattern's pickled arguments
_ALPHABET = re.compile(rb'(?<="initial_alphabet":)\[("([^"\\]|\\.)*",?)*\]')


def steady_parts(value: Any) -> list[Any]:
    """The parts of such an object that are the same in every process. Empty for other objects."""
    for parts_of in (_tensor, _pattern, _scanner, _trainer):
        if parts := parts_of(value):
            return parts
    return []


def _is(value: Any, module: str, name: str) -> bool:
    return type(value) is getattr(sys.modules.get(module), name, None)


def _tensor(value: Any) -> list[Any]:
    """The pickle of a plain torch tensor holds a memory address."""
    torch = sys.modules.get("torch")
    if not torch or type(value) not in (torch.Tensor, torch.nn.Parameter):
        return []
    if value.layout != torch.strided or value.is_quantized or value.is_meta:
        return []
    flat = value.new_empty(value.numel(), device="cpu").copy_(value.detach().flatten())
    return [str(value.dtype), list(value.shape), flat.view(torch.uint8).numpy().tobytes()]


def _pattern(value: Any) -> list[Any]:
    """The pickle of a `regex` pattern holds its program, with alternatives ordered by address."""
    if not _is(value, "regex", "Pattern") or value.pattern is None:  # as a Scanner's is
        return []
    regex = sys.modules["regex"]
    lists = {name: sorted(items) for name, items in sorted(value.named_lists.items())}
    again = _recompiled(
        value, lambda flags: regex.compile(value.pattern, flags, cache_pattern=False, **lists)
    )
    build, state = _reduced(value)
    if again is None:
        return [build, value.pattern, value.flags, lists]
    return [build, (*state[:_PROGRAM], _program(again), *state[_PROGRAM + 1 :])]


def _scanner(value: Any) -> list[Any]:
    if not _is(value, "regex", "Scanner"):
        return []
    steady = copy(value)
    again = _recompiled(value.scanner, lambda flags: type(value)(value.lexicon, flags).scanner)
    steady.scanner = again or value.scanner.flags
    return list(steady.__reduce_ex__(4))


def _recompiled(pattern: Any, compile_with: Callable[[int], Any]) -> Any:
    """The same program with its alternatives in a fixed order, or None if it cannot be had.

    A pattern's flags include those that were implied or set inside it, so some may have to go.
    """
    regex, flags = sys.modules["regex"], pattern.flags
    for given in (flags & ~regex.UNICODE, flags, flags & regex.V1):
        with _sets_in_fixed_order():
            again = compile_with(given)
        if sorted(_program(again)) == sorted(_program(pattern)):
            return again
    return None


def _reduced(pattern: Any) -> Any:
    return copyreg.dispatch_table[type(pattern)](pattern)


def _program(pattern: Any) -> bytes:
    return _reduced(pattern)[1][_PROGRAM]


@contextmanager
def _sets_in_fixed_order() -> Iterator[None]:
    """With equal hashes, a set's order depends only on the order in which it was filled."""
    node = sys.modules["regex._regex_core"].RegexBase
    original, node.__hash__ = node.__hash__, lambda _: 0
    try:
        yield
    finally:
        node.__hash__ = original


def _trainer(value: Any) -> list[Any]:
    """The pickle of a `tokenizers` trainer lists a set of letters in no fixed order."""
    if type(value).__module__ != "tokenizers.trainers":
        return []
    build, arguments, state, *rest = value.__reduce_ex__(4)
    state = _ALPHABET.sub(lambda found: _sorted_json(found[0]), state)
    return [build, arguments, state, *rest]


def _sorted_json(array: bytes) -> bytes:
    return json.dumps(sorted(json.loads(array)), ensure_ascii=False).encode()
