import pytest

STEPS = """
import tempfile

def f(batch, n):
    return {"w": [v * n for v in batch["v"]]}

class Total:
    def partial(self, batch):
        return sum(batch["v"])

    def merge(self, parts):
        return sum(parts)

def learn(session, fail=False):
    assert not fail, "no luck"
    total = sum(int(batch["w"].sum()) for batch in session.feed().epoch(0))
    with tempfile.NamedTemporaryFile("w", suffix=".txt", delete=False) as file:
        file.write(str(total))
    return file.name
"""


@pytest.fixture
def built(project):
    """Two files, a fit, a filter that drops v = 0, and a map `m` that doubles `v` into `w`."""
    project.data([{"v": 0}, {"v": 1}], [{"v": 2}]).write({"steps.py": STEPS})
    stages = [
        {"name": "total", "fit": "steps:Total"},
        {"name": "some", "where": "v != 0"},
        {"name": "m", "map": "steps:f", "args": {"n": 2}},
    ]
    project.configure(stages=stages).materialize()
    return project


@pytest.fixture
def trainable(built):
    return built.configure(feed={"batch_size": 1}, train={"function": "steps:learn"})
