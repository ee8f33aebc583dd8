"""A project whose stages note each call as a file, and can wait for another stage's note."""

from collections import Counter

SHARDS = 6
STEPS = """
    import os, time, uuid

    def note(what):
        os.makedirs(f"../notes/{what}/{uuid.uuid4().hex}")

    def wait_for(what):
        deadline = time.monotonic() + 60
        while not os.path.exists(f"../notes/{what}"):
            assert time.monotonic() < deadline, f"{what} never began"
            time.sleep(0.02)

    def call(stage, batch, waits, fails):
        shard = batch["v"][0] // 10
        note(f"{stage}/{shard}")
        if str(shard) in waits:
            wait_for(waits[str(shard)])
        if shard in fails:
            raise ValueError(f"{stage} broke")

    def decode(batch, waits={}, fails=()):
        call("decode", batch, waits, fails)
        return {"pixels": [v * 2 for v in batch["v"]]}

    class Model:
        def __init__(self, waits={}, fails=()):
            note("load")
            self.waits, self.fails = waits, fails

        def __call__(self, batch):
            call("model", batch, self.waits, self.fails)
            return {"score": [pixels / 3 for pixels in batch["pixels"]]}

    def label(batch, rng):
        call("label", batch, {}, ())
        return {"label": rng.random(len(batch["v"]))}
"""


def decode(last_waits_for=None, fails=(), **options):
    waits = {str(SHARDS - 1): last_waits_for} if last_waits_for else {}
    args = {"waits": waits, "fails": fails}
    return {"name": "decode", "map": "steps:decode", "args": args, **options}


def model(**options):
    return {"name": "model", "map": "steps:Model", "gpus": 1, **options}


def overlapping(project):
    files = ([{"v": 10 * file + row} for row in range(4)] for file in range(SHARDS))
    return project.data(*files).write({"steps.py": STEPS})


def calls(project, stage):
    """How often the stage was called on each shard."""
    return Counter(int(n.parent.name) for n in project.root.parent.glob(f"notes/{stage}/*/*"))


def loads(project):
    return len(list(project.root.parent.glob("notes/load/*")))
