"""How far from its guess towards its top a step's success stands, for a part g of its attributes.

A free step has

    logit h(g) = log(Σ exp(p x(T))) / p, over the combinations T within g: a smooth maximum, so h is monotone;
    x(T) = logit(T's share of the attributes) + the step's bend + its attributes' weights + T's own term.

A bend far below 0 makes an all-of item, 0 an additive one, and far above 0 an any-of item.
A step that is stated to be additive has an x per attribute, and odds of Σ exp(x) in g to Σ exp(x) outside.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.inference.posterior.prior import Pull, Term, times

SHARPNESS = 4  # p: the smooth maximum exceeds two equal logits by log(2) / 4
MOST_FREE_CELLS = 30  # a step with more partial combinations, so of six attributes or more, has no own terms
LARGEST_LOGIT = 40  # beyond it exp(p x) would near overflow


class Shape(NamedTuple):
    """One step's odds, as (above @ exp(p x))^(1/p) / (below @ exp(p x)), and the designs of its x."""

    power: int  # p
    above: FloatArray  # (combinations, x)
    below: FloatArray  # all 0 for a free step, whose odds are divided by 1
    centre: FloatArray  # (x,)
    bend: FloatArray  # (x, 0 or 1)
    weights: FloatArray  # (x, attributes)
    own: FloatArray


def free_shape(partial: BoolArray) -> Shape:
    """From its (combinations, attributes). With two combinations, the bend and weights leave nothing over."""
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
    """Of all steps at once."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        powers, above, below, centres, bend, weights, own = zip(*shapes, strict=True)
        self.centre, bends = np.concatenate(centres), _diagonal(bend)
        self.terms = [
            Term(bends.sum(axis=1)[:, None], 2.0),
            Term(bends, 1.0, is_pooled=True),
            Term(_diagonal(weights), 0.4, is_pooled=True),
            Term(_diagonal(own), 0.3, is_pooled=True),
        ]
        self._sums = sparse.vstack([_diagonal(above), _diagonal(below)], format="csr")
        self._transposed = self._sums.T.tocsr()
        self._of_x, self._of_h = (np.repeat(powers, list(map(len, each))) for each in (centres, above))

    def at(self, x: FloatArray) -> tuple[FloatArray, Pull]:
        powers = np.exp(self._of_x * np.minimum(np.maximum(x, -LARGEST_LOGIT), LARGEST_LOGIT))
        above, below = (self._sums @ powers).reshape(2, -1)
        below = below + (self._of_h == SHARPNESS)
        height = expit(np.log(above) / self._of_h - np.log(below))

        def pull(slope: FloatArray) -> FloatArray:
            slope = slope * height * (1 - height)
            in_sums = np.concatenate([slope / (above * self._of_h), -slope / below], axis=-1)
            return np.asarray(times(self._transposed, in_sums) * powers * self._of_x)

        return height, pull


def _diagonal(blocks: Sequence[FloatArray]) -> sparse.csr_array:
    return sparse.block_diag([sparse.coo_array(block) for block in blocks], format="csr")
