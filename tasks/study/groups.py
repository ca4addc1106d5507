"""The study file's `[groups]` section. docs/groups.md describes each setting."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt, field_validator, model_validator

SERIES = re.compile(r"(.*)\{(\d{1,3})\.\.(\d{1,3})\}(.*)")
RSCALES = "`rscales`: for each replicate, (n - 1) / n if its stratum has n clusters"


class GroupSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    min_students: PositiveInt = 10
    cluster: str | None = None
    zone: str | None = None
    half: str | None = None
    replicates: tuple[str, ...] = ()
    method: Literal["jk1", "jk2", "jkn", "brr", "fay", "bootstrap"] | None = None  # that made the replicates
    rho: Annotated[float, Field(ge=0, lt=1)] | None = None  # Fay's
    scale: Annotated[FiniteFloat, Field(gt=0)] | None = None
    rscales: tuple[Annotated[FiniteFloat, Field(ge=0)], ...] = ()
    allow_for: tuple[str, ...] = ()
    dif: tuple[str, ...] | None = None
    dif_size: Annotated[float, Field(gt=0, le=1)] = 0.05

    @property
    def design(self) -> tuple[str, ...]:
        """Columns that are read with the groups, but have no figures of their own."""
        return (*filter(None, (self.zone, self.half)), *self.replicates)

    @property
    def factors(self) -> tuple[float, ...]:
        """`scale` times each replicate's `rscale`, as in R's `svrepdesign`. Empty if nothing says."""
        if not (self.method or self.scale or self.rscales):
            return ()
        count = len(self.replicates)
        by_method = {
            "jk1": (count - 1) / count,
            "brr": 1 / count,
            "fay": 1 / (count * (1 - (self.rho or 0)) ** 2),
            "bootstrap": 1 / (count - 1),
        }
        scale = self.scale or by_method.get(self.method or "", 1)
        return tuple(scale * each for each in self.rscales or [1] * count)

    @field_validator("method", mode="before")
    @classmethod
    def _may_have_capitals(cls, given: object) -> object:
        return given.lower() if isinstance(given, str) else given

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

    @model_validator(mode="after")
    def _has_its_factors(self) -> Self:
        if (self.method or self.scale or self.rscales) and not self.replicates:
            raise ValueError("`method`, `scale` and `rscales` describe `replicates`, so name those too")
        if (self.method == "fay") != (self.rho is not None):
            raise ValueError('give `rho` with `method = "Fay"`, and with no other; in PISA it is 0.5')
        if self.method == "jkn" and not self.rscales:
            raise ValueError(f"a stratified jackknife needs {RSCALES}")
        if self.rscales and not (len(self.rscales) == len(self.replicates) and any(self.rscales)):
            raise ValueError(f"give {len(self.replicates)} `rscales`, one for each replicate, and not all 0")
        return self
