"""Obeys the UI's Cancel and Pause buttons.

By itself, Prefect cancels only the runs that a worker started, and pauses only between tasks.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from prefect import State, get_client
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound, Pause

from shardline.errors import StoppedError

POLL_SECONDS = 2


@contextmanager
def cancellable(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` if the current flow run is cancelled or paused.

    The block then ends in a StoppedError, or in Prefect's Pause. Resume starts the flow anew.
    """
    client, context = get_client(sync_client=True), FlowRunContext.get()
    assert context is not None
    assert context.flow_run is not None
    flow_run_id, suspension = context.flow_run.id, context.flow_run_suspension_request
    ended = threading.Event()
    orders: list[State[Any]] = []

    def look() -> None:
        # Work goes on while the server is out of reach, and after the run's record is deleted.
        with suppress(httpx.HTTPError, ObjectNotFound):
            # Prefect also hears of a pause that was resumed between two looks.
            state = suspension.get_state() or client.read_flow_run(flow_run_id).state
            if state and (state.is_cancelling() or state.is_cancelled() or _is_suspended(state)):
                orders.append(state)
                stop()

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            look()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
    look()  # a run that is Cancelling can end in no other state, even if its work is done
    if orders and _is_suspended(orders[-1]):
        raise Pause(state=orders[-1])
    if orders:
        raise StoppedError("The run was cancelled in Prefect. Finished shards are kept.")


def _is_suspended(state: State[Any]) -> bool:
    """A flow that calls `pause_flow_run` is paused too, but waits in its own process."""
    return state.is_paused() and bool(state.state_details.pause_reschedule)
