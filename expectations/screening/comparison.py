"""A part's results on each item, beside those of like students elsewhere."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import rel_entr, softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio

BANDS = 21  # of the score
TILTS = softmax(np.outer(np.linspace(-40, 40, 321), np.linspace(0, 1, BANDS)), axis=1)


@dataclass(frozen=True, eq=False)
class Tally:
    """Answers, and the shares of the top mark that they earned. The last axis is the items."""

    answers: FloatArray
    earned: FloatArray

    @classmethod
    def of(cls, shares: Any, group: IntArray, size: int) -> Self:
        """By group, from (items, students)."""
        answers = [np.bincount(group, ~np.isnan(row), size) for row in shares]
        earned = [np.bincount(group, np.fmax(row, 0), size) for row in shares]
        return cls(np.array(answers, float).T, np.array(earned, float).T)

    @property
    def facility(self) -> FloatArray:
        return ratio(self.earned, self.answers)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.answers[index], self.earned[index])

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.answers - other.answers, self.earned - other.earned)

    def total(self) -> Self:
        return type(self)(self.answers.sum(axis=0), self.earned.sum(axis=0))


def score_bands(shares: Any, facility: FloatArray) -> IntArray:
    """By each student's mean share, less that of their items, so that booklets compare."""
    total, answered = np.zeros((2, shares.shape[1]), np.float32)
    for row, mean in zip(shares, np.nan_to_num(facility).tolist(), strict=True):
        total += np.nan_to_num(row - mean)
        answered += ~np.isnan(row)
    scores = total / np.maximum(answered, 1) + np.nanmean(facility)
    return np.asarray(scores.clip(0, 1) * (BANDS - 1) + 0.5, int)


def like_students(own: Tally, bands: Tally, is_anchor: BoolArray) -> Tally:
    """The others, weighted by exp(tilt * score) to equal the part on the anchors, at Kish's size.

    Matching student by student on the anchors would make a weak part seem worse on every other item, by
    regression to the mean. A tilt by the whole score moves anchors and other items alike.
    """
    curves = ratio(TILTS @ bands.earned, TILTS @ bands.answers, 0)
    best = np.abs(curves[:, is_anchor] @ own.answers[is_anchor] - own.earned[is_anchor].sum()).argmin()
    answers = ratio((TILTS[best] @ bands.answers) ** 2, TILTS[best] ** 2 @ bands.answers, 0)
    return Tally(answers, answers * curves[best])


def shortfall(own: Tally, others: Tally, spread: float) -> FloatArray:
    """Minus the log of Chernoff's bound on so great a difference, which holds for marks too.

    `spread` is the standard deviation of a part's own strength on an item, in a clean cohort.
    """
    usual = others.facility.clip(0.01, 0.99)
    with np.errstate(all="ignore"):
        size = 1 / (1 / own.answers + 1 / others.answers + spread**2 / (usual * (1 - usual)))
    return np.asarray(np.nan_to_num(size * _divergence(own.facility, usual)))


def misfit(own: Tally, like: Tally) -> tuple[float, float]:
    """The variance over items of the gap between the two, less sampling error; and its standard error."""
    gaps, mean = own.facility - like.facility, own.total().facility
    noise = mean * (1 - mean) * (1 / own.answers + 1 / like.answers)
    squares = (gaps - np.average(gaps, weights=1 / noise if noise.all() else None)) ** 2
    usual = np.average(noise, weights=own.answers)
    return float(np.average(squares, weights=own.answers) - usual), float(usual * np.sqrt(2 / len(gaps)))


def likeness(own: Tally, like: Tally) -> float:
    """Per answer, the log-likelihood ratio of the like students' facilities to one facility for all items."""
    flat, shaped = (np.clip(each, 0.005, 0.995) for each in (own.total().facility, like.facility))
    gains = _divergence(own.facility, flat) - _divergence(own.facility, shaped)
    return float(np.average(gains, weights=own.answers))


def consistency(shares: Any) -> float:
    """In standard errors, how much more the totals vary than those of unrelated items would."""
    means = np.nansum(shares, axis=1) / np.maximum((~np.isnan(shares)).sum(axis=1), 1)
    centred = np.nan_to_num(shares - means[:, None])
    if not (unrelated := (centred**2).sum()):
        return 0.0
    return float(((centred.sum(axis=0) ** 2).sum() / unrelated - 1) * np.sqrt(shares.shape[1] / 2))


def _divergence(share: FloatArray, expected: FloatArray) -> FloatArray:
    """Kullback and Leibler's, between two coins."""
    return np.asarray(rel_entr(share, expected) + rel_entr(np.maximum(1 - share, 0), 1 - expected))
