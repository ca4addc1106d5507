"""The study file's `[pathways]` and `[levels]` sections. docs/pathways.md describes each setting."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, model_validator

DEFAULT_LEVELS = 3
FIRM_SUPPORT = 0.795  # what prints as 80%; a step with less is called uncertain


class PathwaySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    coverage: Annotated[float, Field(gt=0, le=1)] = 0.97
    counts: Literal["expected", "map"] = "expected"
    resamples: Annotated[int, Field(ge=20, le=10_000)] = 200
    split_half: bool = True
    irt_per_pathway: bool = False
    seed: NonNegativeInt = 0


class LevelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cuts: tuple[FiniteFloat, ...] = ()
    boundaries: tuple[FiniteFloat, ...] = ()  # the least total score of each level but the first
    count: Annotated[int, Field(ge=2, le=20)] | None = None
    names: tuple[str, ...] = ()
    descriptors: tuple[str, ...] = ()

    @property
    def n_levels(self) -> int:
        return max(self._stated_counts(), default=DEFAULT_LEVELS)

    def _stated_counts(self) -> set[int]:
        cuts = self.cuts or self.boundaries
        return {len(cuts) + bool(cuts), self.count or 0, len(self.names), len(self.descriptors)} - {0}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.cuts and self.boundaries:
            raise ValueError("give `cuts` on the ability scale or `boundaries` on the total score, not both")
        if any(lower >= upper for lower, upper in pairwise(self.cuts or self.boundaries)):
            raise ValueError("each cut must be higher than the one before it")
        if len(self._stated_counts()) > 1:
            raise ValueError("give one name and one descriptor per level, and one cut fewer than levels")
        return self
