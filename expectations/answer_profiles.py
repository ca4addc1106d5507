"""Figures about a cohort's scores and blanks, computed over every student."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from cdm_engine.arrays import FloatArray
from expectations.rules import SHORTEST_TEST
from warehouse.readers.layout.account import Layout
from warehouse.readers.scoring.answers import Kind
from warehouse.readers.scoring.blanks import lacks_zeros
from warehouse.readers.scoring.outcomes import MarkedItem, by_form
from warehouse.readers.scoring.scores import Scores

# Set by judgement, so that a sound exam seldom fails. suites/ has the rules that they make.
FEWEST_FOR_CORRELATION = 20  # students
FEWEST_FOR_CHANCE = 100
BATCH_CELLS = 2**17
LIKE_MARKS, LIKE_MARKS_IN_A_FEW = 0.15, 0.4  # mean item-rest correlations that options seldom reach
DEAD = 0.1  # an item whose item-rest correlation is nearer to 0 may be dead
DEAD_BISERIAL = 0.15
FEWEST_ITEMS, FEWEST_STOPPING = 6, 5  # items and students, for stopping early to be judged


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over students. A mark is a share of the item's top, and a rest score the mean of the others."""

    earned: FloatArray  # (3, items): the sums of the marks, of mark times rest score, and of squared marks
    everyone: FloatArray  # (3, items): students with a mark, and the sums of their rest score and its square

    @property
    def correlations(self) -> FloatArray:
        return item_rest_correlation(self.earned, self.everyone, self.earned[2])


def item_rest_correlation(
    chosen: FloatArray,
    everyone: FloatArray,
    squares: FloatArray | None = None,
    fewest: int = FEWEST_FOR_CORRELATION,
) -> FloatArray:
    """Correlates marks with rest scores, from sums as in `Moments`. Without `squares`, marks are 0 or 1."""
    with np.errstate(all="ignore"):
        share, mean = chosen[0] / everyone[0], everyone[1] / everyone[0]
        square = share if squares is None else squares / everyone[0]
        variance = (square - share**2) * (everyone[2] / everyone[0] - mean**2)
        correlation = (chosen[1] / everyone[0] - share * mean) / np.sqrt(variance)
    return np.where((variance > 1e-12) & (everyone[0] >= fewest), correlation, np.nan)


def least_correlation(right: float, students: float) -> float:
    """A key is doubted below 0; or, if most students gave it, only at 3 standard errors below."""
    return -3 / students**0.5 if right > 0.5 else 0.0


def moments(scores: Scores) -> Moments:
    earned, everyone = np.zeros((2, 3, len(scores.items)))
    for shares, students in _pattern_shares(scores):
        has_mark = np.isfinite(shares)
        shares[~has_mark] = 0
        answered, total, squares = has_mark.sum(axis=0), shares.sum(axis=0), shares**2
        scale = 1 / np.maximum(answered - 1, 1)  # a rest score is (total - share) * scale
        once, twice = students * scale, students * scale**2
        counted = has_mark @ np.array([students, once * total, twice * total**2]).T
        linear = shares @ np.array([students, once, once * total, twice * total]).T
        square = squares @ np.array([students, once, twice]).T
        earned += [linear[:, 0], linear[:, 2] - square[:, 1], square[:, 0]]
        everyone += [
            counted[:, 0],
            counted[:, 1] - linear[:, 1],
            counted[:, 2] - 2 * linear[:, 3] + square[:, 2],
        ]
    return Moments(earned, everyone)


