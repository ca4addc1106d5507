"""The study file's `[groups]` section. docs/groups.md describes each setting."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class GroupSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    min_students: PositiveInt = 10
    cluster: str | None = None
    allow_for: tuple[str, ...] = ()
    dif: tuple[str, ...] | None = None
    dif_size: Annotated[float, Field(gt=0, le=1)] = 0.05
