"""The feed as an iterable of torch tensors."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import torch
from numpy.typing import NDArray

from shardline.errors import ConfigError
from shardline.feed.gather.columns import Batch
from shardline.feed.passes.batches import Batches, Begin, Progress
from shardline.feed.passes.prefetch import prefetched
from shardline.feed.passes.state import Span
from shardline.feed.recipe import Recipe

TorchBatch = dict[str, Any]


class TorchBatches:
    """Batches on a device. Each pass follows on from the last; `len` is the current pass's.

    On CUDA a thread pins each block of batches and copies it on a side stream, while the caller
    computes on the block before. The caller's stream waits for the copy; the caller never does.
    """

    def __init__(
        self, recipe: Recipe, begin: Begin, span: Span, device: str | torch.device
    ) -> None:
        self._recipe = recipe
        self._begin = begin
        self._latest = Progress(recipe, span)
        self._device = _resolve(device)
        # One stream for all passes, since torch keeps a pool of device memory for each stream.
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None

    def __len__(self) -> int:
        span = self._latest.span
        return (span.next_pass() if self._latest.ended else span).count

    def __iter__(self) -> Batches:
        span = self._latest.span
        self._latest = Progress(self._recipe, span.next_pass() if self._latest.started else span)
        deliver = self._directly if self._stream is None else self._through_side_stream
        return Batches(self._latest, self._begin, deliver)

    def state(self) -> dict[str, Any]:
        """The place after the batches taken so far in the latest pass, as JSON values."""
        return self._latest.state()

    def _directly(self, blocks: Iterator[list[Batch]]) -> Generator[TorchBatch, None, None]:
        for block in blocks:
            for batch in block:
                yield _convert(batch, lambda tensor: tensor.to(self._device))

    def _through_side_stream(
        self, blocks: Iterator[list[Batch]]
    ) -> Generator[TorchBatch, None, None]:
        depth = 0 if self._recipe.prefetch == 0 else 1
        with closing(prefetched(self._start_copy, blocks, depth)) as copies:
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
        name: array.tolist() if array.dtype == object else send(_tensor(array))
        for name, array in batch.items()
    }


def _tensor(array: NDArray[Any]) -> torch.Tensor:
    """A hook may return a flipped or read-only view, which torch cannot share."""
    flags = array.flags
    shared = flags.c_contiguous and flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array if shared else array.copy())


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
