"""The sections of the study file that bear on results. examples/study.toml describes every setting."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DesignSettings(Section):
    """The `[design]` section."""

    raters: tuple[Path, ...] = ()
    drop_thin_attributes: bool | None = None  # by default, only from a Q-matrix built from raters
    min_items: PositiveInt = 3

    @field_validator("raters")
    @classmethod
    def _are_a_panel(cls, raters: tuple[Path, ...]) -> tuple[Path, ...]:
        if len(raters) == 1 or len(set(raters)) < len(raters):
            raise ValueError("list two or more different sheets, or give a single one as `qmatrix`")
        return raters


class AttributeSettings(Section):
    """An `[attributes.NAME]` section."""

    name: str | None = None
    description: str | None = None
    standard_level: PositiveInt | None = None


ModelName = Literal["GDINA", "LCDM", "DINA", "DINO", "ACDM", "LLM", "RRUM", "mixed"]


class ModelSettings(Section):
    """The `[models]` section."""

    candidates: tuple[ModelName, ...] = Field(
        default=("GDINA", "LCDM", "DINA", "DINO", "ACDM", "LLM", "RRUM", "mixed"), min_length=1
    )
    structure: Literal["free", "higher-order"] = "free"
    borderline_marks: float | None = Field(default=None, gt=0, lt=1)  # the board's own standard
    starts: int | None = Field(default=None, ge=1, le=1000)  # by default, until the best maximum recurs
    max_steps: int = Field(default=5000, ge=1)
    seed: int = Field(default=0, ge=0)


Share = Annotated[float, Field(gt=0, lt=1)]


class StatisticsSettings(Section):
    """The `[statistics]` section."""

    information: Literal["complete", "items"] = "complete"
    wald_level: Share = 0.05
    prefer_dina_dino: bool = False
    pvaf_cutoff: Share = 0.95  # no longer read, but earlier studies state it


DEFAULT_LEVELS = 3
FIRM_SUPPORT = 0.795  # prints as 80%, which was chosen by judgement; a step with less is called uncertain


class PathwaySettings(Section):
    """The `[pathways]` section."""

    coverage: Annotated[float, Field(gt=0, le=1)] = 0.97
    counts: Literal["expected", "map"] = "expected"
    resamples: Annotated[int, Field(ge=20, le=10_000)] = 200
    split_half: bool = True
    irt_per_pathway: bool = False
    seed: NonNegativeInt = 0


class LevelSettings(Section):
    """The `[levels]` section."""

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


HierarchyForm = Literal["linear", "convergent", "divergent", "unstructured"]


class HierarchySettings(Section):
    """The `[ahm]` section."""

    form: HierarchyForm | None = None  # in place of a file, over the Q-matrix's columns in their order
    training: Literal["noisy", "expected"] = "noisy"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    test_up_to: Annotated[int, Field(ge=0, le=16)] = 11  # attributes; each one doubles the unrestricted fit
    propose: bool = True


class LinkSettings(Section):
    """The `[linking]` section."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    anchors: tuple[str, ...] | Literal["all"] = ()
    same: tuple[dict[int, str], ...] = ()  # one question each: its name by year
    drift: Annotated[float, Field(gt=0, le=1)] = 0.05
    base_year: int | None = None


SERIES = re.compile(r"(.*)\{(\d{1,3})\.\.(\d{1,3})\}(.*)")
RSCALES = "`rscales`: for each replicate, (n - 1) / n if its stratum has n clusters"


class GroupSettings(Section):
    """The `[groups]` section."""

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
        """The survey design's columns. They are read with the group columns, but are not reported on."""
        return (*filter(None, (self.zone, self.half)), *self.replicates)

    @property
    def factors(self) -> tuple[float, ...]:
        """Each replicate's variance factor: `scale` times its `rscale`, as in R's `svrepdesign`.

        It is empty if the study states no method.
        """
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
