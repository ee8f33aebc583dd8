"""From a config to built stages: what is stale, why, and doing just that."""

from shardline.pipeline.api import materialize, open_dataset, plan
from shardline.pipeline.pipeline import Goal, Pipeline
from shardline.pipeline.progress import Progress, watching
from shardline.pipeline.report import Report
from shardline.pipeline.resolver import Outcome
from shardline.pipeline.run import Run, open_run, plan_steps
from shardline.pipeline.steps import Step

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
