"""The technical report's figures on the total score and its precision, from the stored rows of marks."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cdm_engine.arrays import FloatArray, row_blocks
from cdm_engine.pathways import level_probability
from cdm_engine.statistics.classical import classical_statistics
from tasks.analysis.verdicts import probabilities
from tasks.intake.scores import read_marks
from tasks.reports.contents.results import Results
from tasks.runtime.stored import Row
from warehouse.folders import Folder, Scratch
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS, STUDENTS
from warehouse.schema.levels import LEVEL_CUTS, PATTERN_LEVELS

MOST_BINS = 30
FEWEST_FOR_A_CORRELATION = 30
EIGENVALUES = 4


@dataclass(frozen=True)
class Band:
    """Neighbouring totals, joined until they have enough students to be shown."""

    low: float
    high: float
    edges: tuple[float, float]
    bins: int
    students: int
    share: float
    error: float | None  # of the total
    theta: float
    theta_error: float


@dataclass(frozen=True)
class Precision:
    """Of the cohort or a group."""

    mean: float
    deviation: float
    alpha: float | None
    theta_reliability: float
    level_accuracy: float
    accuracies: list[float]  # by determined skill

    @property
    def error(self) -> float | None:
        """The standard error of measurement of classical test theory."""
        return None if self.alpha is None else self.deviation * sqrt(1 - max(self.alpha, 0))


@dataclass(frozen=True)
class Spectrum:
    """The largest eigenvalues of the items' correlations."""

    values: list[float]
    items: int
    chance: float  # the largest that unrelated items give: (1 + sqrt(items / students))², by Marchenko-Pastur


