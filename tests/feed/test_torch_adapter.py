import threading

import numpy as np
import pytest

from shardline.errors import ConfigError
from tests.store.composed import compose

torch = pytest.importorskip("torch")

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]
TABLE = {
    "id": np.arange(22),
    "tokens": [[i] * (i % 4) for i in range(22)],
    "text": [f"row {i}" for i in range(22)],
}


@pytest.mark.parametrize("prefetch", [None, 0])
@pytest.mark.parametrize("device", DEVICES)
def test_each_pass_equals_the_next_numpy_epoch(feed_of, monkeypatch, device, prefetch):
    monkeypatch.setattr("shardline.feed.passes.blocks.BLOCK_ROWS", 8)
    feed = feed_of(TABLE, [9], batch_size=4, masks=True, drop_remainder=False, prefetch=prefetch)
    batches = feed.to_torch(epoch=1, start_step=2, device=device)
    for epoch, start in [(1, 2), (2, 0)]:
        assert len(batches) == 6 - start
        for tensors, arrays in zip(batches, feed.epoch(epoch, start), strict=True):
            assert tensors.pop("text") == arrays.pop("text").tolist()
            assert {tensor.device.type for tensor in tensors.values()} == {device}
            for name, array in arrays.items():
                np.testing.assert_array_equal(tensors[name].cpu().numpy(), array, strict=True)


@pytest.mark.parametrize("device", DEVICES)
def test_leaving_a_loop_early_leaves_no_thread(feed_of, device):
    batches = feed_of({"id": np.arange(100_000)}).to_torch(device=device)
    before = set(threading.enumerate())
    next(iter(batches))
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(feed_of, device):
    with pytest.raises(ConfigError, match=f"device='{device}'"):
        feed_of(TABLE).to_torch(device=device)


def test_a_saved_state_continues_across_epochs(feed_of):
    feed = feed_of(TABLE, batch_size=4, augment=lambda batch, _: {"id": batch["id"][::-1]})
    batches = feed.to_torch(steps=12)
    taken = iter(batches)
    seen = [next(taken) for _ in range(7)]
    state = taken.state()
    assert batches.state() == state
    seen += feed.to_torch(*feed.position(state), steps=state["remaining"])
    assert [b["id"].tolist() for b in seen] == [b["id"].tolist() for b in feed.repeat(12)]


def test_only_the_rows_that_filters_kept_reach_torch(project):
    data = compose(project)
    [batch] = data.feed(len(data), shuffle=False).to_torch()
    assert batch["v"].tolist() == (batch["w"] // 2).tolist() == [1, 5, 7, 11, 13, 17, 19, 23]
