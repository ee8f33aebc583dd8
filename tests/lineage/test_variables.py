"""A variable that a stage reads either makes it rerun, or is warned of."""

import os

import pytest

from shardline.cluster.shipping.origin import Origin
from shardline.engine.resolver import Resolver
from shardline.errors import ConfigError, StageError
from shardline.lineage.surroundings.variables import variable_digests
from shardline.orchestration import submission
from shardline.pipeline import Pipeline, plan_steps, watching
from tests.projects import ran, reasons

READS = "import os\ndef f(b): return {'v': [repr(os.getenv('EOS_TOKEN'))]}"
SETTINGS = """
from pydantic import Field
from pydantic_settings import BaseSettings
class Settings(BaseSettings, env_prefix="app_"):
    width: int = 1
    mark: str = Field("", validation_alias="THE_MARK")
    api_key: str = ""
"""


@pytest.fixture(autouse=True)
def _one_row(project, monkeypatch):
    project.data([{"v": 1}])
    monkeypatch.setenv("EOS_TOKEN", "</s>")


@pytest.mark.parametrize("options", [{}, {"version": 1}], ids=["followed", "pinned"])
def test_a_declared_variable_reruns_its_stage_and_is_not_stored(project, monkeypatch, options):
    project.map(READS, env=["EOS_TOKEN"], **options)
    assert project.materialize().warnings == []
    assert ran(project.plan()) == {}
    assert not any("</s>" in path.read_text() for path in project.store.rglob("*.json"))
    monkeypatch.setenv("EOS_TOKEN", "")
    assert reasons(project.plan(), "m") == ["environment variable EOS_TOKEN changed"]
    assert project.rows() == [{"v": "''"}]
    monkeypatch.delenv("EOS_TOKEN")
    assert project.rows() == [{"v": "None"}]


def test_generators_and_fits_declare_variables_too(project, monkeypatch):
    code = """
        def rows(): yield {"v": 1}
        class Fit:
            def partial(self, batch): return 1
            def merge(self, parts): return 1
    """
    project.write({"steps.py": code}).configure(
        source={"splits": {"train": {"generator": "steps:rows", "env": "EOS_TOKEN"}}},
        stages=[{"name": "fit", "fit": "steps:Fit", "env": ["WIDTH"]}],
    ).materialize()
    monkeypatch.setenv("WIDTH", "2")
    assert ran(project.materialize()) == {"fit": 1}
    monkeypatch.setenv("EOS_TOKEN", "<eos>")
    assert ran(project.materialize()) == {"source": 1}


@pytest.mark.parametrize("name", ["EOS_TOKEN", "NOISE"])
def test_training_and_its_hooks_declare_variables_too(project, monkeypatch, name):
    project.write({"steps.py": "def train(session): pass\ndef augment(b, rng): return b"})
    project.configure(
        train={"function": "steps:train", "env": ["EOS_TOKEN"]},
        feed={"augment": {"function": "steps:augment", "env": ["NOISE"]}},
    ).materialize()

    def fingerprint():
        resolver = Resolver(pipeline := Pipeline(project.config))
        return [resolver.resolve(step) for step in pipeline.steps][-1].draft.fingerprint

    before = fingerprint()
    monkeypatch.setenv(name, "2")
    [reason] = fingerprint().changes_since(before)
    assert reason.endswith(f"environment variable {name} changed")


def test_a_declared_variable_may_be_set_by_the_stages_import(project, monkeypatch):
    monkeypatch.delenv("EOS_TOKEN")
    project.map(f"{READS}\nos.environ.setdefault('EOS_TOKEN', '.')", env="EOS_TOKEN", version=1)
    assert project.rows() == [{"v": "'.'"}]


@pytest.mark.parametrize("options", [{}, {"version": 1}], ids=["followed", "pinned"])
def test_a_worker_with_another_value_stores_nothing(project, monkeypatch, options):
    project.map(READS, env=["EOS_TOKEN"], **options)

    def change(progress):
        if progress.step.name == "m":
            os.environ["EOS_TOKEN"] = "other"

    with watching(change), pytest.raises(StageError, match="another value of EOS_TOKEN"):
        project.materialize()
    monkeypatch.setenv("EOS_TOKEN", "</s>")
    assert project.rows() == [{"v": "'</s>'"}]


def test_a_value_under_env_is_refused_and_not_shown(project):
    with pytest.raises(ConfigError, match="only the names") as error:
        project.map(READS, env=["KEY=hunter2"]).plan()
    assert "hunter2" not in str(error.value)


