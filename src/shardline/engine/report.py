"""What a run did or a plan would do. `--json` prints it as it is."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

Status = Literal["ran", "cached", "stale"]


@dataclass(frozen=True)
class StageReport:
    """One stage on one split. A plan gives None for what only running can tell."""

    name: str
    split: str
    lineage: str | None
    status: Status
    shards_run: int
    shards_reused: int
    rows: int | None
    rows_set_aside: int
    reasons: list[str]
    seconds: float
    manifest: str | None
    rows_dropped: int | None = 0
    rows_run: int | None = 0
    rows_reused: int | None = 0
    counts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class EvaluationReport:
    """The scoring of the model on one split."""

    split: str
    status: Status
    reasons: list[str]
    seconds: float


@dataclass(frozen=True)
class TrainReport:
    """`metrics` are the final model's, `history` has every epoch's, and `workers` each worker."""

    lineage: str | None
    status: Status
    reasons: list[str]
    seconds: float
    model: str | None
    metrics: dict[str, float]
    history: list[dict[str, Any]]
    workers: list[dict[str, Any]]
    evaluations: list[EvaluationReport] = field(default_factory=list)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "TrainReport":
        evaluations = [EvaluationReport(**each) for each in fields.get("evaluations", ())]
        return replace(cls(**fields), evaluations=evaluations)


@dataclass(frozen=True)
class Report:
    stages: list[StageReport]
    train: TrainReport | None = None
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        """The table that a command prints, for a prompt or a notebook."""
        from shardline.engine.summary import summary_text

        return summary_text(self)

    @property
    def is_cached(self) -> bool:
        statuses = {stage.status for stage in self.stages}
        if self.train:
            statuses |= {self.train.status, *(each.status for each in self.train.evaluations)}
        return statuses <= {"cached"}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Report":
        stages = [StageReport(**stage) for stage in fields["stages"]]
        train = fields["train"] and TrainReport.from_json(fields["train"])
        return cls(stages, train, fields.get("warnings", []))
