"""Sends a flow run's artifacts in the background, so that they can neither slow nor fail it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.runtime import flow_run

from shardline.orchestration.artifacts import Artifact

ROUND_SECONDS = 1
LAST_ROUND_SECONDS = 30

Make = Callable[[], Artifact]


class Poster:
    """Once a round, it makes and sends the newest version of each artifact that has changed."""

    def __init__(self, client: SyncPrefectClient) -> None:
        self._client = client
        self._waiting: dict[str, tuple[Make, UUID | None]] = {}
        self._lock = threading.Lock()
        self._ids: dict[str, UUID] = {}
        self._failed: set[str] = set()

    def post(self, key: str, make: Make, task_run_id: UUID | None = None) -> None:
        """Returns at once, from any thread."""
        with self._lock:
            self._waiting[key] = make, task_run_id

    def send_until(self, ended: threading.Event) -> None:
        while not ended.wait(ROUND_SECONDS):
            self._round()
        self._round()

    def _round(self) -> None:
        with self._lock:
            due, self._waiting = self._waiting, {}
        for key, (make, task_run_id) in due.items():
            try:
                self._send(key, make(), task_run_id)
            except Exception as error:
                if key not in self._failed:
                    self._failed.add(key)
                    get_run_logger().warning("The artifact %s was not posted: %s", key, error)

    def _send(self, key: str, artifact: Artifact, task_run_id: UUID | None) -> None:
        if key in self._ids:
            update = ArtifactUpdate(data=artifact.data, description=artifact.description)
            self._client.update_artifact(self._ids[key], update)
            return
        new = ArtifactCreate(
            key=key, flow_run_id=flow_run.id, task_run_id=task_run_id, **vars(artifact)
        )
        self._ids[key] = self._client.create_artifact(new).id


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
