"""Monotone success probabilities for every step, and the terms of their prior.

A step rises from a guess to a top, whose logits are m ∓ D/2, with D = softplus(d). A combination g that
holds some of its attributes stands at a height h between the two:

    logit h(g) = smooth maximum of x(T) over the combinations T within g,
    x(T) = logit(the share of the attributes in T) + bend + the weights of T's attributes + a term of its own.

The maximum makes it monotone. A bend far below 0 gives an all-of item, 0 an additive one, and one far above an
any-of item. An item that is stated to be additive has h = Σ exp(weight) over g, scaled to 1, on its link.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.inference.posterior.prior import Pull, Term, design_of, pooled, stacked, times
from cdm_engine.models import HIGHEST, LINKS, LOWEST, ItemModel, Link, from_link, to_link

SHARPNESS = 4  # of the smooth maximum, which exceeds two equal logits by log(2) / 4
USUAL_RISE = 2.5  # d of an item whose guess and slip are 0.22
MOST_FREE_CELLS = 32  # a step with more combinations, so of six attributes or more, has no term for each


class Items:
    """A cell is one step's success probability for one combination of its attributes."""

    def __init__(self, items: Sequence[ItemModel]) -> None:
        sizes = [len(item.groups) for item in items]
        self.step = np.repeat(np.arange(len(items)), sizes)  # (cells,)
        self.cells: IntArray = (
            np.array([item.of_state for item in items]) + np.cumsum([0, *sizes[:-1]])[:, None]
        )
        self._held = np.concatenate([item.groups.mean(axis=1) for item in items])
        self._inner = np.flatnonzero(self._held % 1)
        partial = [item.groups[item.groups.mean(axis=1) % 1 > 0] for item in items]
        links = np.array(
            [LINKS[each.model] if each.model in ("ACDM", "LLM", "RRUM") else "" for each in items]
        )
        self._shapes = _Shapes(partial, links != "")
        self._links = {
            link: np.flatnonzero(links[self.step] == link) for link in ("log", "logit") if link in links
        }
        self.terms = stacked([pooled(len(items), 1.5, 0.5), pooled(len(items), 1.5, 0.5), self._shapes.terms])
        self._design = design_of(self.terms)
        self._transposed = self._design.T.tocsr()
        self._centre = np.r_[np.zeros(len(items)), np.full(len(items), USUAL_RISE), self._shapes.centre]
        self._by_step = sparse.csr_array(np.arange(len(items))[:, None] == self.step, dtype=float)

    def at(self, u: FloatArray) -> tuple[FloatArray, Pull]:
        predictors, n, step = self._centre + self._design @ u, len(self.cells), self.step
        middle, rise = predictors[:n], predictors[n : 2 * n]
        half = np.logaddexp(0, rise) / 2
        guess, top = expit(middle - half), expit(middle + half)
        height = self._held.copy()
        height[self._inner], pull_shapes = self._shapes.at(predictors[2 * n :])
        values, by_guess, by_top, by_height = self._between(guess[step], top[step], height)

        def pull(slope: FloatArray) -> FloatArray:
            low = times(self._by_step, slope * by_guess) * (guess * (1 - guess))
            high = times(self._by_step, slope * by_top) * (top * (1 - top))
            shapes = pull_shapes((slope * by_height)[..., self._inner])
            return times(
                self._transposed, np.concatenate([low + high, (high - low) * expit(rise) / 2, shapes], -1)
            )

        return LOWEST + (HIGHEST - LOWEST) * values, pull

    def _between(self, guess: FloatArray, top: FloatArray, height: FloatArray) -> list[FloatArray]:
        """Each cell's probability, and its derivatives in these three."""
        found = [guess + (top - guess) * height, 1 - height, height.copy(), top - guess]
        for link, own in self._links.items():
            for whole, part in zip(found, _on_link(link, guess[own], top[own], height[own]), strict=True):
                whole[own] = part
        return found


def _on_link(link: Link, guess: FloatArray, top: FloatArray, height: FloatArray) -> list[FloatArray]:
    ends = to_link(link, np.clip([guess, top], 1e-12, 1 - 1e-12))
    value, rate = from_link(link, ends[0] + (ends[1] - ends[0]) * height)
    by_guess, by_top = rate * np.array([1 - height, height]) / from_link(link, ends)[1]
    return [value, by_guess, by_top, rate * (ends[1] - ends[0])]


class _Shapes:
    """The heights of the partial combinations.

    Both kinds of step have odds h / (1 - h) = (Σ exp(p x))^(1/p) / Σ exp(x'). A free one sums over the
    combinations within g, and divides by 1. An additive one has p = 1, and sums its weights in g and outside.
    """

    def __init__(self, partial: Sequence[BoolArray], is_additive: BoolArray) -> None:
        kinds = [_additive(g) if flag else _free(g) for g, flag in zip(partial, is_additive, strict=True)]
        above, below, bends, weights, own = (
            sparse.block_diag([sparse.coo_array(kind[n], dtype=float) for kind in kinds], format="csr")
            for n in range(5)
        )
        self._sums = sparse.vstack([above, below], format="csr")
        self._transposed = self._sums.T.tocsr()
        power = np.where(is_additive, 1, SHARPNESS)
        self._inward = np.repeat(power, [len(kind[2]) for kind in kinds])
        self._outward = np.repeat(power, [len(groups) for groups in partial])
        self._is_free = self._outward > 1
        self.centre = np.concatenate([kind[5] for kind in kinds])
        self.terms = [
            Term(bends.sum(axis=1)[:, None], 2.0),
            Term(bends, 1.0, True),
            Term(weights, 0.4, True),
            Term(own, 0.3, True),
        ]

    def at(self, x: FloatArray) -> tuple[FloatArray, Pull]:
        powers = np.exp(self._inward * np.minimum(np.maximum(x, -40), 40))
        above, below = (self._sums @ powers).reshape(2, -1)
        below = below + self._is_free
        height = expit(np.log(above) / self._outward - np.log(below))

        def pull(slope: FloatArray) -> FloatArray:
            slope = slope * height * (1 - height)
            sums = np.concatenate([slope / (above * self._outward), -slope / below], -1)
            return times(self._transposed, sums) * powers * self._inward

        return height, pull


def _free(groups: BoolArray) -> list[FloatArray]:
    n, held = len(groups), groups.astype(float)
    within, share = (1 - held) @ held.T == 0, held.mean(axis=1)
    weights = (held - share[:, None])[:, : held.shape[1] * (n > 0)]
    own = np.eye(n, n * (2 < n < MOST_FREE_CELLS))
    return [within, np.zeros((n, n)), np.ones((n, min(n, 1))), weights, own, logit(share)]


def _additive(groups: BoolArray) -> list[FloatArray]:
    k = groups.shape[1] * (len(groups) > 0)
    held = groups[:, :k].astype(float)
    return [held, 1 - held, np.zeros((k, 0)), np.eye(k), np.zeros((k, 0)), np.zeros(k)]
