"""All that a feed's batches depend on, checked and settled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardline.feed.gather.columns import Batch, Column
from shardline.feed.gather.locator import Locator
from shardline.feed.gather.shards import Shards
from shardline.feed.order.mixture import Mixture
from shardline.feed.order.schedule import Schedule
from shardline.feed.order.shuffle import Order

Collate = Callable[[dict[str, Any]], Mapping[str, Any]]
Augment = Callable[[Batch, np.random.Generator], Mapping[str, Any]]
AugmentTf = Callable[[dict[str, Any], Any], Mapping[str, Any]]


@dataclass(frozen=True)
class Recipe:
    shards: Shards
    locator: Locator  # shared by the passes that keep all shards mapped
    schedule: Schedule
    order: Order
    mixture: Mixture | None
    columns: Sequence[Column]
    outputs: Sequence[Column]  # `columns`, and those that the feed adds
    bucket_column: Column | None
    pad_to_multiple: int
    masks: bool
    collate: Collate | None
    augment: Augment | None
    augment_tf: AugmentTf | None
    prefetch: int | None

    def __getstate__(self) -> dict[str, Any]:
        """Without the mapped shards, whose addresses mean nothing in another process."""
        return vars(self) | {"locator": self.locator.unmapped()}

    @property
    def has_numpy_hooks(self) -> bool:
        return self.collate is not None or self.augment is not None

    @property
    def keeps_all_mapped(self) -> bool:
        """Whether a shard, once mapped, is sure to stay so."""
        return not (self.order.window or self.order.shards_at_once) and self.locator.has_room

    def noise(self, step: int) -> np.random.SeedSequence:
        """The randomness of this rank's batch at `step`, counted from the start of epoch 0."""
        place = (*divmod(step, self.schedule.steps), self.schedule.rank)
        return np.random.SeedSequence(self.order.seed, spawn_key=place)
