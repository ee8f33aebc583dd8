"""The text of a script, and of the cells that a notebook has run."""

import ast
import linecache
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

_TIMED = ("get_ipython().run_cell_magic('time',", "get_ipython().run_line_magic('time',")


def texts_around(function: FunctionType) -> Iterator[str]:
    """The texts that may hold its definition. What ran under `%time` is only in the history.

    So is the exact text of a cell with a character such as U+2028, which IPython makes a line end.
    """
    filename, namespace = function.__code__.co_filename, function.__globals__
    if filename.startswith("<timed "):
        yield from _cells(namespace)
    elif text := _text(filename, namespace):
        yield text
        yield from _cells(namespace)


def texts_of(module: str) -> Iterator[str]:
    """A module's file, or the cells that a notebook has run, the latest first."""
    namespace = vars(sys.modules[module]) if module in sys.modules else {}
    yield from _cells(namespace)
    yield _text(namespace.get("__file__") or "<string>")


def _cells(namespace: dict[str, Any]) -> Iterator[str]:
    """IPython's history, the latest first, with the code that it timed as cells of its own."""
    for cell in reversed(namespace.get("_ih", ())):
        for line in reversed(cell.split("\n")):
            before, call, after = line.partition("get_ipython()")
            if (call + after).startswith(_TIMED) and before.strip()[-1:] in ("", "="):
                timed: Any = ast.parse(call + after, mode="eval").body
                yield namespace["get_ipython"]().transform_cell(timed.args[-1].value)
        yield cell


def _text(filename: str, namespace: dict[str, Any] | None = None) -> str:
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        return sys.orig_argv[sys.orig_argv.index("-c") + 1]
    linecache.checkcache(filename)
    return "".join(linecache.getlines(filename, namespace))
