"""The feed and the training run."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from shardline.config.base import Call, Names, Section, Target


class FeedSettings(Section):
    batch_size: PositiveInt = 128
    shuffle: bool = True
    seed: NonNegativeInt = 0
    pad_value: int | float | dict[str, int | float | str] = 0
    pad_to_multiple: PositiveInt = 1
    masks: bool = False


class Train(Call):
    model: Target
    label: str = "label"
    inputs: Names | None = None
    epochs: PositiveInt = 1
    learning_rate: PositiveFloat | None = None
    workers: PositiveInt = 1

    @property
    def target(self) -> str:
        return self.model
