"""The Prefect tasks: one run for each stage and split, and one for training.

Prefect's own cache is off. It cannot see a changed helper or a deleted shard, and the store can.
"""

from typing import Any

from prefect import State, task
from prefect.cache_policies import NO_CACHE

from shardline.orchestration.steps import build_step
from shardline.pipeline import Run, Step


@task(
    task_run_name="{run.pipeline.config.name}: {step}", cache_policy=NO_CACHE, persist_result=False
)
def build_stage(run: Run, step: Step) -> State[Any]:
    """Build the shards of one stage and split that are not in the store, as Ray tasks."""
    return build_step(run, step)


@task(
    task_run_name="{run.pipeline.config.name}: {step}", cache_policy=NO_CACHE, persist_result=False
)
def train_model(run: Run, step: Step) -> State[Any]:
    """Train the model, or score it on a split, on Ray workers, unless that was already done."""
    return build_step(run, step)
