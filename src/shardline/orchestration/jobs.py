"""A cluster's Jobs API, with errors that say what to do."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shardline.errors import ClusterError, ConfigError
from shardline.secrets import holds_secret

ANSWER_SECONDS = 10
POLL_SECONDS = 0.25
RETRY_SECONDS = 2
PATIENCE_SECONDS = 120
SILENCE_SECONDS = 60


@dataclass(frozen=True)
class JobState:
    """`status` is pending, running, succeeded, failed or stopped.

    `exit_code` is that of the job's command. If it failed without one, `problem` says why.
    """

    id: str
    status: str
    exit_code: int | None
    problem: str | None

    @property
    def has_ended(self) -> bool:
        return self.status not in ("pending", "running")


def dashboard_url(address: str) -> str:
    url = (address if "://" in address else f"http://{address}").rstrip("/")
    if holds_secret(url):
        raise ConfigError("--address holds a password. Ray takes its token from RAY_AUTH_TOKEN.")
    if not re.fullmatch(r"https?://\S+", url):
        raise ConfigError(
            f"--address takes the URL of Ray's dashboard, as in http://head:8265. Got {address!r}."
        )
    return url


class Jobs:
    """The jobs of the cluster whose dashboard is at `url`. Making one checks the connection."""

    def __init__(self, url: str) -> None:
        self.url = url
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(name, None)  # Ray's client would prefer them to the address it is given
        import httpx
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.job.sdk").setLevel(logging.ERROR)
        with self._calling():
            httpx.get(f"{url}/api/version", timeout=ANSWER_SECONDS)  # Ray's client waits forever
            self._client = JobSubmissionClient(url)

    def submit(self, id_: str, command: str, package: Path, environment: Mapping[str, str]) -> None:
        runtime = {"working_dir": str(package), "env_vars": dict(environment)}
        with self._calling():
            self._client.submit_job(entrypoint=command, submission_id=id_, runtime_env=runtime)

    def state(self, id_: str) -> JobState:
        with self._calling(id_):
            job = self._client.get_job_info(id_)
        status, code = job.status.value.lower(), job.driver_exit_code
        return JobState(id_, status, code, job.message if status == "failed" and not code else None)

    def logs(self, id_: str) -> str:
        with self._calling(id_):
            return self._client.get_job_logs(id_)

    def follow(self, id_: str, show: Callable[[str], object]) -> JobState:
        """Show the log from its start until the job ends, once, even if its socket drops."""
        import asyncio

        shown = 0

        def show_new(text: str, start: int) -> None:
            nonlocal shown
            if new := text[shown - start :]:
                show(new)
                shown += len(new)

        if (state := self._wait(id_, lambda state: state.status != "pending")).problem:
            return state
        while True:
            with suppress(ClusterError), self._calling(id_):
                asyncio.run(self._tail(id_, show_new))
            state = self._patient_state(id_)
            with suppress(ClusterError):  # also serves where a proxy lets no socket through
                show_new(self.logs(id_), 0)
            if state.has_ended:
                return state
            time.sleep(RETRY_SECONDS)

    def stop(self, id_: str) -> JobState:
        """Stop the job, and wait until it has ended."""
        with self._calling(id_):
            self._client.stop_job(id_)
        return self._wait(id_, lambda state: state.has_ended)

    async def _tail(self, id_: str, show: Callable[[str, int], None]) -> None:
        """Show each part of the log with its offset. A silent socket may be dead, and times out."""
        import asyncio

        parts, start = aiter(self._client.tail_job_logs(id_)), 0
        while (text := await asyncio.wait_for(anext(parts, None), SILENCE_SECONDS)) is not None:
            show(text, start)
            start += len(text)

    def _patient_state(self, id_: str) -> JobState:
        """A job outlives a restart of the dashboard, or of a port's forwarding."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return self.state(id_)
            except ClusterError as error:
                if time.monotonic() >= deadline:
                    raise ClusterError(
                        f"{error} The job may still be running: see "
                        f"`shardline job status {id_} --address {self.url}`."
                    ) from None
            time.sleep(RETRY_SECONDS)

    def _wait(self, id_: str, until: Callable[[JobState], bool]) -> JobState:
        while not until(state := self._patient_state(id_)):
            time.sleep(POLL_SECONDS)
        return state

    @contextmanager
    def _calling(self, id_: str | None = None) -> Iterator[None]:
        import httpx
        from aiohttp import ClientError
        from ray.exceptions import AuthenticationError

        if id_ is not None and not re.fullmatch(r"\w[\w-]*", id_):
            raise ConfigError(f"{id_!r} is not a job's id. Give the one that `submit` printed.")
        try:
            yield
        except AuthenticationError:
            raise ClusterError(
                f"The token for the Ray cluster at {self.url} is missing or wrong. Run `ray "
                "get-auth-token` on its head, and put the token in RAY_AUTH_TOKEN or "
                "~/.ray/auth_token here. For a cluster without one, set RAY_AUTH_MODE=disabled."
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL, ClientError, OSError) as error:
            raise ClusterError(
                f"No Ray dashboard answers at {self.url} ({type(error).__name__}). Check that the "
                "cluster is up, and that this is its dashboard's port, by default 8265."
            ) from None
        except RuntimeError as error:
            if id_ and "status code 404" in str(error):
                raise ConfigError(f"The Ray cluster at {self.url} has no job {id_}.") from None
            raise ClusterError(f"Ray's Jobs API at {self.url} failed: {error}") from None
