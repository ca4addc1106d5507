"""Figures about a cohort's scores, computed over every student."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.cohorts import Cohort
from warehouse.readers.marks import ATTEMPTS, BLANK, MARKS, RIGHT, WRONG
from warehouse.readers.names import fold
from warehouse.readers.scoring import has

FloatArray = NDArray[np.float64]
FEWEST_FOR_CORRELATION = 20  # students
FEWEST_FOR_CHANCE = 100
FEWEST_DOUBLE = 5
SHORTEST_TEST = 5  # items; on fewer, a score of zero says nothing


@dataclass(frozen=True, eq=False)
class Moments:
    """A student's rest score, for an item, is the share of their other answers that are right."""

    right: (
        FloatArray  # (3, items): students who got it right, and the sums of their rest score and its square
    )
    everyone: FloatArray  # the same for all who have a score on it
    low_scores: FloatArray  # (3,) students with 0, 1 and 2 right

    @property
    def correlations(self) -> FloatArray:
        return item_rest_correlation(self.right, self.everyone)


def item_rest_correlation(chosen: FloatArray, everyone: FloatArray) -> FloatArray:
    """Point-biserial, from sums as in `Moments`. NaN where it does not exist or rests on too few students."""
    with np.errstate(all="ignore"):
        share, mean = chosen[0] / everyone[0], everyone[1] / everyone[0]
        variance = share * (1 - share) * (everyone[2] / everyone[0] - mean**2)
        correlation = (chosen[1] / everyone[0] - share * mean) / np.sqrt(variance)
    return np.where((variance > 1e-12) & (everyone[0] >= FEWEST_FOR_CORRELATION), correlation, np.nan)


def moments(cohort: Cohort) -> Moments:
    width = len(cohort.items)
    right, wrong, low_scores = np.zeros((3, width)), np.zeros((3, width)), np.zeros(4)
    query = "select answers, students from patterns"
    for answers, students in cohort.staging.matrices(query, width) if width else ():
        is_right, is_wrong = has(answers, RIGHT), has(answers, WRONG)
        total = is_right.sum(axis=1)
        answered = total + is_wrong.sum(axis=1)
        for sums, is_counted, own in ((right, is_right, 1), (wrong, is_wrong, 0)):
            rest = (total - own) / np.maximum(answered - 1, 1)
            sums += np.array([students, students * rest, students * rest**2]) @ is_counted
        low_scores += np.bincount(np.minimum(total, 3), students * (answered >= SHORTEST_TEST), 4)
    return Moments(right, right + wrong, low_scores[:3])


def item_counts(cohort: Cohort) -> pl.DataFrame:
    """The rows of `item_responses`."""
    return pl.DataFrame(
        {"item": cohort.staging.items, **{name: cohort.counts[m] for name, m in MARKS.items()}}
    )


def item_profile(cohort: Cohort, sums: Moments) -> pl.DataFrame:
    staging, students = cohort.staging, cohort.attendance.students
    keyed = {item for form in staging.key.booklets.values() for item, keys in form.items() if keys}
    correlations = np.full(len(staging.items), np.nan)
    correlations[cohort.is_taken] = sums.correlations
    profile = item_counts(cohort).with_columns(
        subject="item",
        files=pl.Series([sum(item in found for found in staging.found.values()) for item in staging.items]),
        attempts=pl.Series(cohort.attempts),
        correlation=pl.Series(correlations).fill_nan(None),
    )
    is_there, is_taken = pl.col("files") > 0, pl.col("attempts") > 0
    is_scored = pl.col("correct") + pl.col("incorrect") > 0
    return profile.with_columns(
        files_without=pl.when(is_there).then(len(staging.found) - pl.col("files")),
        takers=pl.when(is_there & (students > 0)).then("attempts"),
        few_takers=pl.when(is_taken & (2 * pl.col("attempts") < students)).then("attempts"),
        right=pl.when(is_scored).then("correct"),
        wrong=pl.when(is_scored).then("incorrect"),
        blank_as_wrong=pl.when(is_taken & (cohort.blanks_are == "wrong")).then(pl.col("blank") / students),
        double_share=pl.when(pl.col("double_marked") >= FEWEST_DOUBLE).then(
            pl.col("double_marked") / pl.col("attempts")
        ),
        unkeyed_correlation=pl.when(~pl.col("item").is_in(list(keyed))).then("correlation"),
    )


def intake_record(cohort: Cohort) -> dict[str, Any]:
    """The row of `intake`."""
    staging, students = cohort.staging, cohort.attendance.students
    totals = zip(map(fold, staging.items), *(cohort.counts[m].tolist() for m in (RIGHT, WRONG)), strict=True)
    return {
        **asdict(cohort.attendance),
        "design": "booklets" if cohort.design.has_booklets else "single_form",
        "blanks_are": cohort.blanks_are,
        "is_weighted": staging.settings.weight is not None,
        "answers_fingerprint": hashlib.sha256(json.dumps([students, sorted(totals)]).encode()).hexdigest(),
    }


def cohort_profile(cohort: Cohort, sums: Moments) -> dict[str, Any]:
    students = cohort.attendance.students
    zeros, neighbours = sums.low_scores[0], sums.low_scores[1:].max()
    one_answer = f"regexp_full_match(marks, '[^{ATTEMPTS}]*[{ATTEMPTS}][^{ATTEMPTS}]*')"
    has_gaps = cohort.attempts[cohort.is_taken].min(initial=students) < students
    return {
        "students": students,
        "zeros": int(zeros),
        "neighbours": int(neighbours),
        "excess_zeros": (zeros - 1.5 * neighbours) / np.sqrt(1.5 * neighbours + 1),
        "single_answers": has_gaps and cohort.staging.one(f"select count(*) from sat where {one_answer}"),
        **_blank_figures(cohort, students),
        **_chance_figures(cohort, sums, students),
    }


def _blank_figures(cohort: Cohort, students: int) -> dict[str, Any]:
    """They apply only where blanks became wrong answers without anyone having said so."""
    is_assumed = cohort.staging.settings.blank == "auto" and not cohort.design.has_booklets and students
    blanks = cohort.counts[BLANK][cohort.is_taken]
    return {
        "blank_share": blanks.mean() / students if is_assumed else None,
        "block_share": cohort.design.block_share if is_assumed and blanks.any() else None,
    }


def _chance_figures(cohort: Cohort, sums: Moments, students: int) -> dict[str, Any]:
    """Scores from a wrong key are low and unrelated. Those of a hard test are low and still related."""
    correlations = sums.correlations[~np.isnan(sums.correlations)]
    if students < FEWEST_FOR_CHANCE or len(correlations) < SHORTEST_TEST:
        return dict.fromkeys(("score", "correlation", "above_chance"))
    score, correlation = sums.right[0].sum() / sums.everyone[0].sum(), correlations.mean()
    is_low = score < 0.4 and not cohort.staging.scorer.choices  # with a key, the key's own suite judges
    least = 0.2 if score < 0.2 else 0.1  # choosing distractors correlates too, but weakly
    return {
        "score": score,
        "correlation": correlation,
        "above_chance": correlation - least if is_low else None,
    }
