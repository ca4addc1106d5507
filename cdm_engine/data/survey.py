"""The survey design: how the students were sampled, and what weights and clusters cost in precision."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri, stdtrit

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.data.categories import Categories
from cdm_engine.data.patterns import Patterns, pool

Z = 1.959964  # half a 95% interval, in standard errors
FEW_DEGREES = 10  # of freedom, by judgement: with fewer, a gain from strata is not told from chance


class Replicates(NamedTuple):
    """An estimate's variance is the sum, over the sets of weights, of a factor times its squared change."""

    weights: FloatArray  # (replicates, students or rows)
    factors: FloatArray  # (replicates,)

    @classmethod
    def of_zones(cls, weights: FloatArray, zones: IntArray, halves: BoolArray) -> Self:
        """The paired jackknife (JK2), as in TIMSS: each half of a zone is doubled, and the other dropped."""
        deviations = (np.unique(zones)[:, None] == zones) * np.where(halves, 1, -1)
        return cls(weights * (1 + np.vstack([deviations, -deviations])), np.full(2 * len(deviations), 1 / 2))


@dataclass(frozen=True, eq=False)
class Sampling:
    """How the students behind some pooled rows were sampled."""

    squares: FloatArray  # (rows,) the sum of each pooled row's squared weights
    clusters: sparse.csc_array | None = None  # (clusters, rows) weights
    replicates: Replicates | None = None  # with them, the clusters serve only the tests

    @classmethod
    def of(
        cls,
        patterns: Patterns,
        weights: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        replicates: Replicates | None = None,
    ) -> Self:
        """The design of pooled rows, from each student's weight and cluster, such as their school.

        `rows` gives each student's row in the table that was pooled, if that did not have one per student.
        Without `weights`, students who gave the same answers are taken to weigh the same.
        """
        each = patterns.weights / patterns.counts
        if weights is None and clusters is None:
            return cls(patterns.weights * each)
        pooled = patterns.index if rows is None else patterns.index[np.asarray(rows)]
        scaled = each[pooled] if weights is None else np.asarray(weights, dtype=float)
        scaled = scaled * (patterns.weights.sum() / scaled.sum())
        sampling = cls.of_students(pooled, scaled, clusters, len(each), replicates)
        if clusters is not None and sampling.clusters is None:
            raise ValueError("Clustered standard errors need at least two clusters.")
        return sampling

    @classmethod
    def of_students(
        cls,
        rows: IntArray,
        weights: FloatArray,
        clusters: ArrayLike | None,
        size: int,
        replicates: Replicates | None = None,
    ) -> Self:
        """From each student's pooled row, of `size` rows. A single cluster counts as no clusters at all."""
        squares = np.bincount(rows, weights**2, size).astype(float)
        names, cluster = np.unique([] if clusters is None else np.asarray(clusters), return_inverse=True)
        if len(names) < 2:
            return cls(squares)
        if replicates:
            pooled = [np.bincount(rows, each, size) for each in replicates.weights]
            replicates = replicates._replace(weights=np.array(pooled))
        return cls(squares, sparse.csc_array((weights, (cluster, rows)), (len(names), size)), replicates)

    def regrouped(self, index: IntArray) -> "Sampling":
        """The same design, after each row has been pooled into the row that `index` gives."""
        squares = np.bincount(index, self.squares).astype(float)
        if self.clusters is None:
            return Sampling(squares)
        into = sparse.csr_array((np.ones(len(index)), index, np.arange(len(index) + 1)))
        replicates = self.replicates and self.replicates._replace(weights=self.replicates.weights @ into)
        return Sampling(squares, (self.clusters @ into).tocsc(), replicates)

    def covariance(self, weights: FloatArray, values: FloatArray) -> FloatArray:
        """The covariance of the weighted means of the columns of (rows, columns), under the design."""
        centred = values - np.average(values, axis=0, weights=weights)
        if self.replicates is None and self.clusters is None:
            return np.asarray((centred.T * self.squares) @ centred / weights.sum() ** 2)
        deviations = self._deviations(weights, centred)
        return np.asarray(deviations.T @ deviations)

    def _deviations(self, weights: FloatArray, centred: FloatArray) -> FloatArray:
        """(replicates or clusters, columns), whose squares add up to the variance of each column's mean."""
        if self.replicates:
            sets, factors = self.replicates
            changes = ratio(sets @ centred, sets.sum(axis=1, keepdims=True), 0)
            return np.asarray(changes * np.sqrt(factors)[:, None])
        if self.clusters is None:
            return centred[:0]
        return np.asarray(
            self.clusters @ centred * np.sqrt(few_clusters(self.clusters.shape[0])) / weights.sum()
        )

    def is_simple(self, patterns: Patterns) -> bool:
        """Whether the students are independent and weigh the same."""
        return self.clusters is None and np.allclose(self.squares, patterns.weights)

    def kish_power(self, weights: FloatArray) -> float:
        """Kish's effective number of students under unequal weights, as a share of the actual number."""
        return float(weights.sum() / self.squares.sum())

    def design_effects(self, weights: FloatArray, values: FloatArray) -> FloatArray:
        """For each column of (rows, columns): its weighted mean's variance, over that in a simple sample."""
        return self._design_effect(weights, values, axis=0)

    def design_effect(self, patterns: Patterns, values: FloatArray) -> float:
        """The mean design effect of all the columns (Rao and Scott), from their summed variances."""
        return float(self._design_effect(patterns.weights, values, axis=None))

    def _design_effect(self, weights: FloatArray, values: FloatArray, axis: int | None) -> FloatArray:
        """The design effect, which includes Student's factor for few clusters or replicates.

        A few clusters can agree by chance, so it is at least what unequal weights alone would give. Only
        replicates, which know the strata, can show that it is less.
        """
        centred = values - np.average(values, axis=0, weights=weights)
        within = (weights[:, None] * centred**2).sum(axis)
        between = (self._deviations(weights, centred) ** 2).sum(axis) * weights.sum() ** 2
        least = 1 / self.kish_power(weights)
        if self.replicates:
            degrees = self.replicate_degrees(weights)
            between, least = between * student_factor(degrees), least * min(FEW_DEGREES / degrees, 1)
        return np.asarray(np.maximum(least, between / (within + 1e-12)))

    def replicate_degrees(self, weights: FloatArray) -> float:
        """The degrees of freedom of a variance from the replicates: infinite if there are none.

        A group may lie in few of the zones. So they are Satterthwaite's, tr(M)² / tr(M²), where M is the
        covariance that independent students would give the replicates' changes (Bell and McCaffrey, 2002).
        """
        if not self.replicates:
            return np.inf
        sets, factors = self.replicates
        relative = ratio(sets * weights.sum(), sets.sum(axis=1, keepdims=True) * weights, 1) - 1
        changes = relative * np.sqrt(factors[:, None] * self.squares)
        covariance = changes @ changes.T
        return max(float(np.trace(covariance) ** 2 / (np.sum(covariance**2) or 1)), 1)

    def merged(self, most: int) -> sparse.csr_array:
        """(clusters, rows) weights, with the clusters dealt into at most this many larger ones."""
        if self.clusters is None:
            return sparse.csr_array((0, len(self.squares)))
        most, cells = min(most, self.clusters.shape[0]), self.clusters.tocoo()
        return sparse.csr_array((cells.data, (cells.row % most, cells.col)), (most, len(self.squares)))


