"""The feed as an iterable of torch tensors."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import torch

from shardline.errors import ConfigError
from shardline.feed.blocks import Blocks, passes_from
from shardline.feed.columns import Batch
from shardline.feed.prefetch import prefetched

TorchBatch = dict[str, Any]


class TorchBatches:
    """Batches on a device. Each pass is the next epoch; `len` counts the current pass's batches.

    On CUDA a thread pins each block of batches and copies it on a side stream, while the caller
    computes on the block before. The caller's stream waits for the copy; the caller never does.
    """

    def __init__(
        self, blocks: Blocks, epoch: int, start_step: int, device: str | torch.device
    ) -> None:
        self._blocks = blocks
        self._passes = passes_from(epoch, start_step)
        self._skipped = start_step
        self._device = _resolve(device)
        # One stream for all passes, since torch keeps a pool of device memory for each stream.
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None

    def __len__(self) -> int:
        return self._blocks.schedule.steps - self._skipped

    def __iter__(self) -> Iterator[TorchBatch]:
        try:
            with closing(self._blocks.of_epoch(*next(self._passes))) as blocks:
                if self._stream is not None:
                    yield from self._through_side_stream(blocks)
                    return
                for block in blocks:
                    for batch in block:
                        yield _convert(batch, lambda tensor: tensor.to(self._device))
        finally:
            self._skipped = 0

    def _through_side_stream(self, blocks: Iterator[list[Batch]]) -> Iterator[TorchBatch]:
        depth = 0 if self._blocks.prefetch == 0 else 1
        with closing(prefetched(map(self._start_copy, blocks), depth)) as copies:
            for batches, copied in copies:
                for batch in batches:
                    stream = torch.cuda.current_stream(self._device)
                    stream.wait_event(copied)
                    for value in batch.values():
                        if isinstance(value, torch.Tensor):
                            # Or the side stream could reuse its memory while `stream` reads it.
                            value.record_stream(stream)
                    yield batch

    def _start_copy(self, block: list[Batch]) -> tuple[list[TorchBatch], torch.cuda.Event]:
        def send(tensor: torch.Tensor) -> torch.Tensor:
            # torch holds the pinned memory back from reuse until the copy has finished.
            return tensor.pin_memory().to(self._device, non_blocking=True)

        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            batches = [_convert(batch, send) for batch in block]
            return batches, torch.cuda.current_stream().record_event()


def _convert(batch: Batch, send: Callable[[torch.Tensor], torch.Tensor]) -> TorchBatch:
    return {
        name: array.tolist() if array.dtype == object else send(torch.from_numpy(array))
        for name, array in batch.items()
    }


def _resolve(name: str | torch.device) -> torch.device:
    """The device with its index, since a background thread has a current GPU of its own."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ConfigError(f"device={name!r}: give one such as 'cpu', 'cuda' or 'cuda:1'.") from None
    if device.type != "cuda":
        return device
    count = torch.cuda.device_count()
    if (device.index or 0) >= count:
        raise ConfigError(f"device={name!r}, but torch sees {count} GPUs. Use one, or 'cpu'.")
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())
