"""What all parts of a config share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, StringConstraints


class Section(BaseModel):
    """A part of a config. It cannot be changed, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$"
TARGET_PATTERN = r"^[\w.]+:[\w.]+$"

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Target = Annotated[str, StringConstraints(pattern=TARGET_PATTERN)]
Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]


class Call(Section):
    """A section that names project code, and what that code is called with."""

    args: dict[str, JsonValue] = {}
    files: dict[str, str] = {}
    uses: Names = ()
    version: str | int | None = None
    cache: bool = True
