"""The study file's `[groups]` section. docs/groups.md describes each setting."""

import re
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator, model_validator

SERIES = re.compile(r"(.*)\{(\d{1,3})\.\.(\d{1,3})\}(.*)")


class GroupSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    min_students: PositiveInt = 10
    cluster: str | None = None
    zone: str | None = None
    half: str | None = None
    replicates: tuple[str, ...] = ()
    allow_for: tuple[str, ...] = ()
    dif: tuple[str, ...] | None = None
    dif_size: Annotated[float, Field(gt=0, le=1)] = 0.05

    @property
    def design(self) -> tuple[str, ...]:
        """Columns that are read with the groups, but have no figures of their own."""
        return (*filter(None, (self.zone, self.half)), *self.replicates)

    @field_validator("replicates", mode="before")
    @classmethod
    def _may_be_a_series(cls, given: object) -> object:
        """`w{1..3}` stands for w1, w2 and w3, and `w{01..03}` for w01, w02 and w03."""
        if not (isinstance(given, str) and (series := SERIES.fullmatch(given))):
            return given
        before, first, last, after = series.groups()
        return [f"{before}{number:0{len(first)}}{after}" for number in range(int(first), int(last) + 1)]

    @model_validator(mode="after")
    def _is_one_design(self) -> Self:
        if (self.zone is None) != (self.half is None) or (self.zone and self.replicates):
            raise ValueError("give both `zone` and `half`, or else `replicates`")
        if len(self.replicates) == 1:
            raise ValueError('name every column of replicate weights, as in "W_FSTURWT{1..80}"')
        return self
