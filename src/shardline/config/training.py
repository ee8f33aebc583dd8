"""The feed and the training run."""

import math
from typing import Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from shardline.config.base import Call, Name, Names, Section, Target

HOOKS = ("collate", "augment", "augment_tf")
ARROW_ONLY = ("shards_at_once", "bucket_by", "mix", "prefetch", "collate", "augment")


class Hook(Call):
    """Project code that the feed calls on each batch."""

    function: Target

    @property
    def target(self) -> str:
        return self.function

    @model_validator(mode="before")
    @classmethod
    def _from_target(cls, value: Any) -> Any:
        return {"function": value} if isinstance(value, str) else value


class Mix(Section):
    """The share of the batches that each value of the column `by` gets."""

    by: str
    weights: dict[str, float] | Literal["equal"]

    @field_validator("weights", mode="before")
    @classmethod
    def _by_text(cls, weights: Any) -> Any:
        """Make the keys text, as an override's are. The feed casts them to the column's type."""
        if weights == "equal":
            return weights
        if not isinstance(weights, dict):
            raise ValueError("write `equal`, or a weight for each value, as in {web: 7, books: 3}")
        for key, weight in weights.items():
            if type(weight) not in (int, float) or not 0 <= weight < math.inf:
                raise ValueError(f"the weight of {key} is {weight!r}. Give a number of 0 or more")
        named = {str(k).lower() if isinstance(k, bool) else str(k): w for k, w in weights.items()}
        if not any(named.values()):
            raise ValueError("give at least one value a weight above 0")
        return named


class FeedSettings(Section):
    format: Literal["arrow", "tfrecord"] = "arrow"
    batch_size: PositiveInt = 128
    shuffle: bool = True
    seed: NonNegativeInt = 0
    columns: Names | None = None
    window: PositiveInt | None = None
    shards_at_once: PositiveInt | None = None
    bucket_by: str | None = None
    mix: Mix | None = None
    pad_value: int | float | dict[str, int | float | str] = 0
    pad_to_multiple: PositiveInt = 1
    masks: bool = False
    prefetch: NonNegativeInt | None = None
    collate: Hook | None = None
    augment: Hook | None = None
    augment_tf: Hook | None = None

    @property
    def hooks(self) -> dict[str, Hook]:
        return {name: hook for name in HOOKS if (hook := getattr(self, name))}

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        for name in ARROW_ONLY:
            if self.format == "tfrecord" and getattr(self, name) is not None:
                raise ValueError(
                    f"{name} needs format: arrow, since tfrecord runs in tf.data alone"
                )
        if self.mix and self.shards_at_once:
            raise ValueError("`mix` needs all shards at once. Use `window`, not `shards_at_once`")
        return self


class Schedule(Section):
    """One of `keras.optimizers.schedules`."""

    schedule: str
    args: dict[str, JsonValue] = Field(default_factory=dict)


class EarlyStopping(Section):
    monitor: str = "validation_loss"
    mode: Literal["min", "max"] | None = None
    patience: PositiveInt = 3
    min_delta: NonNegativeFloat = 0
    restore_best: bool = True

    @model_validator(mode="after")
    def _knows_which_way(self) -> Self:
        if self.mode is None and not self.monitor.endswith(("loss", "error", "accuracy")):
            raise ValueError(f"set `mode` to min or max, to say which is better for {self.monitor}")
        return self

    @property
    def sign(self) -> int:
        """What to multiply the metric by, so that higher is better."""
        mode = self.mode or ("max" if self.monitor.endswith("accuracy") else "min")
        return 1 if mode == "max" else -1


class Placement(Section):
    """Where and how safely training runs. None of it is part of the lineage."""

    workers: PositiveInt = 1
    cpus: PositiveFloat = 1
    device: Literal["auto", "cpu", "gpu"] = "auto"
    restarts: NonNegativeInt = 3
    checkpoint_every: PositiveInt | None = None


class Train(Call, Placement):
    model: Target | None = None
    function: Target | None = None
    input: Name | None = Field(default=None, alias="from")
    label: str = "label"
    inputs: Names | None = None
    epochs: PositiveInt = 1
    steps: PositiveInt | None = None
    learning_rate: PositiveFloat | Schedule | None = None
    early_stopping: EarlyStopping | None = None
    precision: Literal["float32", "mixed_bfloat16", "mixed_float16"] = "float32"
    evaluate: Names | None = None

    @property
    def target(self) -> str:
        return self.model or self.function or ""

    @model_validator(mode="after")
    def _is_one_way_to_train(self) -> Self:
        if (self.model is None) == (self.function is None):
            raise ValueError("give either `model`, a Keras builder, or `function`, your own loop")
        for name in ("label", "inputs", "steps", "learning_rate", "early_stopping", "precision"):
            if self.function and getattr(self, name) != Train.model_fields[name].default:
                raise ValueError(f"{name} is for `model`. Pass it to your function under `args`")
        if self.function and self.evaluate:
            raise ValueError("evaluate is for `model`. Open the split with `open_dataset` instead")
        if self.precision == "mixed_float16" and self.workers > 1:
            raise ValueError(
                "with mixed_float16, one worker could skip a step and hang the others. "
                "Use mixed_bfloat16, or one worker"
            )
        return self
