"""A whole pipeline's config, and the rules that hold between its sections."""

from collections.abc import Mapping
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from shardline.config import EXPORT, SOURCE, TRAIN, FeedSettings, Source, Timetable, Train
from shardline.config.base import Name, OneOrMany, Section
from shardline.config.document import apply_overrides, read_document
from shardline.config.loading import checked
from shardline.engine.graph import graph_of
from shardline.errors import ConfigError
from shardline.secrets import holds_secret
from shardline.stages import KINDS
from shardline.stages.base.stage import Graph, Stage
from shardline.stages.export import Export, ExportStage
from shardline.stages.source import SourceStage
from shardline.stages.train import TrainStage

MAX_STAGES = 200
_KEYS = [kind.key for kind in KINDS]


def _kind(stage: Any) -> str | None:
    keys = stage if isinstance(stage, dict) else getattr(stage, "__dict__", ())
    kinds = [key for key in _KEYS if key in keys]
    return kinds[0] if len(kinds) == 1 else None


if TYPE_CHECKING:
    Listed = Stage
else:
    Listed = Annotated[
        reduce(or_, (Annotated[kind, Tag(kind.key)] for kind in KINDS)),
        Discriminator(
            _kind,
            custom_error_type="stage_kind",
            custom_error_message=f"a stage needs exactly one of the keys {', '.join(_KEYS)}",
        ),
    ]


class Config(Section):
    name: Name
    store: str = ".shardline"
    cluster: str = "local"
    source: Source | None = None
    sources: Annotated[dict[Name, Source], Field(max_length=MAX_STAGES)] = Field(
        default_factory=dict
    )
    stages: Annotated[tuple[Listed, ...], Field(max_length=MAX_STAGES)] = ()
    export: Annotated[tuple[Export, ...], Field(max_length=1), OneOrMany] = ()
    feed: FeedSettings = FeedSettings()
    train: Train | None = None
    schedule: Timetable | None = None

    @cached_property
    def source_stages(self) -> list[SourceStage]:
        named = {SOURCE: self.source} if self.source else self.sources
        return [SourceStage.model_construct(name=name, source=own) for name, own in named.items()]

    @property
    def last(self) -> str:
        """The stage that the export, training and readers take by default."""
        return self.stages[-1].name if self.stages else self.source_stages[0].name

    @cached_property
    def graph(self) -> Graph:
        stages: list[Stage] = [*self.source_stages, *self.stages]
        stages += [ExportStage.model_construct(name=EXPORT, export=each) for each in self.export]
        if self.train:
            stages.append(TrainStage.model_construct(name=TRAIN, train=self.train, feed=self.feed))
        before = [self.source_stages[0].name, *(stage.name for stage in self.stages)]
        defaults = dict(zip(before[1:], before, strict=False))
        follows = {
            stage.name: stage.follows(defaults.get(stage.name, self.last)) for stage in stages
        }
        return graph_of(stages, follows)

    @model_validator(mode="after")
    def _references_hold(self) -> Self:
        if bool(self.source) == bool(self.sources):
            both = "give `source` or `sources`, and not both"
            raise ValueError(both if self.source else "source is required, or `sources` by name")
        names = {EXPORT, TRAIN}
        for stage in (*self.source_stages, *self.stages):
            if stage.name in names:
                raise ValueError(
                    f"{stage.section}: the name {stage.name!r} is taken. Choose another"
                )
            names.add(stage.name)
        if self.schedule and self.schedule.flow == "train" and not self.train:
            raise ValueError("schedule.flow is train, and there is no `train` section")
        self.graph  # noqa: B018  (building it checks it)
        return self


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    document = read_document(path)
    apply_overrides(document, overrides or {})
    return config_of(document, str(path))


def config_of(document: dict[str, Any], where: str) -> Config:
    config = checked(Config, document, where)
    sources = (stage.source for stage in config.source_stages)
    patterns = (
        each for source in sources for split in source.splits for each in source.patterns(split)
    )
    if any(map(holds_secret, (config.store, config.cluster, *patterns))):
        raise ConfigError(
            f"{where}: an address holds a password or signature, which would end up in logs. "
            "Give credentials through the environment."
        )
    return config
