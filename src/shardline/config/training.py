"""The feed and the training run."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from shardline.config.base import Call, Name, Names, Section, Target

HOOKS = ("collate", "augment", "augment_tf")
ARROW_ONLY = ("shards_at_once", "bucket_by", "prefetch", "collate", "augment")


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


class FeedSettings(Section):
    format: Literal["arrow", "tfrecord"] = "arrow"
    batch_size: PositiveInt = 128
    shuffle: bool = True
    seed: NonNegativeInt = 0
    columns: Names | None = None
    window: PositiveInt | None = None
    shards_at_once: PositiveInt | None = None
    bucket_by: str | None = None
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
            raise ValueError(f"say whether {self.monitor} is best at its `mode`: min or max")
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
        if self.precision == "mixed_float16" and self.workers > 1:
            raise ValueError(
                "with mixed_float16, one worker could skip a step and hang the others. "
                "Use mixed_bfloat16, or one worker"
            )
        return self
