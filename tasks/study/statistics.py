"""The study file's `[statistics]` section. docs/statistics.md describes each setting."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(gt=0, lt=1)]


class StatisticsSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    information: Literal["complete", "items"] = "complete"
    wald_level: Share = 0.05
    prefer_dina_dino: bool = False
    pvaf_cutoff: Share = 0.95
