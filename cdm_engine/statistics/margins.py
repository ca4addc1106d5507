"""What the responses say about single items and pairs of items, whatever the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cdm_engine.arrays import BoolArray, FloatArray, crossed, ratio
from cdm_engine.inference.survey import Sampling
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns

MOST_CLUSTERS = 200  # more would hardly sharpen a design effect
CONSTANT = 1e-12  # a variance below this is rounding


@dataclass(frozen=True, eq=False)
class Margins:
    """Over the students who answered both items of a pair; a diagonal is one item's.

    A matrix is (items, items) unless it says otherwise. An item's value is its category number, which is
    the number of its steps that were passed.
    """

    patterns: Patterns
    clusters: sparse.csr_array  # (clusters, rows) weights; none if the students are independent
    counts: FloatArray  # students
    weights: FloatArray
    squares: FloatArray  # of the weights
    right: FloatArray  # (steps, items) the weight of those who passed the step
    both: FloatArray  # (steps, steps) the weight of those who passed both
    forms: BoolArray  # (forms, items): each set of items that somebody answered
    form_squares: FloatArray  # (forms,) of the weights

    @classmethod
    def of(cls, patterns: Patterns, sampling: Sampling | None = None) -> Self:
        sampling = sampling or Sampling.of(patterns)
        forms, form = _forms(patterns.answers >= 0)
        per_form = [
            np.bincount(form, each).astype(float)
            for each in (patterns.counts, patterns.weights, sampling.squares)
        ]
        is_right = patterns.item_steps.attained(patterns.answers)
        with single_threaded_blas():
            counts, weights, squared = (crossed(forms, each, forms) for each in per_form)
            right = crossed(is_right, patterns.weights, patterns.answers >= 0)
            both = crossed(is_right, patterns.weights, is_right)
        clusters = sampling.merged(MOST_CLUSTERS)
        return cls(patterns, clusters, counts, weights, squared, right, both, forms, per_form[2])

    def by_cluster(self) -> Iterator[tuple[FloatArray, NDArray[np.int8]]]:
        """Each cluster's rows: their weights and their answers."""
        for start, end in pairwise(self.clusters.indptr):
            answers = self.patterns.answers[self.clusters.indices[start:end]]
            yield self.clusters.data[start:end], answers

    @cached_property
    def kish(self) -> FloatArray:
        """The number of unweighted students that would be as precise, were they independent."""
        return ratio(self.weights**2, self.squares, 0)

    @cached_property
    def effective(self) -> FloatArray:
        """The same, less what clusters cost the mean pair's covariance."""
        if (count := self.clusters.shape[0]) == 0:
            return self.kish
        means, is_pair = np.diag(self.means), ~np.eye(len(self.means), dtype=bool) & (self.weights > 0)
        products = self.products - self.means * means - (self.means * means).T + np.outer(means, means)
        between = within = 0.0
        for weights, answers in self.by_cluster():
            answered = answers >= 0
            centred = (answers - means) * answered
            total = crossed(centred, weights, centred) - products * crossed(answered, weights, answered)
            between += (total**2)[is_pair].sum() * count / (count - 1)
            squares = crossed(centred**2, weights, centred**2) - products**2 * crossed(
                answered, weights, answered
            )
            within += (squares * ratio(self.squares, self.weights))[is_pair].sum()
        return self.kish / max(1, between / (within + CONSTANT))

    @cached_property
    def means(self) -> FloatArray:
        """Of the row's item; NaN for a pair that nobody saw."""
        return ratio(self.patterns.item_steps.per_item(self.right), self.weights)

    @cached_property
    def products(self) -> FloatArray:
        return ratio(self.patterns.item_steps.per_pair(self.both), self.weights)

    @cached_property
    def covariances(self) -> FloatArray:
        return self.products - self.means * self.means.T

    @cached_property
    def correlations(self) -> FloatArray:
        """NaN also where one of the two items does not vary."""
        variances = ratio(self.patterns.item_steps.squares(self.right), self.weights) - self.means**2
        spread = np.sqrt(np.where(variances > CONSTANT, variances, 0))
        return ratio(self.covariances, spread * spread.T).clip(-1, 1)


def _forms(answered: BoolArray) -> tuple[BoolArray, np.typing.NDArray[np.intp]]:
    """The distinct rows, and which of them each row is."""
    if answered.all():
        return answered[:1], np.zeros(len(answered), dtype=np.intp)
    packed = np.ascontiguousarray(np.packbits(answered, axis=1))
    _, first, form = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return answered[first], form
