"""What the responses say about single items and pairs of items, whatever the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, crossed, ratio
from cdm_engine.data.correlations import CONSTANT, observed_correlations
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampling
from cdm_engine.findings import reason
from cdm_engine.kernel.threads import single_threaded_blas

MOST_CLUSTERS = 200  # more would hardly sharpen a design effect
FEWEST_STUDENTS = 4  # of a pair: Fisher's z has variance 1 / (students - 3)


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
    kish: FloatArray  # the number of unweighted students that would be as precise, were they independent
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
        given = forms[:, :1] if forms.all() else forms  # one number then stands for every pair
        with single_threaded_blas():
            counts, weights, squares = (crossed(given, each, given) for each in per_form)
        by_pair = counts, weights, squares, ratio(weights**2, squares, 0)
        counts, weights, squares, kish = (np.broadcast_to(each, (forms.shape[1],) * 2) for each in by_pair)
        return cls(
            patterns, sampling.merged(MOST_CLUSTERS), counts, weights, squares, kish, forms, per_form[2]
        )

    def by_cluster(self) -> Iterator[tuple[FloatArray, NDArray[np.int8]]]:
        """Each cluster's rows: their weights and their answers."""
        for start, end in pairwise(self.clusters.indptr):
            answers = self.patterns.answers[self.clusters.indices[start:end]]
            yield self.clusters.data[start:end], answers

    @cached_property
    def right(self) -> FloatArray:
        """(steps, items): the weight of those who passed the step."""
        answers = self.patterns.answers
        return crossed(self.patterns.item_steps.attained(answers), self.patterns.weights, answers >= 0)

    @cached_property
    def both(self) -> FloatArray:
        """(steps, steps): the weight of those who passed both."""
        is_right = self.patterns.item_steps.attained(self.patterns.answers)
        return crossed(is_right, self.patterns.weights, is_right)

    @cached_property
    def effective(self) -> FloatArray:
        """Kish's number, less what clusters cost the mean pair's covariance."""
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

    @property
    def correlations(self) -> FloatArray:
        """NaN also where one of the two items does not vary."""
        with single_threaded_blas():
            return observed_correlations(self.patterns)[0]

    @cached_property
    def pairs(self) -> "Pairs":
        is_pair = ~np.tri(len(self.counts), dtype=bool)
        observed, students = self.correlations[is_pair], self.counts[is_pair].round().astype(np.int32)
        reasons = np.full(len(observed), None)
        reasons[np.isnan(observed)] = reason("statistics.constant_pair")
        reasons[is_rare := self.kish[is_pair] < FEWEST_STUDENTS - 1e-9] = reason("statistics.rare_pair")
        reasons[students == 0] = reason("statistics.unseen_pair")
        observed[is_rare] = np.nan
        first, second = (each.astype(np.int32) for each in is_pair.nonzero())
        return Pairs(first, second, students, observed, reasons)


@dataclass(frozen=True, eq=False)
class Pairs:
    """One entry per pair of items."""

    first: IntArray
    second: IntArray
    students: IntArray
    observed: FloatArray  # correlation; NaN where there is a reason
    reason: NDArray[np.object_]  # a Finding or None


def _forms(answered: BoolArray) -> tuple[BoolArray, np.typing.NDArray[np.intp]]:
    """The distinct rows, and which of them each row is."""
    if answered.all():
        return answered[:1], np.zeros(len(answered), dtype=np.intp)
    packed = np.ascontiguousarray(np.packbits(answered, axis=1))
    _, first, form = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return answered[first], form
