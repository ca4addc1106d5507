"""Monotone success probabilities for every step, and the terms of their prior.

A step rises from a guess to a top, whose logits are m - D/2 and m + D/2, with D = log(1 + exp(d)). Both m
and d are pooled over the steps. A combination g of some of its attributes stands at a height h between the
two: in probability, or on the link of a step that is stated to be additive. A free step has
    logit h(g) = log(Σ exp(p x(T))) / p, over the combinations T within g: a smooth maximum, so h is monotone;
    x(T) = logit(T's share of the attributes) + the step's compensation + its attributes' weights + T's term.
A compensation far below 0 makes an all-of item, 0 an additive one, and far above 0 an any-of item.
A step that is stated to be additive has an x per attribute, and odds of Σ exp(x) in g to Σ exp(x) outside.

The prior is normal. Its means and scales are learnt (prior.py), starting from these weak statements of what
exams are like.

| Term                                             | Mean over the exam | Scale about it |
|--------------------------------------------------|--------------------|----------------|
| m, a step's middle                               | 0 ± 1.5            | 0.5            |
| d, its rise                                      | 2.5 ± 1.5          | 0.5            |
| Its compensation                                 | 0 ± 2              | 1              |
| An attribute's weight in it                      | 0                  | 0.4            |
| T's term, in a step of three to five attributes  | 0                  | 0.3            |
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.model.items import HIGHEST, LINKS, LOWEST, ItemModel, Link, Model, from_link, to_link
from cdm_engine.model.prior import Term, VectorJacobian, design_of, pooled, stacked, times

SHARPNESS = 4  # p: the smooth maximum exceeds two equal logits by log(2) / 4
MOST_FREE_CELLS = 30  # a step with more partial combinations, so of six attributes or more, has no own terms
LARGEST_LOGIT = 40  # beyond it exp(p x) would near overflow


class Shape(NamedTuple):
    """One step's odds, as (above @ exp(p x))^(1/p) / (below @ exp(p x)), and the designs of its x."""

    power: int  # p
    above: FloatArray  # (combinations, x)
    below: FloatArray  # all 0 for a free step, whose odds are divided by 1
    centre: FloatArray  # (x,)
    compensation: FloatArray  # (x, 0 or 1)
    weights: FloatArray  # (x, attributes)
    own: FloatArray


def free_shape(partial: BoolArray) -> Shape:
    """The shape of a free step with these (combinations, attributes). Two combinations need no own terms."""
    n, held = len(partial), partial.astype(float)
    within, share = ((1 - held) @ held.T == 0).astype(float), held.mean(axis=1)
    weights = (held - share[:, None])[:, : held.shape[1] if n else 0]
    own = np.eye(n, n if 2 < n <= MOST_FREE_CELLS else 0)
    return Shape(SHARPNESS, within, np.zeros((n, n)), logit(share), np.ones((n, min(n, 1))), weights, own)


def additive_shape(partial: BoolArray) -> Shape:
    k = partial.shape[1] if len(partial) else 0
    held, nothing = partial[:, :k].astype(float), np.zeros((k, 0))
    return Shape(1, held, 1 - held, np.zeros(k), nothing, np.eye(k), nothing)


