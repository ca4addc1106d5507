"""The distribution of the total score, and the precision of the scores in the cohort and in each group.

The technical report shows these figures. They are kept with the run as an artifact, and have no SQL view.
A group's accuracy is the mean of its students' chances of being right, which rest on the cohort's prior.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt
from typing import Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, with_config
from scipy.sparse.linalg import eigsh

from cdm_engine.arrays import FloatArray, row_blocks
from cdm_engine.data.passages import parts_of
from cdm_engine.pathways import level_probability
from cdm_engine.statistics.classical import by_part, classical_statistics
from tasks.analysis.statistics.assessment import SCORE_RELIABILITY
from tasks.analysis.verdicts import probabilities
from tasks.intake.scores import CohortMarks, Marks
from tasks.runtime.steps import Artifact, Outputs, Scan, Setting, step
from tasks.runtime.stored import StoredRun
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.groups import GROUPS, ROUNDED_GROUPS
from warehouse.schema.inputs import STUDENTS
from warehouse.schema.levels import LEVEL_CUTS, PATTERN_LEVELS

MOST_BINS = 30  # by judgement: a chart and a table of more would not fit the page
MOST_GROUPS = 30  # of one column, likewise; a column with more gets no figures
FEWEST_FOR_A_CORRELATION = 30  # students who had both items; by judgement, as its error is then under 0.2
EIGENVALUES = 4  # enough to see how the first stands out from the next few


@dataclass(frozen=True)
class Band:
    """A range of total scores that has enough students to be shown."""

    low: float
    high: float
    edges: tuple[float, float]
    bins: int
    students: int
    share: float
    error: float | None  # the conditional standard error of the total
    theta: float
    theta_error: float


@dataclass(frozen=True)
class Precision:
    """The total score's mean and spread in the cohort or a group, and the reliability of each result."""

    mean: float
    deviation: float
    alpha: float | None
    theta_reliability: float
    level_accuracy: float
    accuracies: dict[str, float]  # of classification, by attribute

    def accuracies_of(self, attributes: Iterable[str]) -> list[float]:
        return [self.accuracies[name] for name in attributes]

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


@with_config(ConfigDict(ser_json_inf_nan="constants"))
@dataclass(frozen=True)
class ScoreSummary:
    cohort: Precision
    quartiles: list[float]
    bands: list[Band]
    spectrum: Spectrum | None
    groups: list[tuple[str, str | None, Precision]]  # with each group's column and name


_STORED = TypeAdapter(ScoreSummary)
SCORE_SUMMARY = Artifact("score-summary.json", _STORED.dump_json, _STORED.validate_json, is_kept=True)


