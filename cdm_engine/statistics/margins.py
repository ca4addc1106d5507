"""The observed margins of single items and pairs of items, which depend on no model."""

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
from cdm_engine.data.passages import parts_of
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampling
from cdm_engine.findings import reason
from cdm_engine.kernel.threads import single_threaded_blas

MOST_CLUSTERS = 200  # more are merged. Set by judgement: they would hardly sharpen a design effect
FEWEST_STUDENTS = 4  # of a pair: Fisher's z has variance 1 / (students - 3)


@dataclass(frozen=True, eq=False)
class Margins:
    """Sums over the students who answered both items of a pair. The diagonal describes single items.

    A matrix is (items, items) unless it says otherwise. An item's value is its category number, which is
    the number of its steps that were passed.
    """

    patterns: Patterns
    clusters: sparse.csr_array  # (clusters, rows) weights; none if the students are independent
    counts: FloatArray  # students
    weights: FloatArray
    squares: FloatArray  # the sum of squared weights
    kish: FloatArray  # Kish's effective sample size
    forms: BoolArray  # (forms, items): each set of items that somebody answered
    form_squares: FloatArray  # (forms,) the sum of squared weights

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
        """Yields the weights and the answers of each cluster's rows."""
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
        """The effective sample size: Kish's, over the clusters' design effect on the mean covariance."""
        if (count := self.clusters.shape[0]) == 0:
            return self.kish
        means, is_pair = np.diag(self.means), ~np.eye(len(self.means), dtype=bool) & (self.weights > 0)
        products = self.products - self.means * means - (self.means * means).T + np.outer(means, means)
        between = within = 0.0
        for weights, answers in self.by_cluster():
            answered = answers >= 0
            centred, together = (answers - means) * answered, crossed(answered, weights, answered)
            total = crossed(centred, weights, centred) - products * together
            between += (total**2)[is_pair].sum() * count / (count - 1)
            squares = crossed(centred**2, weights, centred**2) - products**2 * together
            within += (squares * ratio(self.squares, self.weights))[is_pair].sum()
        return self.kish / max(1, between / (within + CONSTANT))

    @cached_property
    def means(self) -> FloatArray:
        """The mean of the row's item, or NaN for a pair that nobody answered."""
        return ratio(self.patterns.item_steps.per_item(self.right), self.weights)

    @cached_property
    def products(self) -> FloatArray:
        return ratio(self.patterns.item_steps.per_pair(self.both), self.weights)

    @property
    def correlations(self) -> FloatArray:
        """Pearson's correlations, or NaN where nobody answered the pair or an item does not vary."""
        with single_threaded_blas():
            return observed_correlations(self.patterns)[0]

    @cached_property
    def share_passage(self) -> BoolArray:
        """Whether two different items do. A model's margins are not meant to fit such a pair."""
        part = parts_of(self.patterns.items, self.patterns.passages)
        return np.asarray((part[:, None] == part) & ~np.eye(len(part), dtype=bool))

    @cached_property
    def pairs(self) -> "Pairs":
        is_pair = ~np.tri(len(self.counts), dtype=bool)
        observed, students = self.correlations[is_pair], self.counts[is_pair].round().astype(np.int32)
        reasons = np.full(len(observed), None)
        reasons[np.isnan(observed)] = reason("statistics.constant_pair")
        reasons[is_rare := self.kish[is_pair] < FEWEST_STUDENTS - 1e-9] = reason("statistics.rare_pair")
        reasons[students == 0] = reason("statistics.unseen_pair")
        reasons[is_bundled := self.share_passage[is_pair]] = reason("statistics.same_passage")
        observed[is_rare | is_bundled] = np.nan
        first, second = (each.astype(np.int32) for each in is_pair.nonzero())
        return Pairs(first, second, students, observed, reasons)


@dataclass(frozen=True, eq=False)
class Pairs:
    """The observed correlations, with one entry per pair of items."""

    first: IntArray
    second: IntArray
    students: IntArray
    observed: FloatArray  # correlation; NaN where there is a reason
    reason: NDArray[np.object_]  # a Finding or None


def _forms(answered: BoolArray) -> tuple[BoolArray, NDArray[np.intp]]:
    """Returns the distinct sets of answered items, and the number of each row's set."""
    if answered.all():
        return answered[:1], np.zeros(len(answered), dtype=np.intp)
    packed = np.ascontiguousarray(np.packbits(answered, axis=1))
    _, first, form = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return answered[first], form
