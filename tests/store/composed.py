"""Pipelines whose last stage gives shards of several blobs, or under selections."""

import pyarrow as pa

STEPS = """
def double(batch):
    return {"w": [v * 2 for v in batch["v"]]}

def odd(batch):
    return [v % 2 == 1 for v in batch["v"]]

def narrow(batch):
    return {"v": batch["v"]}
"""
ROWS = [{"v": v, "text": "t" * v} for v in range(24)]
DOUBLE = {"name": "double", "map": "steps:double", "reads": ["v"]}
WHERE = {"name": "some", "where": "v % 3 > 0"}
FILTER = {"name": "odd", "filter": "steps:odd", "reads": ["v"]}
STAGES = {
    "reads": [DOUBLE],
    "where": [WHERE],
    "filters around a map": [WHERE, DOUBLE, FILTER],
    "concat": [
        FILTER,
        WHERE | {"from": "source"},
        {"name": "all", "concat": ["odd", "some"], "label": "origin"},
    ],
    "holdout": [DOUBLE, {"name": "cut", "holdout": {"key": ["v"], "fraction": 0.3}}],
}


def compose(project, kind="filters around a map", **settings):
    """The last stage's training rows, from two files."""
    project.data(ROWS[:12], ROWS[12:]).write({"steps.py": STEPS})
    project.configure(**{"stages": STAGES[kind]} | settings).materialize()
    return project.open()


def rows_in(paths):
    return [row for path in paths for row in pa.ipc.open_stream(path).read_all().to_pylist()]
