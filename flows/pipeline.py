from collections.abc import Sequence

from prefect import flow

from shardline.orchestration.steps import flow_run, plain_errors, run_name, submit_steps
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
        return submit_steps(run, build_stage, train_model)
