"""A command's run as the run of a deployment, as only those have Cancel and Retry in the UI.

The command does the work itself. A retry goes to the worker of `shardline up`.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.exceptions import Pause
from prefect.flow_engine import run_flow
from prefect.states import Pending
from prefect.utilities.callables import get_call_parameters

from shardline.errors import StoppedError
from shardline.orchestration.schedules import Schedules


def run_as_deployed(root: Path, kind: str, flow: Callable[..., Any], *arguments: object) -> Any:
    if not isinstance(flow, Flow):
        return flow(*arguments)
    parameters = get_call_parameters(flow.fn, arguments, {})
    with get_client(sync_client=True) as client:
        run = client.create_flow_run_from_deployment(
            Schedules(client, root).deploy_for_commands(kind, flow),
            parameters=flow.serialize_parameters(parameters),
            state=Pending(),  # a worker takes only what is Scheduled
        )
        client.update_flow_run(run.id, infrastructure_pid=str(os.getpid()))
    try:
        return run_flow(flow, run, parameters)
    except Pause:
        raise StoppedError(
            "The run was paused in Prefect. Finished shards are kept, and Resume goes on from them."
        ) from None