class Scores:
    """Arrays have a row per distinct row of marks."""

    def __init__(self, results: Results, folder: Folder | Scratch | None = None) -> None:
        """`folder` is that of another run of the cohort, whose scripts are to be counted."""
        self.folder = folder or results.tables.folder
        read = self.folder.read
        marks, states = read_marks(read(PATTERNS), read(ITEMS), read(ITEM_MARKS)), read(PATTERN_STATES)
        self.results, self.items = results, list(marks.symbols)
        self.students, self.weights = marks.students, marks.weights
        self.marks = np.array([marks.of(item).astype(np.float32) for item in self.items]).T
        self.total, self.theta, self.theta_se = (
            states[c].to_numpy() for c in ("total_score", "theta", "theta_se")
        )
        cuts, levels = (
            read(LEVEL_CUTS)["theta_from"].to_numpy(),
            read(PATTERN_LEVELS)["ability_level"].to_numpy(),
        )
        self.level_chance = level_probability(cuts, levels, self.theta, self.theta_se)
        self.rightly = [*self._rightly(states["state"])]

    def _rightly(self, states: pl.Series) -> Iterator[FloatArray]:
        """For each determined skill, the chance that the likeliest state is right about it."""
        if self.results.determined:
            mastery = probabilities(self.folder.read(PATTERN_MASTERY))
            for k in (self.results.attributes[name].position - 1 for name in self.results.determined):
                yield np.where(states.str.slice(k, 1) == "1", mastery[:, k], 1 - mastery[:, k])

    def quartiles(self) -> list[float]:
        return list(np.quantile(self.total, [0.25, 0.5, 0.75], weights=self.weights, method="inverted_cdf"))

    def bands(self) -> Iterator[Band]:
        totals = self.total[self.students > 0]
        is_whole, lowest = bool((totals % 1 == 0).all()), totals.min()
        width = np.ptp(totals) / MOST_BINS
        width = max(ceil(width), 1) if is_whole or width > 0.5 or not width else width * (1 + 1e-9)
        bins, start = (self.total - lowest) // width, lowest - 0.5 * is_whole
        sizes = np.bincount(bins[self.students > 0].astype(int), self.students[self.students > 0])
        for first, end in _joined(sizes.astype(float), self.results.min_students):
            rows = np.flatnonzero((first <= bins) & (bins < end) & (self.students > 0))
            yield self._band(rows, (start + first * width, start + end * width), end - first)

    def _band(self, rows: NDArray[np.intp], edges: tuple[float, float], bins: int) -> Band:
        weights, students, totals = self.weights[rows], int(self.students[rows].sum()), self.total[rows]
        return Band(
            totals.min(),
            totals.max(),
            edges,
            bins,
            students,
            weights.sum() / self.weights.sum(),
            conditional_error(self.marks[rows], weights, students),
            np.average(self.theta[rows], weights=weights),
            sqrt(np.average(self.theta_se[rows] ** 2, weights=weights)),
        )

    def of_cohort(self) -> Precision:
        rows = np.flatnonzero(self.students)  # later scripts follow, with 0
        return self._precision(rows, self.weights[rows], self.students[rows])

    def by_group(self, column: str, groups: list[Row]) -> Iterator[tuple[Row, Precision]]:
        students = self.folder.read(STUDENTS)
        for group in groups:
            own = students.filter(students[column].eq_missing(group.group_name))
            rows = own.group_by("pattern").agg(pl.sum("weight"), pl.len()).sort("pattern")
            yield group, self._precision(*(each.to_numpy() for each in rows))

    def _precision(self, rows: NDArray[np.intp], weights: FloatArray, students: FloatArray) -> Precision:
        """The reliability of `theta` is empirical: its variance, over that plus its mean squared error."""

        def mean(values: FloatArray) -> float:
            return float(np.average(values[rows], weights=weights))

        def variance(values: FloatArray) -> float:
            return mean((values - mean(values)) ** 2)

        return Precision(
            mean(self.total),
            sqrt(variance(self.total)),
            classical_statistics(self.marks[rows], weights, students, self.items).alpha,
            variance(self.theta) / (variance(self.theta) + mean(self.theta_se**2)),
            mean(self.level_chance),
            [*map(mean, self.rightly)],
        )

    def spectrum(self) -> Spectrum | None:
        """None where some items were hardly ever given together."""
        means, sums = _means(self.marks, self.weights), np.zeros((3, len(self.items), len(self.items)))
        for rows in row_blocks(*self.marks.shape):
            given, own = np.isfinite(self.marks[rows]).astype(float), np.nan_to_num(self.marks[rows] - means)
            weights = self.weights[rows]
            sums += [
                (own.T * weights) @ own,
                (given.T * weights) @ given,
                (given.T * self.students[rows]) @ given,
            ]
        varies = np.diag(sums[0]) > 1e-9
        products, weights, students = sums[:, varies][:, :, varies]
        if varies.sum() < 2 or students.min() < FEWEST_FOR_A_CORRELATION:
            return None
        deviations = np.sqrt(np.diag(covariances := products / weights))
        values = np.linalg.eigvalsh(covariances / np.outer(deviations, deviations))[::-1]
        design_effect = (self.weights**2 / np.maximum(self.students, 1)).sum() / self.weights.sum()  # Kish's
        chance = (1 + sqrt(len(values) * design_effect * np.mean(1 / students))) ** 2
        return Spectrum(list(values[:EIGENVALUES]), len(values), chance)


def conditional_error(marks: NDArray[np.floating], weights: FloatArray, students: int) -> float | None:
    """The standard error of the total among these students, by Hoyt's analysis of variance.

    For k items, its square is k / (k - 1) × (the sum of the items' variances - the total's variance / k).
    """
    k = np.average(np.isfinite(marks).sum(axis=1), weights=weights)
    if k <= 1 or students <= 1:
        return None
    own = np.nan_to_num(marks - _means(marks, weights))
    residual = np.average((own**2).sum(axis=1) - own.sum(axis=1) ** 2 / k, weights=weights)
    return sqrt(max(residual, 0) * k / (k - 1) * students / (students - 1))


def _means(marks: NDArray[np.floating], weights: FloatArray) -> FloatArray:
    means: FloatArray = weights @ np.nan_to_num(marks) / np.maximum(weights @ np.isfinite(marks), 1e-300)
    return means


def _joined(sizes: FloatArray, least: int) -> list[tuple[int, int]]:
    """Runs of bins that each hold `least`, as slices. What is left over joins the last."""
    starts = [0]
    for end in range(1, len(sizes)):
        if min(sizes[starts[-1] : end].sum(), sizes[end:].sum()) >= least:
            starts.append(end)
    return list(zip(starts, [*starts[1:], len(sizes)], strict=True))