WARNED = {
    "in a call": (READS, {}, "EOS_TOKEN"),
    "in __init__": (
        "import os\nclass f:\n def __init__(self): os.environ['EOS_TOKEN']\n"
        " def __call__(self, b): os.getenv('ROW_TOKEN'); return b",
        {},
        "EOS_TOKEN, ROW_TOKEN",
    ),
    "at import, for a library": (
        "import os, random\nrandom.seed(os.environ['EOS_TOKEN'])\ndef f(b): return b",
        {},
        "EOS_TOKEN",
    ),
    "at import, pinned": (
        "import os\nM = os.getenv('MODE')\ndef f(b): return b",
        {"version": 1},
        "MODE",
    ),
    "by a computed name": (
        "import os\ndef f(b, name): name in os.environ; return b",
        {"args": {"name": "MODE"}},
        "MODE",
    ),
    "in a thread": (
        "import os\nfrom concurrent.futures import ThreadPoolExecutor as Pool\n"
        "def f(b): Pool().submit(lambda: os.path.expandvars('$MODE')).result(); return b",
        {},
        "MODE",
    ),
    "through settings": (f"{SETTINGS}def f(b): Settings(); return b", {}, "APP_WIDTH, THE_MARK"),
}


@pytest.mark.parametrize(("code", "options", "names"), WARNED.values(), ids=WARNED)
def test_a_variable_that_is_left_out_is_warned_of_until_declared(project, code, options, names):
    [warning] = project.map(code, **options).materialize().warnings
    assert f"steps:f reads {names} from" in warning
    assert f"`env: [{names}]`" in warning
    cached = project.materialize()
    assert (ran(cached), cached.warnings) == ({}, [warning])
    assert project.map(code, **options, env=names.split(", ")).materialize().warnings == []


def test_training_and_its_hooks_are_warned_of_also_when_cached(project):
    code = """
        import os
        def train(session):
            os.getenv("EOS_TOKEN"), list(session.feed().epoch(0))
            return __file__
        def augment(batch, rng): os.getenv("MASK_TOKEN"); return batch
    """
    project.write({"steps.py": code}).configure(
        train={"function": "steps:train", "version": 1},
        feed={"batch_size": 1, "augment": "steps:augment"},
    )
    first, second = warnings = project.materialize(train=True).warnings
    assert "steps:train reads EOS_TOKEN" in first
    assert "steps:augment reads MASK_TOKEN" in second
    assert project.materialize(train=True).warnings == warnings


def test_a_copy_of_the_environment_is_one_warning(project):
    code = "import os\ndef f(b): dict(os.environ); os.environ.copy(); return b"
    [warning] = project.map(code).materialize().warnings
    assert "all environment variables" in warning
    assert project.map(code, env="MODE").materialize().warnings == []


QUIET = {
    "followed, though unset": "def f(b): os.getenv('MODE'); return b",
    "a constant": "E = os.environ['EOS_TOKEN']\ndef f(b): return {'v': [E]}",
    "constant settings": f"{SETTINGS}S = Settings()\ndef f(b): return {{'v': [S.width]}}",
    "not reached": "E = os.environ['EOS_TOKEN']\ndef f(b): return b",
    "a library's own": "import shutil\ndef f(b): shutil.get_terminal_size(); return b",
    "placement": "def f(b): os.getenv('RANK'); os.getenv('OMP_NUM_THREADS'); return b",
    "credentials": "def f(b): os.getenv('HF_TOKEN'); os.getenv('VENDOR_TOKEN'); return b",
}


@pytest.mark.parametrize("code", QUIET.values(), ids=QUIET)
def test_other_reads_are_not_warned_of(project, monkeypatch, code):
    monkeypatch.setenv("VENDOR_TOKEN", "vt_" + "0123456789" * 3)
    assert project.map(f"import os\n{code}").materialize().warnings == []


def test_a_stage_that_is_never_cached_is_not_warned_of(project):
    assert project.map(READS, cache=False).materialize().warnings == []


def test_a_job_is_given_declared_variables_but_no_credential(project, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    pipeline = Pipeline(project.map(READS, env=["EOS_TOKEN", "HF_TOKEN"], version=1).config)
    plan_steps(pipeline, pipeline.steps)
    values, withheld = submission.environment(pipeline, None)
    assert (values["EOS_TOKEN"], withheld) == ("</s>", ["HF_TOKEN"])
    assert "hunter2" not in values.values()


def test_a_job_refuses_another_value_than_the_submitters(project, monkeypatch):
    pipeline = Pipeline(project.map(READS, env=["EOS_TOKEN"]).config)
    pipeline.origin = Origin(project.root, {}, variable_digests(["EOS_TOKEN"]))
    monkeypatch.setenv("EOS_TOKEN", "other")
    with pytest.raises(ConfigError, match="another value of EOS_TOKEN"):
        plan_steps(pipeline, pipeline.steps)


def test_what_a_compiled_library_reads_for_itself_is_no_warning(project):
    code = "import pyarrow as pa\ndef f(b): return {'w': pa.array(b['v'])}"
    assert project.data([{"v": 1}]).map(code).materialize().warnings == []
