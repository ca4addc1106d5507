"""A hierarchical normal prior, whose scales are learnt from the exam.

Every predictor of a model is a sum of terms, and every term a design times coefficients u ~ N(0, σ²).
For a pooled term σ² is scaled inverse chi-square with 3 degrees of freedom and scale 1: its thin left tail
keeps a few like items from making the prior certain, and its heavy right tail lets unlike ones part.

The sampler moves z = u / σ^w and t = log σ (partial non-centring; Papaspiliopoulos, Roberts and Sköld,
2007). With w = 1 for a coefficient that the answers say nothing about, and 0 for one that they fix, neither
makes a funnel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from cdm_engine.arrays import FloatArray

DEGREES = 3  # the fewest for which a variance has a finite mean

Matrix: TypeAlias = FloatArray | sparse.csr_array

# A vector-Jacobian product (vjp): from gradients in a function's values to gradients in its arguments
VectorJacobian = Callable[[FloatArray], FloatArray]


class Term(NamedTuple):
    design: FloatArray | sparse.sparray  # (predictors, coefficients)
    scale: float  # of each coefficient; for a pooled term, the scale of its σ's own prior
    is_pooled: bool = False


def pooled(size: int, of_mean: float, around_mean: float) -> list[Term]:
    """The two terms of predictors that scatter about a common mean, with these prior scales."""
    return [Term(np.ones((size, 1)), of_mean), Term(sparse.eye_array(size), around_mean, True)]


def stacked(blocks: Sequence[Sequence[Term]]) -> list[Term]:
    """The terms of several blocks of predictors, as terms of all the predictors."""
    edges = np.cumsum([0, *(block[0].design.shape[0] for block in blocks)])
    return [
        term._replace(
            design=sparse.eye_array(edges[-1], format="csc")[:, start:end] @ sparse.csr_array(term.design)
        )
        for block, start, end in zip(blocks, edges[:-1], edges[1:], strict=True)
        for term in block
    ]


def n_coefficients(terms: Sequence[Term]) -> int:
    return sum(term.design.shape[1] for term in terms)


def times(matrix: sparse.csr_array, vectors: FloatArray) -> FloatArray:
    """`matrix` times a vector, or times each row."""
    product: FloatArray = (matrix @ vectors.T).T
    return product


def design_of(terms: Sequence[Term]) -> sparse.csr_array:
    """(predictors, coefficients), for coefficients in units of their term's scale."""
    return sparse.hstack([sparse.csr_array(term.design) * term.scale for term in terms], format="csr")


@dataclass(frozen=True, eq=False)
class Prior:
    """A position of the sampler holds z, then t."""

    members: FloatArray  # (coefficients, pooled terms), of 0 and 1
    non_centring: FloatArray  # (coefficients,) the non-centring weights w

    @classmethod
    def of(cls, terms: Sequence[Term]) -> Self:
        sizes = [term.design.shape[1] for term in terms]
        members = np.repeat(np.eye(len(terms)), sizes, axis=0)[:, [term.is_pooled for term in terms]]
        return cls(members[:, members.any(axis=0)], np.zeros(len(members)))

    def split(self, position: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each coefficient's u, and its log σ."""
        log_scale = self.members @ position[len(self.members) :]
        return position[: len(self.members)] * np.exp(self.non_centring * log_scale), log_scale

    def add(self, position: FloatArray, gradient: FloatArray) -> tuple[float, FloatArray]:
        """The log prior, and the log posterior's gradient, given the log-likelihood's `gradient` in u."""
        (u, log_scale), t, w = self.split(position), position[len(self.members) :], self.non_centring
        precision, own = np.exp(-2 * log_scale), np.exp(-2 * t)
        squares, gradient = u * u * precision, gradient - u * precision
        value = (w - 1) @ log_scale - squares.sum() / 2 - DEGREES * (t + own / 2).sum()
        in_t = (gradient * u * w + squares + w - 1) @ self.members + DEGREES * (own - 1)
        return float(value), np.concatenate([gradient * np.exp(w * log_scale), in_t])

    def curvature(self, position: FloatArray, information: Matrix) -> Matrix:
        """The Gauss-Newton curvature of the log posterior, given the likelihood's `information` on u."""
        (u, log_scale), t, w = self.split(position), position[len(self.members) :], self.non_centring
        stretch, precision = np.exp(w * log_scale), np.exp(-2 * log_scale)
        moved, shrunk = (self.members * (u * share)[:, None] for share in (w, w - 1))
        across = stretch[:, None] * (information @ moved + precision[:, None] * shrunk)
        in_t = moved.T @ information @ moved + 2 * (shrunk.T * precision) @ shrunk
        in_t += np.diag(DEGREES * (1 + np.exp(-2 * t)))
        if isinstance(information, np.ndarray):
            in_z = (information + np.diag(precision)) * np.outer(stretch, stretch)
            return np.block([[in_z, across], [across.T, in_t]])
        in_z = (information + sparse.diags_array(precision)) * stretch * stretch[:, None]
        return sparse.block_array([[in_z, across], [across.T, in_t]], format="csr")

    def adapted(self, position: FloatArray, information: Matrix) -> Self:
        """The same prior, with each w set to the prior's part in its coefficient's precision."""
        variance = np.exp(2 * self.split(position)[1])
        return replace(self, non_centring=1 / (1 + variance * information.diagonal()))

    def translated(self, position: FloatArray, source: "Prior") -> FloatArray:
        """The position under this prior that has the same u and σ as `position` has under `source`."""
        u, log_scale = source.split(position)
        return np.concatenate([u * np.exp(-self.non_centring * log_scale), position[len(u) :]])
