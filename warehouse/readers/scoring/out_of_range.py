"""Values that would pass for marks alone, and do not beside everyone else's.

Unless the item's worth is stated, these are refused:

- values beyond a gap of over three of the scale's steps, if they are shaped like codes or held by under 5%;
- a rare top mark, unless its holders lead those of the next mark on the other items;
- any top mark whose holders trail those of the next, as when 2 stands for "omitted";
- on a right/wrong paper, a third value that only one or two students have, except a half mark.

Without `min_score`, so is a penalty that exceeds the reward, or is too rare beside 0. The thresholds are set
by judgement, and `python -m benchmarks ordinary` checks that ordinary files seldom meet them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from warehouse.readers.names import code
from warehouse.readers.scoring.answers import FIRST_ANSWER, ItemAnswers
from warehouse.readers.scoring.paper import Paper

MarkCounts = Counter[float]  # students, by value
Lead = Callable[[float, float], float]  # on the other items, of those with one mark over another's: a z-score

CODE = re.compile(r"[6-9]|([6-9])\1+|9+\d")
FEWEST = 3  # students, for a mark to be more than a typing error
# A top mark is rare if this share of the next mark's students have it: on a right/wrong paper, on a
# right/wrong item among items with partial credit, and on an item that has partial credit itself.
RARE_IF_ALONE, RARE_SECOND, RARE_LATER = 1 / 8, 1 / 30, 1 / 200
EARNED, UNEARNED = 2.0, -4.0  # a `Lead` that vouches for a rare mark, and one that condemns any

Shares = NDArray[np.float32]  # (students,) of the item's top mark; NaN for none


def _has_partial_credit(tally: MarkCounts) -> bool:
    """Says whether enough students have a mark above zero that is not the usual one."""
    usual, *others = sorted((tally[mark] for mark in _positive(tally)), reverse=True) or [0]
    return sum(others) >= max(FEWEST, RARE_IF_ALONE * usual)


def _codes(tally: MarkCounts, usual_top: float) -> set[float]:
    """Finds the values beyond a gap that are shaped like codes, or are far beyond it and under 5% of all."""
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


def _may_be_marks(doubted: set[float], tally: MarkCounts, usual_top: float) -> bool:
    """Gaps open by chance on a scale that has few students at each mark. Nines are doubted all the same."""
    below = [mark for mark in tally if mark not in doubted]
    is_sparse = sum(tally[mark] for mark in below) < FEWEST * len(below)
    is_near = min(doubted) < 3 * max([usual_top, *below]) and max(doubted) not in (9, 99)
    return is_sparse and (is_near or max(doubted) <= usual_top)


def _unearned_marks(tally: MarkCounts, is_paper_right_wrong: bool, lead: Lead) -> set[float]:
    """Finds the top marks that are rare and did not go to strong students, or that went to weak ones."""
    marks = _positive(tally)
    for place, (below, mark) in enumerate(pairwise(marks), 1):
        students = sum(tally[each] for each in marks[place:])
        rare = RARE_LATER if place > 1 else RARE_IF_ALONE if is_paper_right_wrong else RARE_SECOND
        is_lone = is_paper_right_wrong and students < FEWEST <= tally[below]
        if is_lone or (students < rare * tally[below] and lead(mark, below) < EARNED):
            return set(marks[place:])
    if is_paper_right_wrong and len(marks) == 2 and tally[marks[0]] < FEWEST <= tally[marks[1]]:
        return {marks[0]} - {marks[1] / 2}  # a half mark is no typing error
    return {marks[-1]} if len(marks) > 1 and 0 in tally and lead(marks[-1], marks[-2]) < UNEARNED else set()


def _negative_codes(tally: MarkCounts, whole_paper: MarkCounts) -> set[float]:
    """Finds the negative values that exceed the reward, or are too rare beside 0 to be a penalty."""
    top = max(_positive(tally), default=max(1, *whole_paper))
    return {
        mark
        for mark in tally
        if mark < -top or (mark <= -1 and whole_paper[mark] < whole_paper[0] * -mark / top)
    }


def _positive(tally: MarkCounts) -> list[float]:
    return sorted(mark for mark in tally if mark > 0)


def _are_shaped_like_codes(marks: list[float]) -> bool:
    return all(CODE.fullmatch(f"{mark:g}") for mark in marks)


def out_of_range(answers: Mapping[str, ItemAnswers], paper: Paper) -> dict[str, set[str]]:
    """Finds, for each counted item, the answers that are codes, typing errors, letters or fractions."""
    cohort = _Distributions({item: answers[item] for item in paper.counted if item in answers}, paper)
    found = {item: set[str]() for item in cohort.given}
    for item, texts in (*cohort.numbers(), *cohort.letters(), *cohort.fractions()):
        found[item] |= texts
    return found


class _Distributions:
    """The distribution of each item's marks. `scales` are the `tallies` less the values taken for codes."""

    def __init__(self, given: Mapping[str, ItemAnswers], paper: Paper) -> None:
        self.given, self.paper = given, paper
        self.unkeyed = [item for item in given if item not in paper.keyed]
        self.written = {item: paper.file_marks(item, each) for item, each in given.items()}
        self.tallies = {item: self._tally(item) for item in given if self.written[item]}
        self.stated = {item for item in self.tallies if paper.stated_top(item, given[item])}
        usual_top = median(map(max, self.tallies.values())) if self.tallies else 1
        self.codes = {
            item: set() if item in self.stated else _codes(tally, usual_top)
            for item, tally in self.tallies.items()
        }
        tops = [max(tally.keys() - self.codes[item], default=0) for item, tally in self.tallies.items()]
        for item, doubted in self.codes.items():
            if doubted and _may_be_marks(doubted, self.tallies[item], median(tops)):
                doubted.clear()
        self.scales = {
            item: MarkCounts({mark: count for mark, count in tally.items() if mark not in self.codes[item]})
            for item, tally in self.tallies.items()
        }

    def numbers(self) -> Iterator[tuple[str, set[str]]]:
        is_right_wrong = not any(map(_has_partial_credit, self.scales.values()))
        whole_paper = sum(self.tallies.values(), MarkCounts())
        for item, scale in self.scales.items():
            odd = set(self.codes[item])
            if item not in self.stated:
                odd |= _unearned_marks(scale, is_right_wrong, partial(self._lead, item))
            if self.paper.settings.min_score is None:
                odd |= _negative_codes(scale, whole_paper)
            yield item, {text for text, (mark, _) in self.written[item].items() if mark in odd}

    def letters(self) -> Iterator[tuple[str, set[str]]]:
        """Letters among marks are wrong options only if they replace every 0, or if `options` names them."""
        found = {}
        for item in [] if self.paper.settings.options else self.unkeyed:
            words = filter(str.isalpha, self.given[item].given())
            if letters := {text for text in words if self.paper.chosen(code(text))}:
                found[item] = letters
        are_among_marks = 2 * len(found.keys() & self.tallies) > len(found)
        is_scheme = are_among_marks and len(set().union(*found.values())) > 1
        are_few = all(0 not in each and each.total() < 5 for each in self.tallies.values())  # as late scripts
        for item, letters in found.items():
            if not (is_scheme or (self.tallies and are_few)) or 0 in self.tallies.get(item, ()):
                yield item, letters

    def fractions(self) -> Iterator[tuple[str, set[str]]]:
        """`1/2` may be a half. It is one mark of two if all such cells are out of what the item is worth,
        and either there is no plain mark, or some are none or all of the marks."""
        for item in self.unkeyed:
            parts = {text: (mark, top) for text, (mark, top) in self.written[item].items() if top}
            tops, has_plain = {top for _, top in parts.values()}, len(parts) < len(self.written[item])
            may_be_fractions = has_plain and not any(mark in (0, top) for mark, top in parts.values())
            if may_be_fractions or len({*tops, self.paper.tops.get(item)} - {None}) > 1:
                yield item, set(parts)

    def _tally(self, item: str) -> MarkCounts:
        given, tally = self.given[item], MarkCounts()
        for text, count in zip(given.texts, given.counts[FIRST_ANSWER:].tolist(), strict=True):
            if text in self.written[item]:
                tally[self.written[item][text][0]] += count
        return tally

    def _marks(self, item: str) -> NDArray[np.float64]:
        """Gives the file's mark by code, or NaN."""
        marks = (self.written[item].get(text, (np.nan,))[0] for text in self.given[item].texts)
        return np.array([*[np.nan] * FIRST_ANSWER, *marks])

    def _lead(self, item: str, mark: float, other: float) -> float:
        earned, marked = self._sums
        rest = (earned - self._shares(item)) / np.where(marked > 1, marked - 1, np.nan)
        has = ((self._marks(item) == each).take(self.given[item].codes) for each in (mark, other))
        first, second = (rest[each & np.isfinite(rest)] for each in has)
        if not (len(first) and len(second) and (spread := np.nanstd(rest))):
            return 0.0
        return float((first.mean() - second.mean()) / spread / np.sqrt(1 / len(first) + 1 / len(second)))

    @cached_property
    def _sums(self) -> tuple[Shares, Shares]:
        """Each student's sum of shares of the top mark, and their number. A key by booklet plays no part."""
        items = self.scales if self.paper.key.has_booklets else self.given
        earned, marked = np.zeros((2, len(self.given[next(iter(items))].codes)), np.float32)
        for own in map(self._shares, items):
            earned += np.nan_to_num(own)
            marked += np.isfinite(own)
        return earned, marked

    def _shares(self, item: str) -> Shares:
        if item in self.scales:
            by_code = self._marks(item) / max([*self.scales[item], 1e-9])
        else:
            by_code = np.sign([each.mark for each in self.paper.by_code(item, self.given[item])])
        return np.where(by_code <= 1, by_code, np.nan).astype(np.float32).take(self.given[item].codes)
