"""What a project's `flows/` and `tasks/` import."""

from shardline.api.functions import materialize, open_dataset, plan
from shardline.engine import (
    Goal,
    Outcome,
    Pipeline,
    Progress,
    Report,
    Run,
    Step,
    open_run,
    plan_steps,
    watching,
)

__all__ = [
    "Goal",
    "Outcome",
    "Pipeline",
    "Progress",
    "Report",
    "Run",
    "Step",
    "materialize",
    "open_dataset",
    "open_run",
    "plan",
    "plan_steps",
    "watching",
]
