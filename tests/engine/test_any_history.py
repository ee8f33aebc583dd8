"""Whatever happened to a store before, a run gives what a build from nothing gives."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import shardline
from tests.projects import Project, jsonl
from tests.waiting import wait_until

STEPS = """
    from helpers import shift

    def spread(batch, copies):
        return {"v": [shift(v) for v in batch["v"] if v != 2 for _ in range(copies)]}

    class Total:
        def partial(self, batch):
            return sum(batch["v"])

        def merge(self, parts):
            return sum(parts)

    def mark(batch, total, rng):
        return {"odd": [total % 2] * len(batch["v"]), "noise": rng.random(len(batch["v"]))}
"""
STAGES = [
    {"name": "spread", "map": "steps:spread", "args": {"copies": 1}, "batch_size": 2},
    {"name": "total", "fit": "steps:Total"},
    {"name": "mark", "map": "steps:mark", "uses": ["total"]},
]

values = st.lists(st.sampled_from([0, 1, 2, 3, 0.5]), min_size=1, max_size=4)
file = st.sampled_from("abc")
edits = st.one_of(
    st.tuples(st.just("write"), file, values),
    st.tuples(st.just("append"), file, values),
    st.tuples(st.just("remove"), file),
    st.tuples(st.just("code"), st.sampled_from(["v + 0", "v * 1", "v + 1", "v / 2"])),
    st.tuples(st.just("copies"), st.integers(1, 2)),
    st.tuples(st.just("lose"), st.integers(0, 99)),
)


@settings(max_examples=25)
@given(st.lists(edits, min_size=2, max_size=7))
def test_any_sequence_of_edits_gives_the_rows_of_a_build_from_nothing(history):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder)).data([{"v": 1}])
        project.write({"steps.py": STEPS, "helpers.py": "def shift(v): return v + 0"})
        project.configure(source={"splits": {"train": "in/*"}, "shard_rows": 2}, stages=STAGES)
        project.materialize()
        for number, edit in enumerate(history):
            apply(project, *edit)
            planned, done = project.plan(), project.materialize()
            assert planned.is_cached == done.is_cached
            clean = {"store": f"clean-{number}"}
            project.materialize(clean)
            expected = shardline.open_dataset(project.config, overrides=clean)
            assert project.open().to_arrow() == expected.to_arrow()
            assert project.open().digest == expected.digest


def apply(project, kind, subject, rows=()):
    path = project.root / f"in/{subject}.jsonl"
    if kind in ("write", "append"):
        with path.open(kind[0]) as file:
            file.write(jsonl({"v": v} for v in rows))
    elif kind == "remove":
        path.unlink(missing_ok=True)
    elif kind == "code":
        project.write({"helpers.py": f"def shift(v): return {subject}"})
    elif kind == "copies":
        project.configure(stages=[STAGES[0] | {"args": {"copies": subject}}, *STAGES[1:]])
    else:
        stored = sorted(project.store.glob("[br]*/*/*"))
        stored[subject % len(stored)].unlink()


def test_a_run_killed_twenty_times_redoes_only_the_shards_in_flight(project, tmp_path):
    log = tmp_path / "calls"
    log.touch()
    code = f"""
        import time
        def f(batch, rng):
            with open({str(log)!r}, "a") as log:
                log.write(".")
            time.sleep(0.004)
            return {{"w": rng.random(len(batch["v"]), "float32")}}
    """
    project.data(*([{"v": v}] * 50 for v in range(150))).map(code).configure(export=["tfrecord"])
    command = [sys.executable, "-c", "import shardline; shardline.materialize('pipeline.yaml')"]
    chance = random.Random(0)
    for _ in range(20):
        goal = len(list(project.store.glob("records/*/*"))) + chance.randint(1, 20)
        with subprocess.Popen(command, cwd=project.root) as run:
            wait_until(lambda n=goal: len(list(project.store.glob("records/*/*"))) >= n, alive=run)
            time.sleep(chance.random() / 200)
            run.kill()
    report = project.materialize()
    assert 150 <= log.stat().st_size <= 150 + 20
    clean = project.materialize({"store": "clean"})
    assert [Path(s.manifest).name for s in report.stages] == [
        Path(s.manifest).name for s in clean.stages
    ]
