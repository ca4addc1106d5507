"""Changes in mastery and in state shares, from the model that holds both cohorts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cdm_engine.arrays import BoolArray
from cdm_engine.design import check_design
from cdm_engine.findings import reason
from cdm_engine.inference.invariance import Invariance
from cdm_engine.intervals import SETTLED
from cdm_engine.linking.joint import Calibration, Pair
from cdm_engine.linking.results import AttributeChange, Change
from cdm_engine.results import Fit

FEW_ANCHORS = 3
WIDE = 0.2  # of a year's own interval for mastery: beyond it the likelihood is no parabola
MOST_STATES = 4096


@dataclass(frozen=True, eq=False)
class Changes:
    pair: Pair
    fit: Fit
    invariance: Invariance
    is_tied: BoolArray  # (anchors,)

    def attributes(self, names: Sequence[str]) -> list[AttributeChange]:
        held = self.fit.states.T[[self.pair.attributes.index(name) for name in names]]
        return [self._qualified(*each) for each in zip(names, self._of_totals(held), strict=True)]

    def states(self, names: Sequence[str]) -> dict[str, Change]:
        """Over those of the named attributes that are linked and determined."""
        kept = [name for name in names if self._anchors(name) and not self._is_open(name)]
        columns = [self.pair.attributes.index(name) for name in kept]
        if not kept:
            return {}
        merged, of_state = np.unique(self.fit.states[:, columns], axis=0, return_inverse=True)
        shown = np.sort(np.argsort(-np.bincount(of_state, self.fit.shares), kind="stable")[:MOST_STATES])
        labels = np.full((len(shown), len(self.pair.after.fit.qmatrix.attributes)), "-")
        labels[:, columns] = merged[shown].astype(int)
        return dict(zip(map("".join, labels), self._of_totals(shown[:, None] == of_state), strict=True))

    def _of_totals(self, members: BoolArray) -> list[Change]:
        """No interval is narrower than if every student's state had been observed."""
        first, second = self.invariance.first.tangents, self.invariance.second.tangents
        errors = self.invariance.errors(self.is_tied, -first.of_totals(members), second.of_totals(members))
        shares, sizes = (
            (self.fit.cohort_shares @ members.T).clip(0, 1),
            np.array(self.fit.cohort_sizes)[:, None],
        )
        smoothed = (shares * sizes + 1) / (sizes + 2)
        sampling = np.maximum(errors.sampling, (smoothed * (1 - smoothed) / sizes).sum(axis=0))
        return [Change.of(*each) for each in zip(*shares, sampling, errors.linking, strict=True)]

    def _qualified(self, name: str, change: Change) -> AttributeChange:
        if not (anchors := self._anchors(name)):
            return AttributeChange(name, 0, None, reason("linking.no_stable_anchor", attribute=name))
        if self._is_open(name) or name in self._undetermined:
            (least, most), (low, high) = (_range(each, name) for each in self.pair.cohorts)
            change = replace(change, low=min(change.low, low - most), high=max(change.high, high - least))
        if self._is_open(name):
            why = reason("linking.poorly_determined", attribute=name)
            return AttributeChange(name, anchors, change, why, is_determined=False)
        thin = reason("linking.few_anchors", attribute=name, n=anchors)
        return AttributeChange(name, anchors, change, thin if anchors < FEW_ANCHORS else None)

    def _anchors(self, name: str) -> int:
        tied = (item for item, is_tied in zip(self.pair.anchors, self.is_tied, strict=True) if is_tied)
        return sum(any(name in step for step in self.pair.after.required(item)) for item in tied)

    def _is_open(self, name: str) -> bool:
        widest = SETTLED if name in self._undetermined else WIDE
        return any(np.ptp(_range(each, name)) > widest for each in self.pair.cohorts)

    @cached_property
    def _undetermined(self) -> set[str]:
        checks = (
            check for each in self.pair.cohorts for check in check_design(each.fit.qmatrix, each.fit.states)
        )
        return {check.attribute for check in checks if not check.is_determined}


def _range(cohort: Calibration, name: str) -> list[float]:
    return list(cohort.mastery_range[:, cohort.fit.qmatrix.attributes.index(name)].tolist())