class PatternScores:
    """The scores of the cohort's response patterns. Every array has one row per pattern."""

    def __init__(
        self, marks: Marks, states: pl.DataFrame, levels: pl.Series, cuts: pl.Series, mastery: pl.DataFrame
    ) -> None:
        self.marks, self.items = marks, list(marks.symbols)
        self.students, self.weights = marks.students, marks.weights
        count = len(marks.students)  # the patterns of an amendment's scripts follow, and count nobody
        states = states.head(count)
        self.total, self.theta, self.theta_se = (
            states[name].to_numpy() for name in ("total_score", "theta", "theta_se")
        )
        self.level_chance = level_probability(
            cuts.to_numpy(), levels.head(count).to_numpy(), self.theta, self.theta_se
        )
        self.attributes = mastery["attribute"].unique(maintain_order=True).to_list()
        self.mastery = probabilities(mastery)[:count] if self.attributes else np.empty((count, 0))
        self.states = states["state"]

    def marks_of(self, rows: NDArray[np.intp] | slice) -> NDArray[np.float32]:
        """(rows, items), with NaN for no mark. A large cohort's whole table would take gigabytes."""
        scales, symbols = self.marks.scales, self.marks.symbols
        return np.array([scales[item].astype(np.float32).take(symbols[item][rows]) for item in self.items]).T

    @cached_property
    def chance_right(self) -> dict[str, FloatArray]:
        """For each attribute, the posterior probability that the likeliest state is right about it."""
        return {
            name: np.where(self.states.str.slice(k, 1) == "1", self.mastery[:, k], 1 - self.mastery[:, k])
            for k, name in enumerate(self.attributes)
        }

    def quartiles(self) -> list[float]:
        return list(np.quantile(self.total, [0.25, 0.5, 0.75], weights=self.weights, method="inverted_cdf"))

    def bands(self, fewest: int) -> Iterator[Band]:
        """At most MOST_BINS bins of equal width, joined until each band has `fewest` students."""
        totals = self.total
        is_whole, lowest = bool((totals % 1 == 0).all()), totals.min()
        width = np.ptp(totals) / MOST_BINS
        width = max(ceil(width), 1) if is_whole or width > 0.5 or not width else width * (1 + 1e-9)
        bins, start = (totals - lowest) // width, lowest - 0.5 * is_whole
        sizes = np.bincount(bins.astype(int), self.students)
        for first, end in _joined(sizes.astype(float), fewest):
            rows = np.flatnonzero((first <= bins) & (bins < end))
            yield self._band(rows, (start + first * width, start + end * width), end - first)

    def _band(self, rows: NDArray[np.intp], edges: tuple[float, float], bins: int) -> Band:
        weights, students, totals = self.weights[rows], int(self.students[rows].sum()), self.total[rows]
        marks = self.marks_of(rows)
        parts = by_part(marks, _means(marks, weights), parts_of(self.items, self.marks.passages))
        return Band(
            totals.min(),
            totals.max(),
            edges,
            bins,
            students,
            weights.sum() / self.weights.sum(),
            conditional_error(parts, weights, students),
            np.average(self.theta[rows], weights=weights),
            sqrt(np.average(self.theta_se[rows] ** 2, weights=weights)),
        )

    def of_cohort(self, alpha: float | None) -> Precision:
        """Cronbach's alpha is computed unless it is given."""
        return self._precision(slice(None), self.weights, self.students, alpha)

    def of_group(self, rows: pl.DataFrame) -> Precision:
        """`rows` has the group's patterns, each with its students' total weight and their number."""
        patterns, weights, students = (rows[name].to_numpy() for name in ("pattern", "weight", "students"))
        return self._precision(patterns, weights, students, None)

    def _precision(
        self, rows: NDArray[np.intp] | slice, weights: FloatArray, students: FloatArray, alpha: float | None
    ) -> Precision:
        """The reliability of `theta` is empirical: its variance, over that plus its mean squared error."""

        def mean(values: FloatArray) -> float:
            return float(np.average(values, weights=weights))

        def variance(values: FloatArray) -> float:
            return mean((values - mean(values)) ** 2)

        if alpha is None:
            alpha = classical_statistics(
                self.marks_of(rows), weights, students, self.items, self.marks.passages
            ).alpha
        total, theta = self.total[rows], self.theta[rows]
        return Precision(
            mean(total),
            sqrt(variance(total)),
            alpha,
            variance(theta) / (variance(theta) + mean(self.theta_se[rows] ** 2)),
            mean(self.level_chance[rows]),
            {name: mean(chances[rows]) for name, chances in self.chance_right.items()},
        )

    def spectrum(self) -> Spectrum | None:
        """The correlations are pairwise. There are none if some two items were hardly ever given together."""
        means = np.concatenate([_means(self.marks.of(item)[:, None], self.weights) for item in self.items])
        products, weights, students = np.zeros((3, len(self.items), len(self.items)))
        for rows in row_blocks(len(self.students), len(self.items)):
            marks = self.marks_of(rows)
            given, own = np.isfinite(marks).astype(float), np.nan_to_num(marks - means)
            products += (own.T * self.weights[rows]) @ own
            weights += (given.T * self.weights[rows]) @ given
            students += (given.T * self.students[rows]) @ given
        if not (varies := np.diag(products) > 1e-9).all():
            products, weights, students = (
                each[np.ix_(varies, varies)] for each in (products, weights, students)
            )
        if (items := len(products)) < 2 or students.min() < FEWEST_FOR_A_CORRELATION:
            return None
        deviations = np.sqrt(np.diag(covariances := products / weights))
        values = _largest_eigenvalues(covariances / np.outer(deviations, deviations))
        design_effect = (self.weights**2 / np.maximum(self.students, 1)).sum() / self.weights.sum()  # Kish's
        chance = (1 + sqrt(items * design_effect * np.mean(1 / students))) ** 2
        return Spectrum(values, items, chance)


