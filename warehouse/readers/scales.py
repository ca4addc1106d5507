"""Which of an item's values do not belong to its scale of marks. docs/files.md states the rules."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from statistics import median

import numpy as np

Tally = Counter[float]  # students, by value
Lead = Callable[[float, float], float]  # on the other items, of those with one mark over another's: a z-score

CODE = re.compile(r"[6-9]|([6-9])\1+|9+\d")
FEWEST = 3  # students, for a mark to be more than a slip
# A top mark is rare if this share of the next mark's students have it: on a right/wrong paper, on a
# right/wrong item among items with partial credit, and on an item that has partial credit itself.
RARE_IF_ALONE, RARE_SECOND, RARE_LATER = 1 / 8, 1 / 30, 1 / 200
EARNED, UNEARNED = 2.0, -4.0  # a `Lead` that vouches for a rare mark, and one that condemns any


def has_partial_credit(tally: Tally) -> bool:
    """Whether enough students have a mark above zero that is not the usual one."""
    usual, *others = sorted((tally[mark] for mark in _positive(tally)), reverse=True) or [0]
    return sum(others) >= max(FEWEST, RARE_IF_ALONE * usual)


def codes(tally: Tally, usual_top: float) -> set[float]:
    """The values beyond a gap, if they are shaped like codes, or far beyond it and under 5% of all."""
    marks = _positive(tally)
    if marks and _are_shaped_like_codes(marks) and marks[0] > 5 * max(usual_top, 1):
        return set(marks)
    for place, (below, mark) in enumerate(pairwise(marks), 1):
        gap, step, beyond = mark - below, median(np.diff([0, *marks[:place]][-20:])), marks[place:]
        is_far, is_wide = mark > 2 * below, gap > 3 * step or (mark == 9 and gap >= 2 * step)
        is_no_accident = is_far or gap >= 20 or tally[below] + tally[mark] >= 20
        if is_wide and is_no_accident and _are_shaped_like_codes(beyond):
            return set(beyond)
        if is_wide and is_far and sum(tally[each] for each in beyond) < tally.total() / 20:
            return set(beyond)
    return set()


def slips(tally: Tally, is_paper_right_wrong: bool, lead: Lead) -> set[float]:
    """Top marks that are rare and did not go to strong students, or that went to weak ones."""
    marks = _positive(tally)
    for place, (below, mark) in enumerate(pairwise(marks), 1):
        students = sum(tally[each] for each in marks[place:])
        rare = RARE_LATER if place > 1 else RARE_IF_ALONE if is_paper_right_wrong else RARE_SECOND
        is_lone = is_paper_right_wrong and students < FEWEST <= tally[below]
        if is_lone or (students < rare * tally[below] and lead(mark, below) < EARNED):
            return set(marks[place:])
    if is_paper_right_wrong and len(marks) == 2 and tally[marks[0]] < FEWEST <= tally[marks[1]]:
        return {marks[0]} - {marks[1] / 2}  # a half mark is no slip
    return {marks[-1]} if len(marks) > 1 and 0 in tally and lead(marks[-1], marks[-2]) < UNEARNED else set()


def negative_codes(tally: Tally, whole_paper: Tally) -> set[float]:
    """A penalty is no larger than the reward. One as large is commoner than 0, which is then a skip."""
    top = max(_positive(tally), default=max(1, *whole_paper))
    return {
        mark
        for mark in tally
        if mark < -top or (mark <= -1 and whole_paper[mark] < whole_paper[0] * -mark / top)
    }


def _positive(tally: Tally) -> list[float]:
    return sorted(mark for mark in tally if mark > 0)


def _are_shaped_like_codes(marks: list[float]) -> bool:
    return all(CODE.fullmatch(f"{mark:g}") for mark in marks)
