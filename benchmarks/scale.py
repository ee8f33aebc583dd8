"""How time and memory grow with the job: `python -m benchmarks.scale [memory] [plan] [images]`."""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

STEPS = """
import pyarrow.compute as pc
def upper(batch):
    return {"text": pc.utf8_upper(batch["text"])}
"""
UPPER = {"name": "upper", "map": "steps:upper", "batch_format": "arrow"}
MATERIALIZE = [sys.executable, "-c", "import shardline; shardline.materialize('c.yaml')"]
PLAN = [sys.executable, "-m", "shardline", "plan", "c.yaml", "--json"]


def write_project(root, files, stages, **settings):
    (root / "steps.py").write_text(STEPS)
    config = {"name": "scale", "source": {"splits": {"train": files}}, "stages": stages}
    (root / "c.yaml").write_text(json.dumps(config | settings))


def write_csv(path, rows):
    with path.open("w") as file:
        file.write("id,text\n")
        file.writelines(f"{path.stem}-{row},{'some words here ' * 60}\n" for row in range(rows))


def peak_memory(root):
    """Runs the pipeline, and gives the largest resident size of the driver and of any worker."""
    peaks = defaultdict(int)
    driver = psutil.Popen(MATERIALIZE, cwd=root)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            workers = [p for p in driver.children(recursive=True) if p.name().startswith("ray::")]
            for role, process in [("driver", driver), *(("worker", p) for p in workers)]:
                peaks[role] = max(peaks[role], process.memory_info().rss)
        time.sleep(0.05)
    assert driver.returncode == 0
    return {role: f"{size / 1e6:.0f} MB" for role, size in peaks.items()}


def timed_plan(root):
    time.sleep(3)  # a file that was written just now is hashed again
    subprocess.run(PLAN, cwd=root, capture_output=True, check=True)
    began = time.perf_counter()
    stages = json.loads(subprocess.check_output(PLAN, cwd=root))["stages"]
    assert all(stage["status"] == "cached" for stage in stages)
    return f"{stages[0]['shards_reused']} shards, planned in {time.perf_counter() - began:.2f} s"


def memory(root):
    for gigabytes in (0.5, 5):
        with tempfile.TemporaryDirectory(dir=root) as name:
            write_project(Path(name), "one.csv", [UPPER], export=["tfrecord"])
            write_csv(Path(name) / "one.csv", int(gigabytes * 1.03e6))
            began = time.perf_counter()
            peaks = peak_memory(name)
            print(f"{gigabytes} GB in one CSV file: {peaks}, {time.perf_counter() - began:.0f} s")


def plan(root):
    write_project(root, "*.csv", [UPPER], export=["tfrecord"])
    for number in range(1000):
        write_csv(root / f"{number}.csv", 10)
    subprocess.run(MATERIALIZE, cwd=root, check=True)
    print(f"1,000 files, a map and an export: {timed_plan(root)}")


def images(root):
    write_project(root, "images", [])
    rng = np.random.default_rng(0)
    for number in range(50_000):
        file = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (28, 28), np.uint8)).save(file, "PNG")
        (root / f"images/{number % 10}").mkdir(parents=True, exist_ok=True)
        (root / f"images/{number % 10}/{number}.png").write_bytes(file.getvalue())
    subprocess.run(MATERIALIZE, cwd=root, check=True)
    print(f"50,000 image files: {timed_plan(root)}")


if __name__ == "__main__":
    for measure in (memory, plan, images):
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder))