class Sampled(NamedTuple):
    """Some students' answers, and how they were drawn."""

    patterns: Patterns
    sampling: Sampling

    @property
    def power(self) -> float:
        """The power of the likelihood that makes the students count as Kish's effective sample."""
        return self.sampling.kish_power(self.patterns.weights)

    @property
    def effective_size(self) -> float:
        return self.power * float(self.patterns.weights.sum())

    def on(self, categories: Mapping[str, Categories]) -> "Sampled":
        """Their answers to these items alone. The new `index` has an entry for each of the present rows."""
        rows = replace(self.patterns, index=np.arange(len(self.patterns.weights)))
        patterns = pool(rows, items=list(categories), categories=categories)
        return Sampled(patterns, self.sampling.regrouped(patterns.index))

    def thinned(self, most: float, seed: int = 0) -> "Sampled":
        """A random sample of about `most` students, without replicate weights; or all, if no more sat."""
        (patterns, sampling), rng = self, np.random.default_rng(seed)
        if patterns.n_students <= most:
            return self
        counts = rng.binomial(patterns.counts.round().astype(int), most / patterns.n_students).astype(float)
        sample, kept = patterns.recount(counts), np.flatnonzero(counts)
        factors = sample.weights / patterns.weights[kept]
        squares = (sampling.squares * patterns.counts)[kept] / sample.counts * factors**2
        clusters = None if sampling.clusters is None else (sampling.clusters[:, kept] * factors).tocsc()
        return Sampled(sample, Sampling(squares, clusters))


class Sample(NamedTuple):
    """Some students of a cohort. Each array has one entry per student."""

    rows: IntArray  # of the answers
    weights: FloatArray
    clusters: IntArray | None = None
    replicates: Replicates | None = None

    def take(self, students: IntArray) -> "Sample":
        clusters = None if self.clusters is None else self.clusters[students]
        replicates = self.replicates and self.replicates._replace(
            weights=self.replicates.weights[:, students]
        )
        return Sample(self.rows[students], self.weights[students], clusters, replicates)

    def pooled(self, cohort: Patterns) -> Sampled:
        """These students' own answers, if `rows` are rows of the cohort's patterns."""
        used, rows = np.unique(self.rows, return_inverse=True)
        weights = self.weights / self.weights.mean()
        sums, counts = (np.bincount(rows, each).astype(float) for each in (weights, None))
        answers = np.asfortranarray(cohort.answers[used])
        own = replace(cohort, answers=answers, weights=sums, counts=counts, index=rows)
        return Sampled(own, Sampling.of_students(rows, weights, self.clusters, len(used), self.replicates))

    def sampling(self) -> Sampling:
        """Their design, with a row for each student."""
        size = len(self.rows)
        return Sampling.of_students(np.arange(size), self.weights, self.clusters, size, self.replicates)

    def variances(self, values: FloatArray) -> FloatArray:
        """The variances of the weighted means of the columns of (students, columns), under the design."""
        sampling = self.sampling()
        variances = np.diag(sampling.covariance(self.weights, values))
        return variances * few_clusters(max(len(values), 2)) if sampling.clusters is None else variances


def few_clusters(count: int) -> float:
    """The factor on a clustered variance: Bessel's correction, times Student's factor."""
    return count / (count - 1) * student_factor(count - 1)


def student_factor(degrees: float) -> float:
    """The factor on a variance that gives a normal 95% interval the width of Student's."""
    return float(stdtrit(degrees, 0.975) / ndtri(0.975)) ** 2
