"""How project code gets its batches, and what it reserves on a node."""

from datetime import timedelta
from typing import Literal

from pydantic import ByteSize, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from shardline.config.base import Section
from shardline.config.duration import Duration

BatchFormat = Literal["python", "numpy", "arrow"]


class Resources(Section):
    """What one task of a stage reserves, and its limits. None of it is part of the lineage."""

    cpus: PositiveFloat = 1
    gpus: NonNegativeFloat = 0
    memory: ByteSize | None = None
    retries: NonNegativeInt = 0
    timeout: Duration | None = None

    @property
    def timeout_seconds(self) -> float | None:
        return self.timeout.total_seconds() if self.timeout else None

    @field_validator("timeout")
    @classmethod
    def _is_in_range(cls, timeout: timedelta | None) -> timedelta | None:
        if timeout is not None and not timedelta(0) < timeout <= timedelta(days=365):
            raise ValueError("give more than 0 seconds and at most 365d, or leave it out")
        return timeout
