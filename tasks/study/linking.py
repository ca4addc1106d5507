"""The study file's `[linking]` section. docs/cohorts.md describes each setting."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class LinkSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    anchors: tuple[str, ...] | Literal["all"] = ()
    same: tuple[dict[int, str], ...] = ()  # one question each: its name by year
    drift: Annotated[float, Field(gt=0, le=1)] = 0.05
    base_year: int | None = None
