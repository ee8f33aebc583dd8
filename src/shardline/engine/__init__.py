"""From a config to built stages: what is stale, why, and doing just that.

It asks each stage for its steps and their drafts, and knows no kind of stage.
"""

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
    "open_run",
    "plan_steps",
    "watching",
]
