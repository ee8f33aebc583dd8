"""Refuses code that could not be called as the config says, before any work is done."""

import inspect
from collections.abc import Mapping

from shardline.config import Call, FitStage, Hook, MapStage, Train
from shardline.config.source import Generator
from shardline.errors import ConfigError
from shardline.lineage import ProjectCode


def check_stage(code: ProjectCode, stage: MapStage | FitStage | Generator) -> None:
    target = code.load(stage.target)
    is_class = inspect.isclass(target)
    if isinstance(stage, FitStage):
        if not (is_class and hasattr(target, "partial") and hasattr(target, "merge")):
            raise ConfigError(
                f"{stage.target} must be a class with partial(batch) and merge(parts)."
            )
    elif not callable(target) or (is_class and "__call__" not in dir(target)):
        raise ConfigError(f"{stage.target} must be a function, or a class with __call__.")
    try:
        signature = inspect.signature(target)
    except ValueError:  # compiled functions may not say
        return
    if is_class:
        _check_arguments(stage, signature, 0)
    else:
        _check_arguments(stage, signature, 0 if isinstance(stage, Generator) else 1, "rng")


def check_training(code: ProjectCode, train: Train, hooks: Mapping[str, Hook]) -> None:
    """The signatures are read from the source, since importing it would load TensorFlow."""
    if signature := code.signature(train.target):
        if train.function:
            _check_arguments(train, signature, 1)
        else:
            _check_arguments(train, signature, 0, "data")
    for name, hook in hooks.items():
        if signature := code.signature(hook.target):
            _check_arguments(hook, signature, 1 if name == "collate" else 2)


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
        raise ConfigError(
            f"{error}. The code takes ({', '.join(signature.parameters)}), and gets each of "
            "`args`, `files` and `uses` by name."
        ) from None
