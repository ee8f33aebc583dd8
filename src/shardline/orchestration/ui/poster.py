"""Sends a flow run's artifacts in the background, so that they can neither slow nor fail it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.runtime import flow_run

from shardline.orchestration.ui.artifacts import Artifact

ROUND_SECONDS = 1
LAST_ROUND_SECONDS = 30
MARK = {"posted by": "shardline"}  # the artifacts of a user's own tasks are left alone

Make = Callable[[], Artifact]


class Poster:
    """Once a round, it makes and sends the newest version of each artifact that has changed."""

    def __init__(self, client: SyncPrefectClient) -> None:
        self._client = client
        self._waiting: dict[str, tuple[Make | None, UUID | None]] = {}
        self._lock = threading.Lock()
        self._ids: dict[str, UUID] = {}
        self._failed: set[str] = set()

    def post(self, key: str, make: Make, task_run_id: UUID | None = None) -> None:
        """Returns at once, from any thread."""
        with self._lock:
            self._waiting[key] = make, task_run_id

    def withdraw(self, key: str) -> None:
        with self._lock:
            self._waiting[key] = None, None

    def send_until(self, ended: threading.Event) -> None:
        if flow_run.run_count > 1:
            with self._warning_of_failure("of the last try"):
                self._remove_earlier()
        while not ended.wait(ROUND_SECONDS):
            self._round()
        self._round()

    def _round(self) -> None:
        with self._lock:
            due, self._waiting = self._waiting, {}
        for key, (make, task_run_id) in due.items():
            with self._warning_of_failure(key):
                if make:
                    self._send(key, make(), task_run_id)
                elif key in self._ids:
                    self._client.delete_artifact(self._ids.pop(key))

    def _send(self, key: str, artifact: Artifact, task_run_id: UUID | None) -> None:
        content: dict[str, Any] = {"data": artifact.data, "description": artifact.description}
        if key in self._ids:
            self._client.update_artifact(self._ids[key], ArtifactUpdate(**content))
            return
        new = ArtifactCreate(
            key=key,
            type=artifact.type,
            flow_run_id=flow_run.id,
            task_run_id=task_run_id,
            metadata_=MARK,
            **content,
        )
        id_ = self._client.create_artifact(new).id
        # A run's page lists artifacts by their random ids, highest first, and in no other way.
        while artifact.type != "progress" and _is_high(id_) is (not artifact.comes_first):
            self._client.delete_artifact(id_)
            id_ = self._client.create_artifact(new).id
        self._ids[key] = id_

    def _remove_earlier(self) -> None:
        """A retry is the same flow run, and would show what its earlier tries posted."""
        own = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
        for artifact in self._client.read_artifacts(flow_run_filter=own):
            if (artifact.metadata_ or {}).items() >= MARK.items():
                self._client.delete_artifact(artifact.id)

    @contextmanager
    def _warning_of_failure(self, key: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if key not in self._failed:
                self._failed.add(key)
                get_run_logger().warning("The artifact %s was not posted: %s", key, error)


def _is_high(id_: UUID) -> bool | None:
    """None for an id that is not random, and so could never come out otherwise."""
    return id_.int >= 1 << 127 if id_.version == 4 else None


@contextmanager
def posting() -> Iterator[Poster]:
    """A poster for the current flow run. Leaving sends what is still waiting."""
    poster, ended = Poster(get_client(sync_client=True)), threading.Event()
    thread = threading.Thread(
        target=copy_context().run, args=(poster.send_until, ended), daemon=True
    )
    thread.start()
    try:
        yield poster
    finally:
        ended.set()
        thread.join(LAST_ROUND_SECONDS)
