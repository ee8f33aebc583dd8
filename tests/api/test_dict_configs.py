import copy

import pytest

import shardline
from shardline import ConfigError, StaleError
from shardline.api.gc import gc
from shardline.api.verify import verify
from shardline.inspection.preview import preview
from shardline.inspection.show import show
from tests.projects import ran


@pytest.fixture
def config(project, monkeypatch):
    project.data([{"n": 1}, {"n": 2}]).configure(stages=[{"name": "big", "where": "n > 1"}])
    monkeypatch.chdir(project.root)
    return project.settings


def test_a_dict_stands_for_the_same_data_as_its_file(project, config):
    project.materialize()

    assert ran(shardline.plan(config)) == {}
    assert shardline.open_dataset(config).to_arrow().to_pylist() == [{"n": 2}]
    assert show(config).stale == []
    assert len(list(preview(config))) == 2
    assert verify(config).ok
    assert gc(config, {"feed.seed": 1}, keep=1, unfinished_days=0).doubts == []
    assert ran(project.plan()) == {}


def test_overrides_leave_the_callers_dict_as_it_was(config):
    before = copy.deepcopy(config)

    report = shardline.materialize(config, {"stages.big.where": "n > 0"})

    assert report.stages[-1].rows == 2
    assert config == before


def test_errors_name_no_file_and_suggest_no_command(config):
    with pytest.raises(StaleError, match=r"Call `shardline.materialize` with the same config\.$"):
        shardline.open_dataset(config)
    with pytest.raises(StaleError, match=r"not built\. Call `shardline.materialize`"):
        show(config)
    with pytest.raises(ConfigError, match=r"^The config: unknown key stage\. Did you mean stages"):
        shardline.plan({**config, "stage": []})
    with pytest.raises(ConfigError, match="cannot be of type list"):
        shardline.plan([config])
