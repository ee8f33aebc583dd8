"""The settings of a stage that calls project code on batches of rows."""

from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from shardline.config import BatchFormat, Call, Resources
from shardline.config.base import DistinctNames
from shardline.lineage import Fingerprint
from shardline.stages.base.stage import Stage
from shardline.stages.base.work import Work
from shardline.usercode.code import UserCode

_BATCHING = {"batch_size", "batch_format", "seed", "batched", "remove_columns"}


class BatchedStage(Stage, Call, Resources):
    batch_size: PositiveInt = 1000
    batch_format: BatchFormat = "python"
    seed: NonNegativeInt = 0
    reads: DistinctNames | None = None

    @property
    def target(self) -> str:
        return getattr(self, self.key)

    def bind(self, work: Work) -> tuple[UserCode, Fingerprint]:
        """Its code, and the fingerprint of all that decides its result from given rows."""
        code, fingerprint = work.code(self.name, self)
        return code, self.revised(fingerprint).with_settings(self.settings())

    def settings(self) -> dict[str, Any]:
        """Those that bear on its result."""
        return self.model_dump(include=_BATCHING) | ({"reads": self.reads} if self.reads else {})


def fitted(code: UserCode) -> list[str]:
    """What stands for the fitted values in a key."""
    return [f"{name}={blob.checksum}" for name, blob in sorted(code.uses.items())]
