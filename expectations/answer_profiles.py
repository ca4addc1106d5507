"""Figures about a cohort's scores, computed over every student."""

from dataclasses import asdict, dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.answers import as_characters
from warehouse.readers.marks import ATTEMPTS, BLANK, RIGHT, WRONG, has
from warehouse.readers.reading import Reading
from warehouse.readers.scoring import Scores

FloatArray = NDArray[np.float64]
FEWEST_FOR_CORRELATION = 20  # students
FEWEST_FOR_CHANCE = 100
BATCH_CELLS = 2**21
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


def moments(scores: Scores) -> Moments:
    width = len(scores.items)
    right, wrong, low_scores = np.zeros((3, width)), np.zeros((3, width)), np.zeros(4)
    for batch in scores.patterns.iter_slices(BATCH_CELLS // width) if width else ():
        answers, students = as_characters(batch["answers"], width), batch["students"].to_numpy().astype(float)
        is_right, is_wrong = has(answers, RIGHT), has(answers, WRONG)
        total = is_right.sum(axis=1)
        answered = total + is_wrong.sum(axis=1)
        for sums, is_counted, own in ((right, is_right, 1), (wrong, is_wrong, 0)):
            rest = (total - own) / np.maximum(answered - 1, 1)
            sums += np.array([students, students * rest, students * rest**2]) @ is_counted
        low_scores += np.bincount(np.minimum(total, 3), students * (answered >= SHORTEST_TEST), 4)
    return Moments(right, right + wrong, low_scores[:3])


def item_profile(scores: Scores, reading: Reading, sums: Moments) -> pl.DataFrame:
    items, students = scores.paper.counted, reading.attendance.students
    keyed = {item for form in scores.paper.key.booklets.values() for item, keys in form.items() if keys}
    facility, correlation = np.full((2, len(items)), np.nan)
    with np.errstate(invalid="ignore"):
        facility[scores.is_taken] = sums.right[0] / sums.everyone[0]
    correlation[scores.is_taken] = sums.correlations
    profile = scores.item_responses().with_columns(
        *_whereabouts(items, reading),
        attempts=scores.attempts,
        facility=facility,
        correlation=correlation,
        blanks_are=pl.lit(scores.blanks_are),
        has_key=pl.Series([item in keyed for item in items]),
    )
    return profile.with_columns(
        attempt_share=pl.col("attempts") / students,
        right_share=pl.col("correct") / (pl.col("correct") + pl.col("incorrect")),
        blank_share=pl.col("blank") / students,
        double_share=pl.col("double_marked") / pl.col("attempts"),
    ).fill_nan(None)


def _whereabouts(items: list[str], reading: Reading) -> pl.DataFrame:
    """Near matches are slow to find, so only the first absent items get one."""
    files = {item: reading.files_with(item) for item in items}
    absent = [item for item in items if not files[item]][:30]
    near = {item: name for item in absent for name in get_close_matches(item, reading.unused[:200], 1)}
    return pl.DataFrame(
        {
            "first_file": [next(iter(files[item]), None) for item in items],
            "files": [len(files[item]) for item in items],
            "files_read": len(reading.items_by_file),
            "near_match": [near.get(item) for item in items],
        }
    )


def cohort_profile(scores: Scores, reading: Reading, sums: Moments) -> dict[str, Any]:
    """Zeros are plausible up to four Poisson deviations above 1.5 times the count of a score of 1 or 2."""
    students, near_zeros = reading.attendance.students, sums.low_scores[1:].max()
    is_assumed = scores.paper.settings.blank == "auto" and not scores.design.has_booklets
    blanks = scores.counts[BLANK][scores.is_taken]
    return {
        **asdict(reading.attendance),
        "items": len(scores.items),
        "design": scores.design.name,
        "blanks_are": scores.blanks_are,
        "blanks_assumed": is_assumed,
        "blank_share": blanks.mean() / students if students else None,
        "block_share": scores.design.block_share if blanks.any() else None,
        "zeros": int(sums.low_scores[0]),
        "near_zeros": int(near_zeros),
        "plausible_zeros": 1.5 * near_zeros + 4 * np.sqrt(1.5 * near_zeros + 1),
        "single_answers": _single_answers(scores, students),
        **_chance_figures(scores, sums, students),
    }


def _single_answers(scores: Scores, students: int) -> int:
    if scores.attempts[scores.is_taken].min(initial=students) == students:
        return 0
    attempts = sum((has(marks, ATTEMPTS) for marks in scores.marks), np.zeros(students, np.uint16))
    return int(np.count_nonzero(attempts == 1))


def _chance_figures(scores: Scores, sums: Moments, students: int) -> dict[str, Any]:
    """Scores from a wrong key are low and unrelated. Those of a hard test are low and still related."""
    facility = sums.right[0].sum() / sums.everyone[0].sum() if sums.everyone[0].any() else None
    correlations = sums.correlations[~np.isnan(sums.correlations)]
    if facility is None or students < FEWEST_FOR_CHANCE or len(correlations) < SHORTEST_TEST:
        return {"facility": facility}
    has_key = any(form.get(item) for form in scores.paper.key.booklets.values() for item in scores.items)
    least = 0.2 if facility < 0.2 else 0.1  # choosing distractors correlates too, but weakly
    return {
        "facility": facility,
        "correlation": correlations.mean(),
        "least_correlation": least if facility < 0.4 and not has_key else None,  # a key has its own suite
    }
