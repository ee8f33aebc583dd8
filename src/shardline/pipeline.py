"""From a config to built stages: what is stale, why, and doing just that."""

from shardline.api.functions import materialize, open_dataset, plan
from shardline.engine.pipeline import Goal, Pipeline
from shardline.engine.report import Report
from shardline.engine.resolver import Outcome
from shardline.engine.run import Run, open_run, plan_steps
from shardline.stages.base.progress import Progress, watching
from shardline.stages.base.stage import Step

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
