"""Warns when two projects in one store give the same name and `version` to different code.

A pin hides edits, so the code alone cannot tell another project from an edit. Each run therefore
notes its folder and its code. One that matches no noted folder and no noted code is a stranger.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from shardline.config import Call
from shardline.digests import digest_of
from shardline.engine.pipeline import Pipeline
from shardline.errors import ConfigError
from shardline.lineage.importing.captured import steady
from shardline.lineage.importing.modules import TRANSFORMS, ProjectModules, top_package
from shardline.stages.base.stage import Step
from shardline.store.backends.bucket import in_bucket
from shardline.store.layout import pin_path
from shardline.warning import warn

MAX_MARKS = 1000


@dataclass(frozen=True)
class _Pin:
    """`own` has the marks of this project's folder and code, and `noted` those of earlier runs."""

    call: Call
    path: str
    own: list[str]
    noted: list[str]

    @property
    def is_anothers(self) -> bool:
        return bool(self.noted) and set(self.own).isdisjoint(self.noted)


def check_pins(pipeline: Pipeline, step: Step) -> None:
    for call in (pin.call for pin in _pins(pipeline, step) if pin.is_anothers):
        warn(
            f"a pipeline named {pipeline.name} in another folder has run other code as "
            f"{steady(call.target)} at version {call.version}, and the two share their results. "
            "If that is another project, give this one its own `name`. If not, and the results "
            "should differ, change `version`."
        )


def note_pins(pipeline: Pipeline, step: Step) -> None:
    for pin in _pins(pipeline, step):
        if not (pin.is_anothers or set(pin.own).issubset(pin.noted)):
            marks = [*dict.fromkeys(pin.own + pin.noted)][:MAX_MARKS]
            pipeline.store.files.write(pin.path, "\n".join(marks).encode())


def _pins(pipeline: Pipeline, step: Step) -> list[_Pin]:
    """A forced run replaces the results, so it starts the notes afresh."""

    def look(call: Call) -> _Pin:
        path = pin_path(pipeline.name, digest_of(steady(call.target), call.version))
        own = [_folder_mark(pipeline), _code_mark(pipeline, call)]
        [text] = [None] if step.name in pipeline.forced else pipeline.store.files.read([path])
        return _Pin(call, path, own, (text or b"").decode(errors="replace").split())

    pins = []
    for call in step.stage.calls(step.split):
        if call.version is not None and call.cache:
            key = _Pin, step.name, call.target, call.version
            with suppress(ConfigError):  # cached results need no code that parses
                pins.append(pipeline.once(key, partial(look, call)))
    return pins


def _folder_mark(pipeline: Pipeline) -> str:
    """A project that moves together with its store stays the same one."""
    root, store = (pipeline.origin or pipeline).root.resolve(), pipeline.store.uri
    return digest_of(
        str(root) if in_bucket(store) else os.path.relpath(root, os.path.realpath(store))
    )


def _code_mark(pipeline: Pipeline, call: Call) -> str:
    """Of the project's modules that the call may import. It runs none of them."""
    start = tuple(call.target.partition(":")[0].split("."))
    modules, _ = ProjectModules(pipeline.code.root).all_imports(start)
    own = (module for module in modules if top_package(module.name) != TRANSFORMS)
    return digest_of([statement.digest for module in own for statement in module.syntax.statements])
