"""The environment variables that a stage declares, that its code names, and that it reads."""

import os
import re
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, wraps
from types import CodeType, FrameType
from typing import Any

from shardline.digests import digest_of
from shardline.lineage.syntax.references import Reference
from shardline.secrets import holds_secret, is_secret_name

LABEL = "environment variable "
"""What a variable's name follows in a fingerprint."""

LOG = "__variables_read__"
"""The builtin by which a frame of project code leads to its `VariableLog`."""

EVERYTHING = "*"
OF_THE_MACHINE = {"HOME", "HOSTNAME", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH", "TMPDIR", "USER"}
# These differ from worker to worker by design, and say where work runs, not what it gives.
PLACEMENT = re.compile(r"\w+_NUM_THREADS|CUDA_VISIBLE_DEVICES|(LOCAL_)?RANK|WORLD_SIZE|TF_CONFIG")
_OF_THE_CLUSTER = re.compile(
    r"(RAY|PREFECT|SHARDLINE|SLURM|OMPI|XDG|AWS)_\w+|MASTER_(ADDR|PORT)|TOKENIZERS_PARALLELISM"
)
# Compiled code has no frame of its own, so what it reads looks like a read by its caller.
_OF_COMPILED_LIBRARIES = re.compile(r"((PY)?ARROW|NPY|NUMPY|PANDAS|POLARS|SCIPY|SKLEARN)_\w+")
_SPECIAL_TOKEN = re.compile(
    r"(\w+_)?(BOS|CLS|END|EO[DST]|MASK|PAD|SEP|START|STOP|UNK)_TOKEN", re.IGNORECASE
)
_ISSUED_TOKEN = re.compile(r"[\w.+/=:-]{20,}", re.ASCII)
_READS_VARIABLE = {"os.environ", "os.environ.get", "os.getenv"}
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
# Modules that read a variable because their caller names it.
_GO_BETWEENS = {"os", "collections.abc", "posixpath", "string", "decouple", "environs"}

ImportLine = tuple[str, int]
"""A module's file, and the line that its import has got to."""


def variable_digests(names: Iterable[str]) -> dict[str, str]:
    """A digest of each variable's value in this process. Unset differs from empty."""
    return {name: digest_of(os.environ.get(name)) for name in sorted(names)}


def environment_reads(uses: Iterable[Reference]) -> list[Reference]:
    return [use for use in uses if ".".join(use.path) in _READS_VARIABLE and not use.written]


def followed_variables(reads: Iterable[Reference], strings: Iterable[str]) -> frozenset[str]:
    """The variables that count without being declared.

    If the code computes a variable's name, each of its `strings` that looks like one counts.
    """
    names = {use.literals[0] if use.literals else None for use in reads}
    if None in names:
        names.update(text for text in strings if _VARIABLE_NAME.fullmatch(text))
    named = filter(None, names)
    return frozenset(n for n in named if not is_secret_name(n) and not PLACEMENT.fullmatch(n))


def differing(digests: Mapping[str, str]) -> list[str]:
    """The variables that have another value in this process."""
    return [name for name, digest in variable_digests(digests).items() if digest != digests[name]]


def is_special_token(name: str) -> bool:
    """Whether the name is a tokenizer's, such as `EOS_TOKEN`, which only sounds like a secret."""
    return bool(_SPECIAL_TOKEN.fullmatch(name)) and not is_secret_name(name[: -len("_TOKEN")])


def may_bear_on_results(name: str) -> bool:
    """False for a credential, and for a variable that says where work runs."""
    if name in OF_THE_MACHINE or PLACEMENT.fullmatch(name) or _OF_THE_CLUSTER.fullmatch(name):
        return False
    if _OF_COMPILED_LIBRARIES.fullmatch(name):
        return False
    if is_special_token(name):
        return True
    value = os.environ.get(name, "")
    if is_secret_name(name.lower()) or holds_secret(value):  # HF_TOKEN, but not any *_TOKEN
        return False
    return not (is_secret_name(name) and _ISSUED_TOKEN.fullmatch(value))


@dataclass
class VariableLog:
    """What one view of the project's code has read, in any thread. Libraries' reads are not in it.

    A read at import comes with its line. `EVERYTHING` stands for a pass over all variables.
    """

    reads: set[tuple[str, ImportLine | None]] = field(default_factory=set)
    _passes: set[tuple[CodeType, int]] = field(default_factory=set)

    def __post_init__(self) -> None:
        _install_hooks()

    def note(self, names: Iterable[str], frame: FrameType) -> None:
        for name in names:
            if (name, None) not in self.reads:
                self.reads.add((name, self._import_line(frame)))

    def note_lookup(self, name: str, frame: FrameType) -> None:
        """Note a read, unless it is part of a copy of all variables, which looks each one up."""
        if not self._passes or (frame.f_code, frame.f_lasti) not in self._passes:
            self.note([name], frame)

    def note_pass(self, frame: FrameType) -> None:
        self._passes.add((frame.f_code, frame.f_lasti))
        if {"subprocess", "Popen"}.isdisjoint(frame.f_code.co_names):  # else it only hands them on
            self.note([EVERYTHING], frame)

    def _import_line(self, frame: FrameType) -> ImportLine | None:
        for above, line in traceback.walk_stack(frame):
            code = above.f_code
            is_import = code.co_name == "<module>" and code.co_filename != "<string>"  # not eval
            if is_import and above.f_builtins.get(LOG) is self:
                return code.co_filename, line
        return None


@cache
def _install_hooks() -> None:
    """Python raises no audit event for a variable, and every way to read one ends in these two."""
    environ: Any = type(os.environ)
    look_up, iterate = environ.__getitem__, environ.__iter__

    @wraps(look_up)
    def note_and_look_up(self: Any, name: Any) -> Any:
        frame = _reader()
        if (log := frame.f_builtins.get(LOG)) and isinstance(name, str | bytes):
            log.note_lookup(os.fsdecode(name), frame)
        return look_up(self, name)

    @wraps(iterate)
    def note_and_iterate(self: Any) -> Any:
        frame = _reader()
        if log := frame.f_builtins.get(LOG):
            log.note_pass(frame)
        elif frame.f_globals.get("__name__", "").startswith("pydantic_settings."):
            _note_settings(frame)
        return iterate(self)

    environ.__getitem__, environ.__iter__ = note_and_look_up, note_and_iterate


def _reader() -> FrameType:
    """The frame that asked the calling hook for a variable."""
    frame = sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
        if frame.f_globals.get("__name__") not in _GO_BETWEENS:
            break
    return frame


def _note_settings(frame: FrameType) -> None:
    """A `BaseSettings` copies all variables. If it is the project's, its fields count as read."""
    for above, _ in traceback.walk_stack(frame):
        if not above.f_globals.get("__name__", "").startswith("pydantic_settings."):
            return
        if settings := getattr(source := above.f_locals.get("self"), "settings_cls", None):
            home = getattr(sys.modules.get(settings.__module__), "__builtins__", None)
            if isinstance(home, dict) and LOG in home:
                home[LOG].note(_setting_names(source, list(os.environ)), frame)
            return


def _setting_names(source: Any, present: Collection[str]) -> Iterator[str]:
    """The variables behind the fields of a settings class, spelt as they are set, if they are."""
    spell = str if source.case_sensitive else str.upper
    delimiter = source.env_nested_delimiter
    for name, setting in source.settings_cls.model_fields.items():
        alias = setting.validation_alias
        choices = getattr(alias, "choices", [alias]) if alias else [source.env_prefix + name]
        for choice in choices:
            wanted = spell(getattr(choice, "path", [choice])[0])
            nested = (spell(wanted + delimiter),) if delimiter else ()
            found = [n for n in present if spell(n) == wanted or spell(n).startswith(nested)]
            yield from found or [wanted]
