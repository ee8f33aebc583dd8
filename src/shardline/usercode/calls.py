"""Refuses code that could not be called as the config says, before any work is done."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from shardline.config import Call, Hook, Train
from shardline.errors import ConfigError
from shardline.lineage import ProjectCode
from shardline.usercode.randomness import takes_rng


def check_function(code: ProjectCode, call: Call, positional: int) -> None:
    check_callable(code.load(call.target), call, positional)


def check_callable(target: Any, call: Call, positional: int) -> None:
    is_class = inspect.isclass(target)
    if not callable(target) or (is_class and "__call__" not in dir(target)):
        raise ConfigError(f"{call.target} must be a function, or a class with __call__.")
    if (signature := _signature(target)) and is_class:
        _check_arguments(call, signature, 0)
    elif signature:
        _check_arguments(call, signature, positional, "rng")


def asks_for_rng(code: ProjectCode, call: Call) -> bool:
    target = code.load(call.target)
    return takes_rng(target.__call__ if inspect.isclass(target) else target)


def check_fit(code: ProjectCode, call: Call) -> None:
    check_estimator(code.load(call.target), call)


def check_estimator(target: Any, call: Call) -> None:
    if not (inspect.isclass(target) and hasattr(target, "partial") and hasattr(target, "merge")):
        raise ConfigError(f"{call.target} must be a class with partial(batch) and merge(parts).")
    if signature := _signature(target):
        _check_arguments(call, signature, 0)


def check_training(code: ProjectCode, train: Train, hooks: Mapping[str, Hook]) -> None:
    """Reads the signatures from the source, since importing it would load TensorFlow."""
    if signature := code.signature(train.target):
        if train.function:
            _check_arguments(train, signature, 1)
        else:
            _check_arguments(train, signature, 0, "data")
    for name, hook in hooks.items():
        if signature := code.signature(hook.target):
            _check_arguments(hook, signature, 1 if name == "collate" else 2)


def _signature(target: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(target)
    except ValueError:  # compiled functions may not say
        return None


def _check_arguments(
    call: Call, signature: inspect.Signature, positional: int, *offered: str
) -> None:
    """`offered` are the keywords that the code gets only if it names them."""
    taken = [name for name in offered if name in signature.parameters]
    keywords = dict.fromkeys([*call.args, *call.files, *call.uses, *taken])
    try:
        signature.bind_partial(*[None] * positional, **keywords)  # a misspelt name is the likelier
        signature.bind(*[None] * positional, **keywords)
    except TypeError as error:
        unwanted = [name for name in call.uses if f"keyword argument {name!r}" in str(error)]
        advice = "".join(f" Rename the fit {name} to one of those parameters." for name in unwanted)
        raise ConfigError(
            f"{error}. The code takes ({', '.join(signature.parameters)}), and gets each of "
            f"`args`, `files` and `uses` by name.{advice}"
        ) from None
