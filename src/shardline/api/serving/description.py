"""`bundle.json`: all that a bundle says about itself. Its paths start at the bundle's folder."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from shardline.config import BatchFormat
from shardline.digests import digest_file
from shardline.errors import ConfigError, DataError

FORMAT = 1
DESCRIPTION = "bundle.json"
CODE = "code"
"""The folder that stands for the project's root."""


class Call(BaseModel):
    """Project code and what it is called with. `variables` has a digest of each one's value."""

    target: str
    modules: dict[str, str]
    args: dict[str, Any] = {}
    files: dict[str, str] = {}
    uses: dict[str, str] = {}
    variables: dict[str, str] = {}
    reads_project_files: bool = False


class Map(BaseModel):
    """A stage that is served. `takes` is the schema that its input had in training."""

    name: str
    call: Call
    takes: str
    batched: bool
    batch_size: int
    batch_format: BatchFormat
    reads: tuple[str, ...] | None
    remove_columns: tuple[str, ...]


class Batching(BaseModel):
    """How the feed made the batches of a split that it did not train on."""

    batch_size: int
    columns: tuple[str, ...] | None
    pad_value: int | float | dict[str, int | float | str]
    pad_to_multiple: int
    masks: bool
    collate: Call | None


class Model(BaseModel):
    """`inputs` are column names, nested as a Keras model takes them. Another model has none."""

    file: str
    inputs: Any = None
    output_shape: tuple[int, ...] = ()
    code: Call | None = None


class Columns(BaseModel):
    """The schemas of what the last stage `made`, and of what a caller may give.

    `stand_ins` names a file with one row. It has a value for each column that only the label is
    made from. The outputs that are computed from those columns are `withheld`.
    """

    made: str
    given: str = ""
    required: tuple[str, ...] = ()
    stand_ins: str | None = None
    withheld: tuple[str, ...] = ()


class Description(BaseModel):
    format: int = FORMAT
    pipeline: str
    version: str
    columns: Columns
    maps: list[Map]
    passed_over: list[str]
    batching: Batching
    model: Model | None = None
    classes: str | None = None
    checksums: dict[str, str] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Refuses a bundle with a file that is missing or changed."""
        if not (folder / DESCRIPTION).is_file():
            raise ConfigError(
                f"{folder} is not a bundle, as it has no {DESCRIPTION}. Write one with "
                "`shardline bundle CONFIG DIR`."
            )
        try:
            stored = json.loads((folder / DESCRIPTION).read_bytes())
            description = cls.model_validate(stored) if stored["format"] <= FORMAT else None
        except (ValueError, KeyError, TypeError):
            raise _damaged(folder / DESCRIPTION) from None
        if description is None:
            raise ConfigError(
                f"A newer Shardline wrote {folder}. Install the bundle's requirements.txt."
            )
        for name in description.checksums:
            description.checked(folder, name)
        return description

    def write(self, folder: Path) -> None:
        (folder / DESCRIPTION).write_text(json.dumps(self.model_dump(), indent=1) + "\n")

    def checked(self, folder: Path, name: str) -> Path:
        path = folder / name
        if not path.is_file() or digest_file(path) != self.checksums[name]:
            raise _damaged(path)
        return path


def _damaged(path: Path) -> DataError:
    return DataError(
        f"{path} is missing, or has changed since it was bundled. Copy or write the bundle again, "
        "and then load it again."
    )
