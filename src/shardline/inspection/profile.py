"""Profiles a pipeline's training, after bringing its data up to date."""

import uuid

from shardline.cluster.job import Site
from shardline.engine.given import ConfigLike
from shardline.engine.graph import needed_for
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.resolver import Resolver
from shardline.engine.run import build
from shardline.errors import ShardlineError
from shardline.stages.train import TrainStage
from shardline.training.profile import Profile, measure


def profile(config: ConfigLike, overrides: Overrides, steps: int) -> Profile:
    pipeline = Pipeline(config, overrides)
    goals = [step for step in pipeline.steps_for("train") if step.is_training]
    *stages, training = needed_for(goals, pipeline.steps)
    build(pipeline, stages)
    resolver = Resolver(pipeline, renew=False)
    for step in stages:
        resolver.resolve(step)
    assert isinstance(training.stage, TrainStage)
    job, _ = training.stage.job(resolver.work_for(training), training)
    if job is None:
        raise ShardlineError("Some of the data was removed just now. Run again.")
    return measure(job, Site(uuid.uuid4().hex, pipeline.root, pipeline.store.uri), steps)
