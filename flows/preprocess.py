from collections.abc import Sequence

from prefect import flow

from shardline.orchestration.futures import tracking
from shardline.orchestration.steps import flow_run, plain_errors, run_name
from shardline.pipeline import Report
from tasks.stages import build_stage


@flow(flow_run_name=run_name, persist_result=False)
@plain_errors
def preprocess(config: str, overrides: Sequence[str] = (), force: Sequence[str] = ()) -> Report:
    """Bring every stage and export up to date.

    Args:
        config: The pipeline's YAML file.
        overrides: Changes to it, each as key=value.
        force: Stages to redo even if they are cached.
    """
    with flow_run("preprocess", config, overrides, force) as run:
        with tracking(run) as futures:
            for step in futures.ready():
                futures.add(step, build_stage.submit(run, step, wait_for=futures.before(step)))
        return run.report()
