"""What a link between two cohorts gives."""

import math
from dataclasses import dataclass, field
from typing import Literal, Self

from cdm_engine.findings import Finding
from cdm_engine.inference.survey import Z

LinkKind = Literal["same_form", "anchored", "unlinked"]


@dataclass(frozen=True)
class Anchor:
    item: str
    from_item: str
    has_drifted: bool | None = None  # None if it was not screened
    drift: float | None = None
    drift_size: float | None = None
    p_value: float | None = None
    reason: Finding | None = None


@dataclass(frozen=True)
class Change:
    """In the share of students who hold an attribute, or who are in a state."""

    before: float
    after: float
    low: float
    high: float
    linking_error: float

    @classmethod
    def of(cls, before: float, after: float, sampling: float, linking: float) -> Self:
        """From the two variances."""
        change, half = float(after - before), Z * math.sqrt(max(sampling + linking, 0))
        return cls(
            float(before),
            float(after),
            max(change - half, -1),
            min(change + half, 1),
            math.sqrt(max(linking, 0)),
        )

    @property
    def change(self) -> float:
        return self.after - self.before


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

    @property
    def mean_interval(self) -> tuple[float, float]:
        half = Z * math.sqrt(self.sampling[0][0] + self.linking[0][0])
        return self.mean - half, self.mean + half


@dataclass(frozen=True)
class Link:
    kind: LinkKind
    attributes: list[AttributeChange]  # those that both papers have
    anchors: list[Anchor] = field(default_factory=list)
    states: dict[str, Change] = field(default_factory=dict)  # `-` stands for an attribute left out
    scale: Scale | None = None
    reason: Finding | None = None  # why the cohorts or their abilities are not linked, or need care