def summarise_scores(
    marks: CohortMarks,
    states: Annotated[pl.DataFrame, PATTERN_STATES],
    levels: Annotated[pl.DataFrame, PATTERN_LEVELS],
    cuts: Annotated[pl.DataFrame, LEVEL_CUTS],
    mastery: Annotated[pl.DataFrame, PATTERN_MASTERY],
    students: Annotated[pl.LazyFrame, Scan(STUDENTS)],
    fewest: Annotated[int, Setting("groups.min_students")],
    groups: Annotated[pl.DataFrame | None, GROUPS] = None,
    rounded: Annotated[pl.DataFrame | None, ROUNDED_GROUPS] = None,
    alpha: Annotated[float | None, SCORE_RELIABILITY] = None,
) -> ScoreSummary:
    scores = PatternScores(marks, states, levels["ability_level"], cuts["theta_from"], mastery)
    counted = students.filter(pl.col("pattern") < len(marks.students))
    by_group = [] if groups is None else list(_by_group(scores, counted, _exact_groups(groups, rounded)))
    return ScoreSummary(
        scores.of_cohort(alpha), scores.quartiles(), list(scores.bands(fewest)), scores.spectrum(), by_group
    )


@step("Measuring the precision of the scores", SCORE_SUMMARY)
def measure_precision(summary: Annotated[ScoreSummary, summarise_scores]) -> Outputs:
    yield SCORE_SUMMARY, summary


def stored_summary(run: StoredRun) -> ScoreSummary:
    """A run that an earlier release stored has no summary, so it is derived from that run's tables."""
    if run.folder.has_attachment(SCORE_SUMMARY.file()):
        return SCORE_SUMMARY.decode(run.folder.attachment(SCORE_SUMMARY.file()))
    return run.derive(summarise_scores)


def _exact_groups(groups: pl.DataFrame, rounded: pl.DataFrame | None) -> pl.DataFrame:
    """The groups whose exact figures may be shown: those that are neither hidden nor rounded."""
    shown = groups.filter(is_hidden=False)
    if rounded is not None:
        key = ["grouped_by", "group_name"]
        shown = shown.join(rounded, key, "anti", nulls_equal=True, maintain_order="left")
    return shown.filter(pl.len().over("grouped_by") <= MOST_GROUPS)


def _by_group(
    scores: PatternScores, students: pl.LazyFrame, groups: pl.DataFrame
) -> Iterator[tuple[str, str | None, Precision]]:
    for (column,), own in groups.group_by("grouped_by", maintain_order=True):
        counts = students.group_by("pattern", group=column).agg(pl.sum("weight"), students=pl.len())
        members = counts.sort("pattern").collect().partition_by("group", as_dict=True)
        for name in (name for name in own["group_name"] if (name,) in members):  # all may have been erased
            yield column, name, scores.of_group(members[name,])


def conditional_error(marks: NDArray[np.floating], weights: FloatArray, students: int) -> float | None:
    """The standard error of the total among these students, by Hoyt's analysis of variance.

    For k parts, its square is k / (k - 1) × (the sum of the parts' variances - the total's variance / k).
    On simulated students it is within 5% of the true error at abilities of -1.5, 0 and 1.5. It is 0 at the
    lowest and highest totals.
    """
    k = np.average(np.isfinite(marks).sum(axis=1), weights=weights)
    if k <= 1 or students <= 1:
        return None
    own = np.nan_to_num(marks - _means(marks, weights))
    residual = np.average((own**2).sum(axis=1) - own.sum(axis=1) ** 2 / k, weights=weights)
    return sqrt(max(residual, 0) * k / (k - 1) * students / (students - 1))


def _largest_eigenvalues(matrix: FloatArray) -> list[float]:
    """By Lanczos's method, which is quick on a long paper, but cannot give all of a matrix's."""
    if len(matrix) <= EIGENVALUES:
        return sorted(np.linalg.eigvalsh(matrix).tolist(), reverse=True)
    start = np.random.default_rng(0).random(len(matrix))
    return sorted(eigsh(matrix, EIGENVALUES, which="LA", v0=start)[0].tolist(), reverse=True)


def _means(marks: NDArray[np.floating], weights: FloatArray) -> FloatArray:
    means: FloatArray = weights @ np.nan_to_num(marks) / np.maximum(weights @ np.isfinite(marks), 1e-300)
    return means


def _joined(sizes: FloatArray, least: int) -> list[tuple[int, int]]:
    """Joins neighbouring bins until each run of them holds `least` students. Gives the runs as slices."""
    starts = [0]
    for end in range(1, len(sizes)):
        if min(sizes[starts[-1] : end].sum(), sizes[end:].sum()) >= least:
            starts.append(end)
    return list(zip(starts, [*starts[1:], len(sizes)], strict=True))
