import pytest

STEPS = """
def f(batch, n):
    return {"w": [v * n for v in batch["v"]]}

class Total:
    def partial(self, batch):
        return sum(batch["v"])

    def merge(self, parts):
        return sum(parts)
"""


@pytest.fixture
def built(project):
    """Three files, a fit `total` and a map `m` that multiplies by `n`."""
    project.data([{"v": 1}], [{"v": 2}], [{"v": 3}]).write({"steps.py": STEPS})
    fit = {"name": "total", "fit": "steps:Total"}
    project.configure(stages=[fit, {"name": "m", "map": "steps:f", "args": {"n": 2}}])
    project.materialize()
    return project
