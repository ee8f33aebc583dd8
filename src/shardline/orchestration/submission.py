"""What a job is made of: a package, an environment, and a ticket in the store."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from shardline.cluster.services import Services
from shardline.cluster.shipping.declared import stow
from shardline.cluster.shipping.nodes import store_not_shared
from shardline.cluster.shipping.origin import ORIGIN_FILE, Origin
from shardline.cluster.shipping.package import project_files, write_package
from shardline.digests import digest_of
from shardline.engine import Pipeline
from shardline.errors import ConfigError, StoreError
from shardline.lineage.surroundings.variables import (
    LABEL,
    OF_THE_MACHINE,
    is_special_token,
    variable_digests,
)
from shardline.secrets import holds_secret, may_be_secret_name
from shardline.sources.finding.declared import files_of
from shardline.sources.finding.listing import folder_of
from shardline.store import Record, Store

STOP_SECONDS = 30


def pack(pipeline: Pipeline, needed: Collection[Path], target: Path) -> set[Path]:
    """Write the package of a planned pipeline, and give the project's files that it holds.

    A job sees only those, so one that the run would miss is refused now.
    """
    root = pipeline.root
    files = project_files(root)
    names = [path.relative_to(root).as_posix() for path in needed]
    names += [name for code in pipeline.code_fingerprints for name in code.files]
    for name in names:
        if name not in files:
            raise ConfigError(
                f"The job needs {name}, which is missing or ignored. Add it to the project, and "
                "keep it out of .gitignore."
            )
    for name in _sources_in_project(pipeline):
        if name not in files:
            raise ConfigError(
                f"The job would not see the source file {name}: it is ignored, or outside the "
                "project. Take it out of .gitignore, or put it on S3, or name it by an absolute "
                "path on a disk that all nodes share."
            )
    origin = Origin(root, pipeline.declared, variable_digests(_declared_variables(pipeline)))
    write_package(target, files, {ORIGIN_FILE: origin.encode()})
    return set(files.values())


def stow_the_rest(pipeline: Pipeline, packed: set[Path]) -> None:
    """Put the declared files that the package lacks into the store."""
    for file in pipeline.declared.values():
        if not (parts := files_of(pipeline.root, file.path)) or not packed.issuperset(parts):
            stow(pipeline.store, pipeline.root, file)


def placement(pipeline: Pipeline, up: Services | None) -> list[str]:
    """The overrides by which a job uses the submitter's store, and the cluster that it runs on."""
    settings = {"store": pipeline.store.uri, "cluster": up.ray_address if up else "auto"}
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def environment(pipeline: Pipeline, prefect_api: str | None) -> tuple[dict[str, str], list[str]]:
    """The variables that the stages' fingerprints cover, and Prefect's address.

    Ray shows a job's variables in its dashboard, so any that may be a secret is only named.
    """
    labels = (label for code in pipeline.code_fingerprints for label in code.code)
    followed = {label.removeprefix(LABEL) for label in labels if label.startswith(LABEL)}
    names = (followed | _declared_variables(pipeline)) - OF_THE_MACHINE
    values = {name: os.environ[name] for name in names & os.environ.keys()}
    withheld = sorted(
        name
        for name, value in values.items()
        if (may_be_secret_name(name) and not is_special_token(name)) or holds_secret(value)
    )
    values = {name: value for name, value in values.items() if name not in withheld}
    for name, value in values.items():
        if "$" in value:
            raise ConfigError(f"Ray would expand the $ in {name}. Pass its value under `args`.")
    values["RAY_JOB_STOP_WAIT_TIME_S"] = str(STOP_SECONDS)  # to record the flow run's last state
    if prefect_api:
        values["PREFECT_API_URL"] = prefect_api
    return values, withheld


def why_unseen(prefect_api: str | None, cluster_url: str) -> str | None:
    """Why a job cannot be given this Prefect address, if it cannot."""
    if not prefect_api:
        return "PREFECT_API_URL is not set"
    if holds_secret(prefect_api):
        return "PREFECT_API_URL holds a password, which is not passed on"
    if _is_loopback(prefect_api) and not _is_loopback(cluster_url):
        return f"The cluster cannot reach Prefect at {prefect_api}"
    return None


class Ticket:
    """A record that a job finds only in the submitter's own store, and leaves its report in."""

    def __init__(self, store: Store, job_id: str) -> None:
        self._store = store
        self._key = digest_of("job", job_id)

    def write(self, report: Mapping[str, Any] | None = None) -> None:
        self._store.commit(self._key, Record(facts={"report": json.dumps(report)}), replace=True)

    def require(self) -> None:
        if not self._store.records([self._key]):
            raise store_not_shared(self._store.uri)

    def report(self) -> dict[str, Any]:
        record = self._store.records([self._key]).get(self._key)
        if report := record and json.loads(record.facts["report"]):
            return report
        raise StoreError("The job succeeded, but its report is gone. See `shardline show`.")


def _declared_variables(pipeline: Pipeline) -> set[str]:
    calls = (call for step in pipeline.steps for call in step.stage.calls(step.split))
    return {name for call in calls for name in call.env}


def _sources_in_project(pipeline: Pipeline) -> Iterator[str]:
    """The source files that the config names by a relative path."""
    root = pipeline.root
    for stage in pipeline.config.source_stages:
        for split in stage.source.splits:
            entries = stage.source.patterns(split)
            absolute = [folder_of(root, e) for e in entries if e.startswith(("/", "~/"))]
            for name in (file.path for file in stage.files(pipeline, split)):
                is_elsewhere = name.startswith("/") or "://" in name
                if not is_elsewhere and not any(map((root / name).is_relative_to, absolute)):
                    yield name


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
