"""A shard's result depends on its key alone: not on a damaged input, nor on what ran before."""

from pathlib import Path

import pytest

from shardline.api.verify import repair
from shardline.errors import StoreError
from shardline.store import VALUE

ROWS = [{"text": "Abc"}, {"text": "def"}]


def damage(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.chmod(0o644)
    path.write_bytes(content.replace(old, new))


def test_a_damaged_input_stops_the_stage_until_it_is_repaired(project):
    project.data(ROWS).map("def f(b): return {'text': [t.lower() for t in b['text']]}").rows()
    [shard] = map(Path, project.open(stage="source").files())
    damage(shard, b"Abc", b"Xbc")
    project.edit("steps.py", "lower", "upper")
    with pytest.raises(StoreError, match=rf"{shard.name} is damaged.*verify CONFIG --repair"):
        project.materialize()
    repair(project.config)
    assert project.rows() == [{"text": "ABC"}, {"text": "DEF"}]


def test_a_damaged_fitted_value_stops_the_stage(project):
    code = """
        class Fit:
            def partial(self, b): return 1
            def merge(self, parts): return "sound"
        def f(b, fit): return {"v": [fit] * 2}
    """
    stages = [{"name": "fit", "fit": "steps:Fit"}, {"name": "m", "map": "steps:f", "uses": ["fit"]}]
    project.data(ROWS).write({"steps.py": code}).configure(stages=stages).materialize()
    store = project.open().store
    damage(store.local(store.latest("test", "fit", "train").files[VALUE]), b"sound", b"wrong")
    project.edit("steps.py", '"v"', '"w"')
    with pytest.raises(StoreError, match="is damaged"):
        project.materialize()


def test_stages_do_not_share_a_modules_state(project):
    code = """
        import pathlib, pickle
        TEXT = None
        def f(b, path, to):
            global TEXT
            TEXT = TEXT or pathlib.Path(path).read_text()
            assert pickle.loads(pickle.dumps(f)) is f
            return {to: [TEXT]}
    """
    stages = [
        {"name": name, "map": "steps:f", "args": {"to": name}, "files": {"path": f"{name}.txt"}}
        for name in "ab"
    ]
    project.data(ROWS[:1], ROWS[1:]).write({"steps.py": code, "a.txt": "A", "b.txt": "B"})
    assert project.configure(stages=stages).rows() == [row | {"a": "A", "b": "B"} for row in ROWS]


@pytest.mark.parametrize(
    "code",
    [
        "R = random.Random(0)\ndef f(b): return {'r': [R.random()]}",
        "R = {'a': np.random.RandomState(0).rand}\ndef f(b): return {'r': [R['a']()]}",
        "from random import random as r\ndef f(b): return {'r': [r()]}",
        "class f:\n  def __init__(s): s.r = np.random.default_rng(0)\n"
        "  def __call__(s, b): return {'r': s.r.random(1)}",
        pytest.param("import torch\ndef f(b): return {'r': torch.rand(1)}", marks=pytest.mark.slow),
        pytest.param(
            "import torch\nclass f:\n  def __init__(s): s.g = torch.Generator().manual_seed(0)\n"
            "  def __call__(s, b): return {'r': torch.rand(1, generator=s.g)}",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_random_numbers_do_not_depend_on_the_shards_before(project, code):
    project.data(ROWS[:1], ROWS[1:]).map(f"import random, numpy as np\n{code}")
    first, second = project.rows()
    assert first["r"] != second["r"]
    (project.root / "in/000.jsonl").unlink()
    assert project.configure(store="other").rows() == [second]


def test_the_seed_of_a_stages_own_generator_still_counts(project):
    code = "import random\nR = random.Random(0)\ndef f(b): return {'r': [R.random()] * 2}"
    before = project.data(ROWS).map(code).rows()
    project.edit("steps.py", "(0)", "(1)")
    assert project.rows() != before


def test_a_stage_reads_back_its_scratch_file_and_stays_cached(project):
    code = """
        import pandas as pd
        def f(b):
            with open("calls.txt", "a") as calls: calls.write("x")
            pd.DataFrame(b).to_csv("scratch.csv", index=False)
            return pd.read_csv("scratch.csv")
    """
    assert project.data(ROWS[:1], ROWS[1:]).map(code).rows() == ROWS
    assert project.materialize().is_cached
