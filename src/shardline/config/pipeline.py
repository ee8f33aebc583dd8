"""A whole pipeline's config, and the rules that hold between its sections."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from shardline.config.base import Call, Name, OneOrMany, Section
from shardline.config.schedule import Timetable
from shardline.config.source import Source
from shardline.config.stages import Export, FitStage, HoldoutStage, MapStage, Stage
from shardline.config.training import FeedSettings, Train

SOURCE, EXPORT, TRAIN = "source", "tfrecord", "train"
"""The stages that a pipeline has without listing them."""

MAX_STAGES = 200


class Config(Section):
    name: Name
    store: str = ".shardline"
    cluster: str = "local"
    source: Source
    stages: Annotated[tuple[Stage, ...], Field(max_length=MAX_STAGES)] = ()
    export: Annotated[tuple[Export, ...], Field(max_length=1), OneOrMany] = ()
    feed: FeedSettings = FeedSettings()
    train: Train | None = None
    schedule: Timetable | None = None

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        names = {SOURCE, EXPORT, TRAIN}
        splits = list(self.source.splits)
        fits: list[str] = []
        for stage in self.stages:
            where = f"stages.{stage.name}"
            if stage.name in names:
                raise ValueError(f"{where}: the name {stage.name!r} is taken. Choose another")
            names.add(stage.name)
            match stage:
                case MapStage():
                    _check_call(where, stage, fits)
                    _check_splits(where, stage.splits or (), splits)
                case FitStage():
                    _check_call(where, stage, fits)
                    _check_splits(where, (stage.split,), splits)
                    fits.append(stage.name)
                case HoldoutStage(holdout=holdout):
                    _check_splits(where, (holdout.of,), splits)
                    if holdout.into in splits:
                        raise ValueError(
                            f"{where}: the split {holdout.into!r} exists. Give another as `into`"
                        )
                    splits.append(holdout.into)
        if self.schedule and self.schedule.flow == "train" and not self.train:
            raise ValueError("schedule.flow is train, and there is no `train` section")
        if self.train:
            _check_call(TRAIN, self.train, fits)
            for name, hook in self.feed.hooks.items():
                _check_call(f"feed.{name}", hook, fits)
            if self.feed.format == "tfrecord" and (self.train.function or not self.export):
                raise ValueError("feed.format: tfrecord needs `export: [tfrecord]` and train.model")
            stopping = self.train.early_stopping
            if stopping and stopping.monitor.startswith("validation_"):
                _check_splits("train.early_stopping", ("validation",), splits)
            _check_splits(TRAIN, ("train",), splits)
            if self.feed.batch_size % self.train.workers:
                raise ValueError(
                    f"feed.batch_size ({self.feed.batch_size}) is the global batch, and must be "
                    f"a multiple of train.workers ({self.train.workers})"
                )
        return self


def _check_call(where: str, call: Call, fits: list[str]) -> None:
    for name in call.uses:
        if name not in fits:
            raise ValueError(
                f"{where}.uses: {name!r} is not an earlier fit stage "
                f"(there are: {', '.join(fits) or 'none'})"
            )
    keywords = [*call.args, *call.files, *call.uses]
    for name in keywords:
        if keywords.count(name) > 1:
            raise ValueError(f"{where}: {name!r} is given twice among args, files and uses")


def _check_splits(where: str, wanted: tuple[str, ...], splits: list[str]) -> None:
    for split in wanted:
        if split not in splits:
            raise ValueError(
                f"{where} needs a split named {split!r} (there are: {', '.join(splits)})"
            )
