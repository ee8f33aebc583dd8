"""When a pipeline runs by itself."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from shardline.config.base import Section
from shardline.config.duration import Duration


class Timetable(Section):
    cron: str | None = None
    interval: Annotated[Duration, Field(ge=timedelta(seconds=1))] | None = None
    timezone: str = "UTC"
    flow: Literal["pipeline", "preprocess", "train"] = "pipeline"

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str | None) -> str | None:
        from cronsim import CronSim, CronSimError

        if cron is not None:
            try:
                if len(cron.split()) != 5:
                    raise CronSimError("it needs five fields")
                CronSim(cron, datetime.now())
            except CronSimError as error:
                raise ValueError(
                    f'{cron!r} is not cron: {error}. Write it as in "0 3 * * *"'
                ) from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, timezone: str) -> str:
        try:
            ZoneInfo(timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"{timezone!r} is not a time zone. Give one such as Europe/Paris"
            ) from None
        return timezone

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("give either `cron` or `interval`")
        return self