class Heights:
    """The heights of all steps' partial combinations, as a function of their x."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        powers, above, below, centres, compensation, weights, own = zip(*shapes, strict=True)
        self.centre, compensations = np.concatenate(centres), _diagonal(compensation)
        self.terms = [
            Term(compensations.sum(axis=1)[:, None], 2.0),
            Term(compensations, 1.0, is_pooled=True),
            Term(_diagonal(weights), 0.4, is_pooled=True),
            Term(_diagonal(own), 0.3, is_pooled=True),
        ]
        self._sums = sparse.vstack([_diagonal(above), _diagonal(below)], format="csr")
        self._transposed = self._sums.T.tocsr()
        self._of_x, self._of_h = (np.repeat(powers, list(map(len, each))) for each in (centres, above))

    def at(self, x: FloatArray) -> tuple[FloatArray, VectorJacobian]:
        powers = np.exp(self._of_x * np.minimum(np.maximum(x, -LARGEST_LOGIT), LARGEST_LOGIT))
        above, below = (self._sums @ powers).reshape(2, -1)
        below = below + (self._of_h == SHARPNESS)
        height = expit(np.log(above) / self._of_h - np.log(below))

        def vjp(gradient: FloatArray) -> FloatArray:
            gradient = gradient * height * (1 - height)
            in_sums = np.concatenate([gradient / (above * self._of_h), -gradient / below], axis=-1)
            return np.asarray(times(self._transposed, in_sums) * powers * self._of_x)

        return height, vjp


def _diagonal(blocks: Sequence[FloatArray]) -> sparse.csr_array:
    return sparse.block_diag([sparse.coo_array(block) for block in blocks], format="csr")


USUAL_RISE = 2.5  # d of an item whose guess and slip are 0.22
NONLINEAR: tuple[Model, ...] = ("RRUM", "LLM")


class MonotoneItems:
    """A cell is one step's success probability for one combination of its attributes."""

    def __init__(self, items: Sequence[ItemModel]) -> None:
        sizes, n = [len(item.groups) for item in items], len(items)
        self.step: IntArray = np.repeat(np.arange(n), sizes)  # (cells,)
        firsts = np.cumsum(sizes) - sizes
        self.cells: IntArray = np.array([item.of_state for item in items]) + firsts[:, None]
        self._held = np.concatenate([item.groups.mean(axis=1) for item in items])  # 0 and 1 are the two ends
        self._inner = np.flatnonzero(self._held % 1)
        self._heights = Heights([_shape(item) for item in items])
        models = np.array([item.model for item in items])[self.step]
        self._links = {LINKS[m]: np.flatnonzero(models == m) for m in NONLINEAR if m in models}
        self.terms = stacked([pooled(n, 1.5, 0.5), pooled(n, 1.5, 0.5), self._heights.terms])
        self._design = design_of(self.terms)
        self._transposed = self._design.T.tocsr()
        self._centre = np.r_[np.zeros(n), np.full(n, USUAL_RISE), self._heights.centre]
        self._by_step = sparse.csr_array(np.arange(n)[:, None] == self.step, dtype=float)

    def at(self, u: FloatArray) -> tuple[FloatArray, VectorJacobian]:
        predictors, n, step = self._centre + self._design @ u, len(self.cells), self.step
        middle, rise = predictors[:n], predictors[n : 2 * n]
        half = np.logaddexp(0, rise) / 2
        guess, top = expit(middle - half), expit(middle + half)
        height = self._held.copy()
        height[self._inner], vjp_heights = self._heights.at(predictors[2 * n :])
        values, by_guess, by_top, by_height = self._between(guess[step], top[step], height)

        def vjp(gradient: FloatArray) -> FloatArray:
            low = times(self._by_step, gradient * by_guess) * (guess * (1 - guess))
            high = times(self._by_step, gradient * by_top) * (top * (1 - top))
            in_heights = vjp_heights((gradient * by_height)[..., self._inner])
            in_predictors = np.concatenate([low + high, (high - low) * expit(rise) / 2, in_heights], axis=-1)
            return times(self._transposed, in_predictors) * (HIGHEST - LOWEST)

        return LOWEST + (HIGHEST - LOWEST) * values, vjp

    def _between(self, guess: FloatArray, top: FloatArray, height: FloatArray) -> list[FloatArray]:
        """Each cell's probability, and its derivatives in the guess, the top and the height."""
        found = [guess + (top - guess) * height, 1 - height, height.copy(), top - guess]
        for link, own in self._links.items():
            for whole, part in zip(found, _on_link(link, guess[own], top[own], height[own]), strict=True):
                whole[own] = part
        return found


def _shape(item: ItemModel) -> Shape:
    """A step's shape under its model. DINA and DINO have no partial combinations."""
    partial = item.groups[item.groups.mean(axis=1) % 1 > 0]
    return additive_shape(partial) if item.model in ("ACDM", *NONLINEAR) else free_shape(partial)


def _on_link(link: Link, guess: FloatArray, top: FloatArray, height: FloatArray) -> list[FloatArray]:
    ends = to_link(link, np.clip([guess, top], 1e-12, 1 - 1e-12))
    value, rate = from_link(link, ends[0] + (ends[1] - ends[0]) * height)
    by_guess, by_top = rate * np.array([1 - height, height]) / from_link(link, ends)[1]
    return [value, by_guess, by_top, rate * (ends[1] - ends[0])]
