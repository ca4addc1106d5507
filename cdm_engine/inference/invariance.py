"""Measurement invariance of the items that two cohorts share: what tying or freeing each would do.

Each cohort's own estimate is taken as normal. Tying an item conditions on its two sets of parameters
being equal, so any choice of tied items costs one small matrix inverse and no refit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import chdtrc

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.inference.precision import Precision

Product = Callable[[FloatArray, FloatArray], FloatArray]

LEVEL = 0.01  # the chance of flagging any item when none differs, before the size is looked at


class Gap(NamedTuple):
    """How an item's success differs within the same states, in the second cohort less the first.

    With several steps it is the chance of reaching each category, and the steps count equally.
    """

    mean: float  # over the second cohort's students
    size: float  # root mean square, less what chance would give
    p_value: float
    statistic: float  # the Wald statistic, less its degrees of freedom


class Errors(NamedTuple):
    """Variances."""

    sampling: FloatArray  # of the students, and so of every parameter
    linking: FloatArray  # the jackknife over tied items: the squares of what freeing each would change


@dataclass(frozen=True, eq=False)
class Invariance:
    first: Precision
    second: Precision
    pairs: Sequence[tuple[int, int]]  # each shared item's row in the two cohorts

    def screen(self, least_size: float) -> tuple[BoolArray, list[Gap]]:
        """Which items differ, and their gaps. The clearest is freed first, since it distorts the others."""
        is_tied = np.ones(len(self.pairs), dtype=bool)
        while True:
            gaps = self.gaps(is_tied)
            suspects = [
                j
                for j in np.flatnonzero(is_tied)
                if gaps[j].size > least_size and gaps[j].p_value < LEVEL / len(gaps)
            ]
            if not suspects:
                return ~is_tied, gaps
            is_tied[max(suspects, key=lambda j: gaps[j].statistic)] = False

    def gaps(self, is_tied: BoolArray) -> list[Gap]:
        """Of each item, with the other tied items held equal."""
        contrasts = self._contrasts(is_tied)
        return [self._gap(row, contrast) for (_, row), contrast in zip(self.pairs, contrasts, strict=True)]

    def errors(
        self, is_tied: BoolArray, first: FloatArray, second: FloatArray, product: Product = np.vecdot
    ) -> Errors:
        """For quantities with these (quantities, parameters) derivatives in each cohort's parameters.

        `product` multiplies rows: each with itself for variances, or with all the others for covariances.
        """
        ours, theirs = self._positions
        gains = second @ self.second.covariance[:, theirs] - first @ self.first.covariance[:, ours]
        gains = gains @ self._inverse(is_tied)
        first, second = first.copy(), second.copy()
        first[:, ours] += gains
        second[:, theirs] -= gains
        contrasts = self._contrasts(is_tied)
        shifts = np.column_stack(
            [gains[:, self._owners == j] @ contrasts[j] @ self._apart for j in np.flatnonzero(is_tied)]
        )
        sampling = product(first @ self.first.sampled, first) + product(second @ self.second.sampled, second)
        return Errors(sampling, product(shifts, shifts))

    @cached_property
    def _positions(self) -> tuple[IntArray, IntArray]:
        """Where the shared items' parameters stand in each cohort."""
        ours, theirs = (
            np.concatenate([np.flatnonzero(side.tangents.owners == row) for row in rows])
            for side, rows in zip((self.first, self.second), zip(*self.pairs, strict=True), strict=True)
        )
        return ours, theirs

    @cached_property
    def _owners(self) -> IntArray:
        sizes = [len(self.second.tangents.items[row]) for _, row in self.pairs]
        return np.repeat(np.arange(len(self.pairs)), sizes)

    @cached_property
    def _apart(self) -> FloatArray:
        """The differences in the shared items' parameters, if nothing were tied."""
        first, second = self.first.tangents.flattened, self.second.tangents.flattened
        now = [linalg.lstsq(second[b][1].T, second[b][0] - first[a][0])[0] for a, b in self.pairs]
        ours, theirs = self._positions
        return np.asarray(np.concatenate(now) + self.second.step[theirs] - self.first.step[ours])

    @cached_property
    def _variances(self) -> tuple[FloatArray, FloatArray]:
        """Of those differences: in simple random samples, and as sampled."""
        ours, theirs = (np.ix_(each, each) for each in self._positions)
        return (
            self.first.covariance[ours] + self.second.covariance[theirs],
            self.first.sampled[ours] + self.second.sampled[theirs],
        )

    def _inverse(self, is_tied: BoolArray) -> FloatArray:
        """Of the tied differences' variance, and zero for the others."""
        inverse, tied = np.zeros_like(self._variances[0]), np.ix_(*[is_tied[self._owners]] * 2)
        inverse[tied] = np.linalg.inv(self._variances[0][tied])
        return inverse

    def _contrasts(self, is_tied: BoolArray) -> list[FloatArray]:
        """Per item, what turns all the differences into its own, given that the other tied ones are zero."""
        inverse = self._inverse(is_tied)
        residual = np.eye(len(inverse)) - self._variances[0] @ inverse
        return [
            np.linalg.solve(inverse[np.ix_(own, own)], inverse[own]) if tied else residual[own]
            for j, tied in enumerate(is_tied)
            for own in [self._owners == j]
        ]

    def _gap(self, row: int, contrast: FloatArray) -> Gap:
        """Works along axes that are independent, and also orthogonal in success. Each sheds its own noise."""
        by_step = self.second.tangents.attaining(row)
        slopes, steps = by_step.reshape(len(by_step), -1), by_step.shape[1]
        shares = np.tile(self.second.tangents.shares, steps) / steps
        difference = contrast @ self._apart
        simple, sampled = (contrast @ variance @ contrast.T for variance in self._variances)
        inflation = max(1, np.trace(np.linalg.solve(simple, sampled)) / len(simple))  # Rao and Scott
        root = np.linalg.cholesky(inflation * (simple + simple.T) / 2)
        spreads, axes = np.linalg.eigh(root.T @ (slopes * shares) @ slopes.T @ root)
        squares = (axes.T @ np.linalg.solve(root, difference)) ** 2
        return Gap(
            float(difference @ slopes @ shares),
            float(np.sqrt(spreads.clip(0) @ (squares - 1).clip(0))),
            float(chdtrc(len(squares), squares.sum())),
            float(squares.sum() - len(squares)),
        )
