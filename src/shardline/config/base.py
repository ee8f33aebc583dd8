"""What all parts of a config share."""

import re
from collections import Counter
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    model_validator,
)
from pydantic_core import PydanticCustomError

SOURCE, EXPORT, TRAIN = "source", "tfrecord", "train"
"""The stages that a pipeline has without listing them."""


class Section(BaseModel):
    """A part of a config. It cannot be changed, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: Any) -> Any:
        """Pydantic would refuse an unknown key too, but would not list the known ones."""
        keys = sorted(field.alias or name for name, field in cls.model_fields.items())
        if not isinstance(value, dict):
            raise ValueError(f"write a mapping here. Its keys are {', '.join(keys)}")
        for key in value:
            if key not in keys:
                raise PydanticCustomError("unknown_key", "", {"key": str(key), "keys": keys})
        return value


OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)

NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$"
TARGET_PATTERN = r"^[\w.]+:[\w.]+$"

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Target = Annotated[str, StringConstraints(pattern=TARGET_PATTERN)]
Names = Annotated[tuple[str, ...], OneOrMany]
SomeNames = Annotated[Names, Field(min_length=1)]


def _check_distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{name!r} is listed twice. List each name once")
    return names


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name):  # the text is not shown, as it may hold a secret
        raise ValueError("list only the names of variables, as in `env: [EOS_TOKEN]`")
    return name


DistinctNames = Annotated[SomeNames, AfterValidator(_check_distinct)]
Variable = Annotated[str, AfterValidator(_check_variable)]


class Call(Section):
    """A section that names project code, and what that code is called with."""

    args: dict[str, JsonValue] = {}
    files: dict[str, str] = {}
    uses: Names = ()
    env: Annotated[tuple[Variable, ...], OneOrMany] = ()
    version: str | int | None = None
    cache: bool = True

    @property
    def target(self) -> str:
        """The code, as `module:name`."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _names_each_keyword_once(self) -> Self:
        for name, count in Counter([*self.args, *self.files, *self.uses]).items():
            if count > 1:
                raise ValueError(f"{name!r} is given twice among args, files and uses")
        return self
