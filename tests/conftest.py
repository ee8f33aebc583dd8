"""One Ray cluster and one Prefect server for all tests, and a throwaway project for each."""

import compileall
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from shardline.lineage.importing.importer import Importer
from shardline.startup import collect_garbage_rarely
from tests import selection
from tests.projects import Project, write_files
from tests.s3 import s3, s3_prefix  # noqa: F401
from tests.services import running_up

IN_MEMORY = Path("/dev/shm")
SWAPPED = ("tasks", "tests", "shardline.transforms")  # what a run in this repository hides

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis would draw on the constants of whatever is imported by then. Searching for them takes
# seconds, and a test's examples would depend on the tests before it.
providers._get_local_constants = providers.Constants


def pytest_configure(config):
    """Keeps tokens, caches and Prefect's database out of the real home folder."""
    collect_garbage_rarely()
    compileall.compile_dir(config.rootpath / "src", quiet=2)  # or each process may compile it anew
    if has_room_in_memory():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(IN_MEMORY))
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    home = tempfile.TemporaryDirectory(prefix="shardline-home-")
    config.add_cleanup(home.cleanup)
    (Path(home.name) / "ray_bootstrap_config.yaml").write_text("{}")  # no cloud metadata look-ups
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "XDG_", "AWS_"))]:
        del os.environ[name]
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(
        HOME=home.name,
        HF_HOME=f"{home.name}/huggingface",
        HF_HUB_OFFLINE="1",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )


def has_room_in_memory():
    """There, a store need not wait for the disk. The largest test writes over 2 GiB."""
    return (
        os.access(IN_MEMORY, os.W_OK)
        and not os.statvfs(IN_MEMORY).f_flag & os.ST_NOEXEC
        and shutil.disk_usage(IN_MEMORY).free > 8 << 30
    )


def pytest_ignore_collect(collection_path, config):
    return selection.is_left_out(collection_path, config) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs three groups at once: two of equal length, and one that mostly waits."""
    for item in items:
        selection.mark(item)
        if not item.get_closest_marker("xdist_group"):
            is_heavy = item.path.parent.name in ("orchestration", "training")
            item.add_marker(pytest.mark.xdist_group("services" if is_heavy else "library"))
    # A shared server costs CPU from its start to the end, so the files that need one come last.
    cost = {
        item.path: rank
        for rank, fixture in enumerate(selection.SERVER_FIXTURES, 1)
        for item in items
        if fixture in item.fixturenames
    }
    items.sort(key=lambda item: cost.get(item.path, 0))


@pytest.fixture(scope="session")
def ray_address():
    """The shared cluster, which this process is connected to."""
    import ray

    context = ray.init("local", num_cpus=2, include_dashboard=False)
    yield context.address_info["gcs_address"]
    ray.shutdown()


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    from shardline.orchestration.server import prefect_server

    with prefect_server(tmp_path_factory.mktemp("no-project")) as wait:
        wait()
        yield os.environ.pop("PREFECT_API_URL")


@pytest.fixture(scope="session")
def up(tmp_path_factory):
    """The shared `shardline up`, in a project as `shardline init` makes it."""
    with running_up(Project(tmp_path_factory.mktemp("up") / "project").init()) as services:
        yield services


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def write():
    return write_files


@pytest.fixture(autouse=True)
def restore_imports(monkeypatch):
    """Leaves the repository's own `tasks` package importable for the tests that follow."""
    monkeypatch.setattr(Importer, "_current", None)
    before = {name: module for name, module in sys.modules.items() if name.startswith(SWAPPED)}
    yield
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, Importer)]
    for name in [name for name in sys.modules if name.startswith(SWAPPED)]:
        del sys.modules[name]
    sys.modules.update(before)
