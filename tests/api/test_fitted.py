from datetime import UTC, datetime

import pytest

import shardline

LABELS = {"name": "labels", "fit": "shardline.transforms.text:LabelIds", "args": {"column": "kind"}}


def test_a_fitted_value_is_read_now_or_as_it_was(project):
    project.data([{"kind": "dog"}, {"kind": "cat"}]).configure(stages=[LABELS]).materialize()
    then = datetime.now(UTC)
    assert shardline.fitted(project.config, "labels")["names"] == ["cat", "dog"]

    project.data([{"kind": "ant"}])
    with pytest.raises(shardline.StaleError, match="not up to date"):
        shardline.fitted(project.config, "labels")
    project.materialize()
    assert shardline.fitted(project.config, "labels")["names"] == ["ant"]
    assert shardline.fitted(project.config, "labels", version=then)["names"] == ["cat", "dog"]
    for version in (None, then):
        with pytest.raises(shardline.ConfigError, match="The fits are: labels"):
            shardline.fitted(project.config, "source", version=version)
