from collections.abc import Sequence

from prefect import flow

from shardline.orchestration.futures import tracking
from shardline.orchestration.steps import flow_run, plain_errors, run_name
from shardline.pipeline import Report
from tasks.stages import build_stage, train_model


@flow(flow_run_name=run_name, persist_result=False)
@plain_errors
def pipeline(config: str, overrides: Sequence[str] = (), force: Sequence[str] = ()) -> Report:
    """Preprocess, then train, skipping all that is unchanged.

    Args:
        config: The pipeline's YAML file.
        overrides: Changes to it, each as key=value.
        force: Stages to redo even if they are cached.
    """
    with flow_run("pipeline", config, overrides, force) as run:
        with tracking(run) as futures:
            for step in futures.ready():
                task = train_model if step.name == "train" else build_stage
                futures.add(step, task.submit(run, step, wait_for=futures.before(step)))
        return run.report()