def _pattern_shares(scores: Scores) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yields batches of (items, patterns) shares of the top mark, or NaN, and each pattern's students."""
    items, students = [scores.marked[item] for item in scores.items], scores.patterns["students"].to_numpy()
    examples = np.empty(len(students), np.intp)
    examples[scores.pattern] = np.arange(len(scores.pattern))
    outcomes, scales = [each.outcomes.take(examples) for each in items], [each.shares for each in items]
    size = max(1_000, BATCH_CELLS // max(1, len(items)))
    for start in range(0, len(students) if items else 0, size):
        shares = [scale.take(own[start : start + size]) for scale, own in zip(scales, outcomes, strict=True)]
        yield np.array(shares), students[start : start + size].astype(float)


def _right_share(item: MarkedItem) -> float | None:
    counts = item.counts[Kind.MARKED :]
    return float(counts @ item.shares[Kind.MARKED :] / counts.sum()) if counts.any() else None


def item_profile(scores: Scores, layout: Layout, sums: Moments) -> pl.DataFrame:
    items, students, marked = scores.paper.counted, layout.attendance.students, scores.marked.values()
    is_taken = np.isin(items, scores.items)
    facility, correlation = np.full((2, len(items)), np.nan)
    with np.errstate(invalid="ignore"):
        facility[is_taken] = sums.earned[0] / sums.everyone[0]
    correlation[is_taken] = sums.correlations
    profile = scores.item_responses().with_columns(
        *_files_holding(items, layout),
        attempts=pl.Series([each.attempts for each in marked]),
        max_score=pl.Series([each.top for each in marked]),
        right_share=pl.Series(map(_right_share, marked), dtype=pl.Float64),
        facility=facility,
        correlation=correlation,
        least_correlation=pl.Series(
            [least_correlation(_right_share(each) or 0, each.attempts) for each in marked]
        ),
        **_dead_figures(correlation, facility, np.array([each.attempts for each in marked])),
        blanks_are=pl.lit(scores.blanks_are),
        has_key=pl.Series([item in scores.paper.keyed for item in items]),
    )
    return profile.with_columns(
        attempt_share=pl.col("attempts") / students,
        blank_share=pl.col("blank") / students,
        double_share=pl.col("double_marked") / pl.col("attempts"),
    ).fill_nan(None)


def _dead_figures(correlation: FloatArray, facility: FloatArray, students: FloatArray) -> dict[str, Any]:
    """An item is dead if its correlation is near 0, and below the median item's beyond chance.

    The biserial correlation excuses a very easy or very hard item.
    """
    known = correlation[~np.isnan(correlation)]
    typical = np.median(known) if len(known) >= SHORTEST_TEST else np.nan
    with np.errstate(all="ignore"):
        density = np.exp(-(ndtri(facility) ** 2) / 2) / np.sqrt(2 * np.pi)
        biserial = correlation * np.sqrt(facility * (1 - facility)) / density
        is_behind = (typical - correlation) * np.sqrt(students) > -ndtri(0.05 / len(students))
    is_dead = (np.abs(correlation) < DEAD) & (biserial < DEAD_BISERIAL) & is_behind & (typical > 1.5 * DEAD)
    return {"is_dead": is_dead, "typical_correlation": pl.lit(float(typical))}


def _files_holding(items: list[str], layout: Layout) -> pl.DataFrame:
    """Says which files have each item. Near matches are slow to find, so only 30 absent items get one."""
    tables = {file: set(each.items) for file, each in layout.tables.items()}
    files = {item: [file for file, own in tables.items() if item in own] for item in items}
    absent = [item for item in items if not files[item]][:30]
    near = {item: name for item in absent for name in get_close_matches(item, layout.unused[:200], 1)}
    return pl.DataFrame(
        {
            "first_file": [next(iter(files[item]), None) for item in items],
            "files": [len(files[item]) for item in items],
            "files_read": len(tables),
            "near_match": [near.get(item) for item in items],
        }
    )


def cohort_profile(scores: Scores, layout: Layout, sums: Moments) -> dict[str, Any]:
    students = layout.attendance.students
    is_assumed = scores.paper.settings.blank == "auto" and not scores.design.has_booklets
    blanks = scores.count(Kind.BLANK)
    return {
        **asdict(layout.attendance),
        "items": len(scores.items),
        "design": scores.design.name,
        "blanks_are": scores.blanks_are,
        "blanks_assumed": is_assumed,
        "blank_share": blanks / len(scores.items) / students if scores.items else None,
        "block_share": scores.design.block_share if blanks else None,
        "single_answers": _single_answers(scores, students),
        **_chance_figures(scores, sums, students),
        "marks_correlation": _marks_correlation(scores, sums, students),
        "least_marks_correlation": LIKE_MARKS if students >= FEWEST_FOR_CORRELATION else LIKE_MARKS_IN_A_FEW,
    }


def _single_answers(scores: Scores, students: int) -> int:
    if sum(each.attempts == students for each in scores.marked.values()) > 1:
        return 0
    attempts = np.zeros(students, np.uint16)
    for each in scores.marked.values():
        attempts += each.outcomes >= Kind.DOUBLE_MARKED
    return int(np.count_nonzero(attempts == 1))


def _marks_correlation(scores: Scores, sums: Moments, students: int) -> float | None:
    """Gives the mean item-rest correlation of the marks that could be options' numbers, if most could.

    Options are three or more, and seldom start from 0. Where they would have to, it takes more students.
    """
    marked = [scores.marked[item] for item in scores.items]
    given = [each.scale[Kind.MARKED :] for each in marked]
    are_numbers = np.array(
        [len(own) > 1 and set(own) <= set(range(10)) and sum(own > 0) > 1 for own in given]
    )
    has_zeros = 2 * sum(0 in own for own in given) > len(given)
    if 2 * are_numbers.sum() <= len(given) or (has_zeros and students < FEWEST_FOR_CHANCE):
        return None
    is_stated = all(item in scores.paper.tops for item in scores.items)
    correlations = item_rest_correlation(sums.earned, sums.everyone, sums.earned[2], fewest=5)
    return None if is_stated else float(np.nan_to_num(correlations[are_numbers]).mean())


def _chance_figures(scores: Scores, sums: Moments, students: int) -> dict[str, Any]:
    """Scores from a wrong key are low and unrelated. Those of a hard test are low and still related."""
    facility = sums.earned[0].sum() / sums.everyone[0].sum() if sums.everyone[0].any() else None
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


def blank_profile(scores: Scores, layout: Layout) -> dict[str, Any]:
    """Gives the figures that show blanks of unknown meaning, and none once the study file sets `blank`."""
    design, settings = scores.design, scores.paper.settings
    if settings.blank != "auto" or not scores.count(Kind.BLANK):
        return {}
    is_right_wrong = all(len(each.marks) == 2 for each in scores.marked.values())
    if (is_right_wrong or not design.has_booklets) and lacks_zeros(scores.answers.items, scores.paper):
        return {"lacks_zeros": True}
    if design.has_booklets:
        has_choice = bool(design.electives and design.common_skips)  # then any skip shows that blanks differ
        return {
            "common_skips": design.common_skips,
            "has_electives": has_choice,
            "electives": _as_setting(scores),
        }
    if design.electives:
        return {"has_electives": True, "electives": _as_setting(scores)}
    return {"stopped_share": None if settings.trailing_blanks else _stopped_share(scores, layout)}


def _as_setting(scores: Scores) -> str | None:
    """Writes the electives that the blanks suggest as TOML."""
    tables = []
    for places, choose in scores.design.electives:
        options = [[scores.items[place] for place in option] for option in places]
        items = json.dumps([each if len(each) > 1 else each[0] for each in options], ensure_ascii=False)
        tables.append(items if choose == 1 else f"{{ items = {items}, choose = {choose} }}")
    return f"[{', '.join(tables)}]" if tables else None


def _stopped_share(scores: Scores, layout: Layout) -> float:
    """Gives the share of students who left the last two items blank, beyond those who left two early ones."""
    key, students = scores.paper.key, Counter[str]()
    for booklet, holders in by_form(scores.answers.students, key):
        in_order = (
            key.booklets.get(booklet, {})
            if key.has_booklets
            else max((each.items for each in layout.tables.values()), key=len)
        )
        order = [item for item in in_order if item in scores.legends]
        if len(order) >= FEWEST_ITEMS:
            for name, pair in (("last", order[-2:]), ("early", order[1:3])):
                is_blank = [scores.marked[item].outcomes[holders] == Kind.BLANK for item in pair]
                students[name] += int(np.count_nonzero(is_blank[0] & is_blank[1]))
    excess = students["last"] - students["early"]
    return excess / scores.answers.students.height if excess >= FEWEST_STOPPING else 0.0
