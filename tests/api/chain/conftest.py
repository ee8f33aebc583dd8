from functools import partial

import pytest

import shardline


@pytest.fixture
def read(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return partial(shardline.read, cluster="inline")
