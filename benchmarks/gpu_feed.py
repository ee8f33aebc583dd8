"""`to_torch` beside a DataLoader, on a GPU: PYTHONPATH=src python -m benchmarks.gpu_feed

It needs only NumPy, pyarrow and torch. `--device cpu --steps 64` is a dry run.

Waiting is the share of an epoch, on the GPU's clock, that the same steps do not take on a batch
that is already there. It is given for a loop that only queues its steps, and for one that reads
each step's result, as logging a loss does, and so cannot run ahead of the GPU.
"""

import argparse
import itertools
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, default_collate

from benchmarks.feed_rows import (
    BATCH,
    KINDS,
    STEP_SECONDS,
    check_epoch,
    drain,
    flat_values,
    write_shards,
)
from shardline.feed import Feed

Batch = dict[str, torch.Tensor]


def synthetic_rows(kind: str, count: int) -> pa.Table:
    """About 16 ids, 512 ids or 28 × 28 pixels a row, so that the GPU's machine needs no data."""
    random = np.random.default_rng(0)
    if kind == "image":
        pixels = random.integers(256, size=(count, 28, 28), dtype=np.uint8)
        x = pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)
    else:
        lengths = random.integers(4, 29, count) if kind == "short" else np.full(count, 512)
        offsets = np.concatenate([[0], lengths.cumsum()])
        ids = 30_522 ** random.random(offsets[-1], np.float32)  # log-uniform, like words
        x = pa.ListArray.from_arrays(offsets, ids.astype(np.int32))
    return pa.table({"x": x, "label": np.arange(count)})


class Rows(Dataset):
    """The peer's rows, as views of one tensor in memory: the quickest that a dataset can be."""

    def __init__(self, table: pa.Table) -> None:
        values, self.offsets = flat_values(table)
        self.values = torch.tensor(values)
        self.shape = getattr(table["x"].type, "shape", [-1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> dict[str, object]:
        x = self.values[self.offsets[index] : self.offsets[index + 1]]
        return {"x": x.view(self.shape), "label": index}


def pad_collate(rows: list[dict]) -> Batch:
    x = pad_sequence([row["x"] for row in rows], batch_first=True)
    return {"x": x, "label": torch.tensor([row["label"] for row in rows])}


class Peer:
    """A DataLoader as torch's tuning guide sets it up, and copies that do not block."""

    def __init__(self, kind: str, table: pa.Table, device: torch.device) -> None:
        self.device = device
        self.loader = DataLoader(
            Rows(table),
            BATCH,
            shuffle=True,
            collate_fn=pad_collate if kind == "short" else default_collate,
            num_workers=min(8, os.cpu_count() or 1),
            persistent_workers=True,
            pin_memory=device.type == "cuda",
        )

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.loader:
            yield {name: each.to(self.device, non_blocking=True) for name, each in batch.items()}


class Step:
    """Reads a batch, then multiplies matrices for about STEP_SECONDS."""

    def __init__(self, device: torch.device) -> None:
        side = 2048 if device.type == "cuda" else 256
        self.weights = torch.randn(side, side, device=device) / math.sqrt(side)
        self.layers = 16
        batch = {"x": torch.ones(1, device=device), "label": torch.ones(1, device=device)}
        for _ in range(3):  # the first rounds also bring the GPU's clock up to speed
            taken = seconds(device, partial(train, [batch] * 50, self, False)) / 50
            self.layers = max(1, round(self.layers * STEP_SECONDS / taken))

    def __call__(self, batch: Batch) -> torch.Tensor:
        state = self.weights * torch.cos(batch["x"].float().mean() + batch["label"].sum())
        for _ in range(self.layers):
            state = state @ self.weights
        return state.mean()


def train(batches: Iterable[Batch], step: Step, read_result: bool) -> None:
    for batch in batches:
        result = step(batch)
        if read_result:
            result.item()


def seconds(device: torch.device, job: Callable[[], None]) -> float:
    """How long `job` takes, with all the work that it queues on the device."""
    if device.type != "cuda":
        began = time.perf_counter()
        job()
        return time.perf_counter() - began
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize()
    start.record()
    job()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


def check_arrival(feed: Feed, step: Step, device: torch.device) -> None:
    """Each batch is read behind a queue of steps, so that a race with a copy would show."""
    arrived = []
    for batch in feed.to_torch(device=device):
        step(batch)
        arrived.append({name: tensor.clone() for name, tensor in batch.items()})
    for batch, expected in zip(arrived, feed.epoch(0), strict=True):
        for name, array in expected.items():
            if batch[name].device.type != device.type:
                raise AssertionError(f"{name} arrived on {batch[name].device}")
            np.testing.assert_array_equal(batch[name].cpu().numpy(), array, strict=True)


def compare(kind: str, steps: int, step: Step, device: torch.device, folder: Path) -> None:
    table = synthetic_rows(kind, steps * BATCH)
    peer = Peer(kind, table, device)
    check_epoch("DataLoader", ({k: v.cpu() for k, v in batch.items()} for batch in peer), table)
    feed = Feed(write_shards(table, folder), batch_size=BATCH)
    check_epoch("Shardline", feed.epoch(0), table)
    check_arrival(feed, step, device)

    def epoch_seconds(batches: Iterable[Batch]) -> list[float]:
        return [seconds(device, partial(train, batches, step, read)) for read in (False, True)]

    resident = epoch_seconds(list(itertools.islice(feed.to_torch(device=device), 1)) * steps)
    for name, batches in {"Shardline": feed.to_torch(device=device), "DataLoader": peer}.items():
        rate = len(table) / min(seconds(device, partial(drain, batches)) for _ in range(3))
        queued, read = 1 - np.divide(resident, epoch_seconds(batches))
        step_ms = resident[0] / steps * 1000
        print(f"| {kind} | {name} | {rate:,.0f} | {step_ms:.1f} | {queued:.1%} | {read:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--steps", type=int, default=512, help="batches in an epoch")
    options = parser.parse_args()
    device = torch.device(options.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no GPU. For a dry run, pass --device cpu.")

    hardware = torch.cuda.get_device_name() if device.type == "cuda" else "No GPU"
    print(f"{hardware}, {os.cpu_count()} cores, torch {torch.__version__}\n")
    print("| rows | feed | rows/s | step, ms | waiting | waiting, results read |")
    print("|---|---|---|---|---|---|")
    step = Step(device)
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            compare(kind, options.steps, step, device, Path(folder))
    print("\nEvery batch on the device equalled the NumPy one.")


if __name__ == "__main__":
    main()
