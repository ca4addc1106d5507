"""What a link between two cohorts gives."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from scipy.special import ndtr

from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Z
from cdm_engine.findings import Finding

LinkKind = Literal["same_form", "anchored", "unlinked"]


@dataclass(frozen=True)
class Anchor:
    item: str
    from_item: str
    has_drifted: bool | None = None  # None if it was not screened
    drift: float | None = None
    drift_size: float | None = None
    p_value: float | None = None
    step: int | None = None  # of an item with marks, if the size and the test are that step's alone
    reason: Finding | None = None


@dataclass(frozen=True)
class Change:
    """A change in a share of the students, or in their mean ability.

    It is kept as a normal distribution, so that the stored links of several years can be added up.
    """

    before: float
    after: float
    sampling: float  # the variance due to the students
    linking: float  # that due to the anchors
    shared: float  # the covariance of the earlier cohort's errors in this change and in its published figure
    offset: float = 0.0  # the anchors' estimate, on which the interval is centred, less `change`
    is_counted: bool = False  # `change` counts students' told levels, so the interval covers its error too

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def variance(self) -> float:
        return max(self.sampling + self.linking, 0)

    @property
    def low(self) -> float:
        return self.change - self._reach(-self.offset)

    @property
    def high(self) -> float:
        return self.change + self._reach(self.offset)

    @property
    def linking_error(self) -> float:
        return math.sqrt(max(self.linking, 0))

    def _reach(self, offset: float) -> float:
        half = Z * math.sqrt(self.variance)
        return max(offset + half, half * self.is_counted)

    def as_published(self, before: float, after: float) -> Self:
        return replace(self, before=before, after=after, offset=self.change + self.offset - (after - before))


@dataclass(frozen=True)
class AttributeChange:
    attribute: str
    anchors: int  # that require it and did not drift
    estimate: Change | None
    reason: Finding | None = None  # why there is no estimate, or why it needs care
    is_determined: bool = True  # if not, only the estimate's interval means anything


@dataclass(frozen=True)
class Scale:
    """The later cohort's abilities, where the earlier cohort's have mean 0 and standard deviation 1."""

    mean: float
    deviation: float
    sampling: list[list[float]]  # the covariance of the mean and the log deviation
    linking: list[list[float]]  # what the choice of anchors adds to it
    shared: list[list[float]]  # as in `Change`

    @property
    def mean_change(self) -> Change:
        return Change(0.0, self.mean, self.sampling[0][0], self.linking[0][0], self.shared[0][0])

    @property
    def mean_interval(self) -> tuple[float, float]:
        return self.mean_change.low, self.mean_change.high

    def level_changes(self, cuts: FloatArray) -> list[Change]:
        """The changes in the shares between these cuts, if abilities are normal."""
        standard = (cuts - self.mean) / self.deviation
        density = np.exp(-(standard**2) / 2) / np.sqrt(2 * np.pi)
        gradients = np.diff([density / self.deviation, density * standard], prepend=0, append=0)
        shares = np.diff(ndtr([cuts, standard]), prepend=0, append=1)
        errors = np.einsum("il,eij,jl->el", gradients, [self.sampling, self.linking, self.shared], gradients)
        return [replace(Change(*each), is_counted=True) for each in np.vstack([shares, errors]).T.tolist()]


@dataclass(frozen=True)
class Link:
    kind: LinkKind
    attributes: list[AttributeChange]  # those that both papers have
    anchors: list[Anchor] = field(default_factory=list)
    states: dict[str, Change] = field(default_factory=dict)  # `-` stands for an attribute left out
    scale: Scale | None = None
    reason: Finding | None = None  # why the cohorts or their abilities are not linked, or need care
    # By attribute: joint draws of its change's error, along the earlier cohort's chain
    error_draws: dict[str, list[float]] = field(default_factory=dict, repr=False)

    @property
    def stable(self) -> dict[str, str]:
        """The anchors that it rests on: the earlier name, by the later."""
        return {each.item: each.from_item for each in self.anchors if each.has_drifted is False}

    @property
    def determined(self) -> list[AttributeChange]:
        return [each for each in self.attributes if each.estimate and each.is_determined]
