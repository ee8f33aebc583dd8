"""Obeys the UI's Cancel button. By itself, Prefect stops only the runs that a worker started."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

import httpx
from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from shardline.errors import StoppedError

POLL_SECONDS = 2


@contextmanager
def cancellable(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` if the current flow run is cancelled. The block then ends in a StoppedError."""
    client, flow_run_id = get_client(sync_client=True), UUID(flow_run.id)
    ended = threading.Event()
    cancelled = threading.Event()

    def look() -> None:
        # Work goes on while the server is out of reach, and after the run's record is deleted.
        with suppress(httpx.HTTPError, ObjectNotFound):
            state = client.read_flow_run(flow_run_id).state
            if state and (state.is_cancelling() or state.is_cancelled()):
                cancelled.set()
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
    if cancelled.is_set():
        raise StoppedError("The run was cancelled in Prefect. Finished shards are kept.")
