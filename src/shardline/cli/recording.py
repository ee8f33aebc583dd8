"""The record of a run that the command builds itself, on a temporary Prefect server."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from shardline.cli.exits import exit_at_once
from shardline.cli.terminal import errors
from shardline.errors import ClusterError
from shardline.orchestration.following import Follower
from shardline.orchestration.login import new_password
from shardline.orchestration.server import Wait, prefect_server
from shardline.orchestration.shipped import opened_run

LOOK_SECONDS = 1


class Recording:
    """A temporary server, and a thread in which the flow follows the run once that answers."""

    def __init__(self, follower: Follower, load_flow: Callable[[], Callable[[], object]]) -> None:
        self._follower, self._load_flow = follower, load_flow
        self._server = ExitStack()
        self._wait: Wait | None = None
        self._turn = threading.Lock()  # the flow's while it runs, or ours so that it never does
        self._ended = threading.Event()
        self._error: Exception | None = None

    def start(self) -> None:
        """Prefect is imported in this thread, and so before any work.

        Ray's first task imports some of the same packages, and two threads that import one
        package at once can both fail.
        """
        if self._wait:
            return
        # Otherwise Prefect prints each event and each batch of its log that it cannot send.
        os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
        logging.raiseExceptions = False
        server = prefect_server(self._follower.pipeline.root, new_password())
        wait = self._server.enter_context(server)
        threading.Thread(target=self._record, args=(self._load_flow(), wait), daemon=True).start()
        self._wait = wait

    def finish(self, _: object, ending: BaseException | None, __: object) -> None:
        """After a Ctrl-C, it waits only for a flow that has begun, which would stay Running."""
        try:
            with errors.status("Recording the run in Prefect. Ctrl-C skips that."), self._server:
                if not (ending and isinstance(ending.__cause__, KeyboardInterrupt)):
                    with suppress(KeyboardInterrupt):
                        self.start()
                        self._while_served(lambda: self._ended.wait(LOOK_SECONDS))
                if not self._turn.acquire(blocking=False):
                    self._while_served(lambda: self._turn.acquire(timeout=LOOK_SECONDS))
                # Read now: stopping the server fails a thread that waits for it.
                if self._error and not ending:
                    _warn(self._error)
        except (ClusterError, KeyboardInterrupt) as error:
            if isinstance(error, ClusterError):
                _warn(error)
            # At exit, Prefect would try for minutes to reach the server that is gone.
            if ending is None or isinstance(ending, SystemExit):
                exit_at_once(int(ending.code or 0) if ending else 0)

    def _while_served(self, is_over: Callable[[], bool]) -> None:
        """Asks until it `is_over`. Raises ClusterError once the server has ended."""
        assert self._wait is not None
        over = False
        while not over:
            over = is_over()
            self._wait()

    def _record(self, flow: Callable[[], object], wait: Wait) -> None:
        follower: Any = self._follower
        opened_run.set(follower)
        try:
            wait()
            with self._turn:
                flow()
        except Exception as error:
            self._error = error
        finally:
            self._ended.set()


def _warn(error: Exception) -> None:
    errors.print(f"Warning: Prefect could not record the run. {error}")
