"""The stages of a pipeline, and its export."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    ByteSize,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from shardline.config.base import Call, Name, Names, Section, SomeNames, Target

BatchFormat = Literal["python", "numpy", "arrow"]


class Resources(Section):
    """What one task of a stage reserves. None of it is part of the lineage."""

    cpus: PositiveFloat = 1
    gpus: NonNegativeFloat = 0
    memory: ByteSize | None = None
    retries: NonNegativeInt = 0


class BatchedStage(Call, Resources):
    """A stage that calls project code on batches of rows."""

    name: Name
    batch_size: PositiveInt = 1000
    batch_format: BatchFormat = "python"
    seed: NonNegativeInt = 0


class MapStage(BatchedStage):
    map: Target
    batched: bool = True
    remove_columns: Names = ()
    splits: SomeNames | None = None
    max_bad_rows: NonNegativeFloat = 0

    @property
    def target(self) -> str:
        return self.map

    def bad_rows_allowed(self, rows: int) -> int:
        """The error budget for `rows` rows. Below 1, `max_bad_rows` is a share of them."""
        return int(self.max_bad_rows * rows if self.max_bad_rows < 1 else self.max_bad_rows)

    @model_validator(mode="after")
    def _rows_are_not_arrow(self) -> Self:
        if not self.batched and self.batch_format == "arrow":
            raise ValueError("batched: false takes batch_format python or numpy, not arrow")
        return self


class FitStage(BatchedStage):
    fit: Target
    split: str = "train"

    @property
    def target(self) -> str:
        return self.fit


class Holdout(Section):
    """Which rows leave `of` for `into`. A row's place depends on its key and the seed alone."""

    key: SomeNames
    fraction: Annotated[float, Field(gt=0, lt=1)]
    of: str = "train"
    into: Name = "validation"
    seed: NonNegativeInt = 0


class HoldoutStage(Section):
    name: Name
    holdout: Holdout


KINDS = ("map", "fit", "holdout")


def _kind(stage: Any) -> str | None:
    keys = stage if isinstance(stage, dict) else getattr(stage, "__dict__", ())
    kinds = [kind for kind in KINDS if kind in keys]
    return kinds[0] if len(kinds) == 1 else None


Stage = Annotated[
    Annotated[MapStage, Tag("map")]
    | Annotated[FitStage, Tag("fit")]
    | Annotated[HoldoutStage, Tag("holdout")],
    Discriminator(
        _kind,
        custom_error_type="stage_kind",
        custom_error_message="a stage needs exactly one of the keys map, fit and holdout",
    ),
]


class Export(Section):
    format: Literal["tfrecord"]
    round_floats: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"format": value} if isinstance(value, str) else value
