"""What the stages that run project code are given: a form of batch, and a share of a node."""

from typing import Literal

from pydantic import ByteSize, NonNegativeFloat, NonNegativeInt, PositiveFloat

from shardline.config.base import Section

BatchFormat = Literal["python", "numpy", "arrow"]


class Resources(Section):
    """What one task of a stage reserves. None of it is part of the lineage."""

    cpus: PositiveFloat = 1
    gpus: NonNegativeFloat = 0
    memory: ByteSize | None = None
    retries: NonNegativeInt = 0
