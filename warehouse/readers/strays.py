"""Values among an item's marks that are more likely codes or slips. docs/files.md gives the rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from warehouse.readers.answers import FIRST_ANSWER, ItemAnswers
from warehouse.readers.marks import BESIDE, Kind, file_mark
from warehouse.readers.paper import Paper

Tally = Counter[float]  # students, by mark
Lead = Callable[[float, float], float]  # of the students with one mark over those with another, as a z-score

CODE = re.compile(r"[6-9]|([6-9])\1+|9+\d")
RARE_IF_ALONE, RARE_SECOND, RARE_LATER = 1 / 8, 1 / 50, 1 / 200  # a top mark, beside the mark below it
EARNED, UNEARNED = 2.0, -4.0  # a `Lead` that vouches for a rare mark, and one that condemns any


def stray_answers(answers: Mapping[str, ItemAnswers], paper: Paper) -> dict[str, set[str]]:
    """By item: the stored answers that would pass for marks alone, and do not beside the others."""
    given = {item: answers[item] for item in paper.counted if item in answers}
    marks = {item: _marks(item, each, paper) for item, each in given.items()}
    tallies = {item: tally for item in given if (tally := _tally(marks[item], given[item]))}
    values = dict(_stray_marks(tallies, given, marks, paper))
    letters = _stray_letters(given, tallies, paper)
    return {
        item: {text for text, mark in zip(each.texts, marks[item][FIRST_ANSWER:], strict=True) if mark in odd}
        | letters.get(item, set())
        | _fractions(item, each, paper)
        for item, each in given.items()
        for odd in [values.get(item, set())]
    }


def _marks(item: str, given: ItemAnswers, paper: Paper) -> NDArray[np.float64]:
    """(codes,) the marks that the file itself gives."""
    marker = paper.marker
    is_read = [item not in marker.keyed or BESIDE in text for text in given.texts]
    marks = [file_mark(text)[0] if read else None for text, read in zip(given.texts, is_read, strict=True)]
    return np.array([None] * FIRST_ANSWER + marks, float)


def _tally(marks: NDArray[np.float64], given: ItemAnswers) -> Tally:
    tally = Tally()
    for code in np.flatnonzero(np.isfinite(marks) & (given.counts > 0)):
        tally[float(marks[code])] += int(given.counts[code])
    return tally


def _stray_marks(
    tallies: Mapping[str, Tally],
    given: Mapping[str, ItemAnswers],
    marks: Mapping[str, NDArray[np.float64]],
    paper: Paper,
) -> Iterator[tuple[str, set[float]]]:
    usual_top = median(max(tally) for tally in tallies.values()) if tallies else 1
    stated = {item for item in tallies if paper.stated_top(item, given[item])}
    codes = {item: set() if item in stated else _codes(tally, usual_top) for item, tally in tallies.items()}
    scales = {item: Tally({m: n for m, n in tallies[item].items() if m not in codes[item]}) for item in codes}
    has_partial_credit = any(map(_is_graded, scales.values())) or any(max(tallies[i]) > 1 for i in stated)
    whole_paper = sum(tallies.values(), Tally())
    standing = cache(lambda: _standing(given, marks, scales, paper))
    for item, scale in scales.items():
        odd = codes[item]
        if item not in stated:
            odd |= _slips(scale, has_partial_credit, _lead(item, standing, given[item], marks[item]))
        if paper.settings.min_score is None:
            odd |= _negative_codes(scale, whole_paper)
        yield item, odd


def _positive(tally: Tally) -> list[float]:
    return sorted(mark for mark in tally if mark > 0)


def _is_graded(tally: Tally) -> bool:
    """Whether several students have each of two marks above zero, or some have each of four."""
    counts = sorted((tally[mark] for mark in _positive(tally)), reverse=True)
    return len(counts) > 3 or (len(counts) > 1 and counts[1] >= max(3, RARE_IF_ALONE * counts[0]))


def _codes(tally: Tally, usual_top: float) -> set[float]:
    """The values beyond a gap in the scale, if they are shaped like codes or few students have them."""
    marks = _positive(tally)
    for place, mark in enumerate(marks):
        below, beyond = marks[place - 1] if place else 0, marks[place:]
        are_codes = all(CODE.fullmatch(f"{each:g}") for each in beyond)
        if not place:
            is_apart = are_codes and mark > 5 * max(usual_top, 1)
        else:
            gap, step = mark - below, median(np.diff([0, *marks[:place]][-20:]))
            is_wide = gap > 3 * step or (mark == 9 and gap >= 2 * step)
            is_apart = is_wide and (mark > 2 * below or gap >= 20 or tally[below] + tally[mark] >= 20)
        if is_apart and (
            are_codes or (mark > 2 * below and 20 * sum(map(tally.__getitem__, beyond)) < tally.total())
        ):
            return set(beyond)
    return set()


def _slips(tally: Tally, has_partial_credit: bool, lead: Lead) -> set[float]:
    """Top marks that are rare and did not go to strong students, or that went to weak ones."""
    marks = _positive(tally)
    for place, (below, mark) in enumerate(pairwise(marks)):
        students = sum(tally[each] for each in marks[place + 1 :])
        rare = RARE_LATER if place else RARE_SECOND if has_partial_credit else RARE_IF_ALONE
        is_lone = not has_partial_credit and students < 3 <= tally[below]
        if is_lone or (students < rare * tally[below] and lead(mark, below) < EARNED):
            return set(marks[place + 1 :])
    if len(marks) == 2 and not has_partial_credit and tally[marks[0]] < 3 <= tally[marks[1]]:
        return {marks[0]} - {marks[1] / 2}
    return {marks[-1]} if len(marks) > 1 and 0 in tally and lead(marks[-1], marks[-2]) < UNEARNED else set()


def _negative_codes(tally: Tally, whole_paper: Tally) -> set[float]:
    """A penalty is no larger than the reward, and the larger it is, the less it may be mistaken for rare."""
    top = max(_positive(tally), default=max(1, *whole_paper))
    return {
        mark
        for mark in tally
        if mark < -top or (mark <= -1 and whole_paper[mark] < whole_paper[0] * -mark / top)
    }


def _standing(
    given: Mapping[str, ItemAnswers],
    marks: Mapping[str, NDArray[np.float64]],
    scales: Mapping[str, Tally],
    paper: Paper,
) -> Callable[[str], NDArray[np.float32]]:
    """By item: each student's mean share of the marks on the other items; NaN for one who has none."""

    def shares(item: str) -> NDArray[np.float32]:
        by_code = marks[item] / max([*scales.get(item, ()), 1e-9])
        if item not in scales:
            by_code = np.array([paper.by_code(item, given[item])], float)[0, :, 1] > 0
        return np.where(by_code <= 1, by_code, np.nan).astype(np.float32).take(given[item].codes)

    items = [item for item in given if item in scales or not paper.key.has_booklets]
    earned, marked = np.zeros((2, len(given[items[0]].codes)), np.float32)
    for own in map(shares, items):
        earned += np.nan_to_num(own)
        marked += np.isfinite(own)
    return lambda item: (earned - shares(item)) / np.where(marked > 1, marked - 1, np.nan)


def _lead(
    item: str,
    standing: Callable[[], Callable[[str], NDArray[np.float32]]],
    given: ItemAnswers,
    marks: NDArray[np.float64],
) -> Lead:
    def lead(mark: float, other: float) -> float:
        rest = standing()(item)
        first, second = (
            rest[(marks == each).take(given.codes) & np.isfinite(rest)] for each in (mark, other)
        )
        if not (len(first) and len(second) and (spread := np.nanstd(rest))):
            return 0.0
        return float((first.mean() - second.mean()) / spread / np.sqrt(1 / len(first) + 1 / len(second)))

    return lead


def _stray_letters(
    given: Mapping[str, ItemAnswers], tallies: Mapping[str, Tally], paper: Paper
) -> dict[str, set[str]]:
    """Letters are the wrong options if they stand in place of every 0, or if `options` names them."""
    marker = paper.marker
    letters = {
        item: found
        for item, each in given.items()
        if item not in marker.keyed and not paper.settings.options
        if (
            found := {
                t
                for t in each.given()
                if file_mark(t)[0] is None and marker.meaning("", item, t).kind == Kind.MARKED
            }
        )
    }
    marks = [tallies.get(item, Tally()) for item in letters]
    are_options = len(set().union(*letters.values())) > 1 and 2 * sum(map(bool, marks)) > len(marks)
    is_one_script = all(0 not in each and each.total() < 5 for each in tallies.values())
    are_options |= bool(tallies) and is_one_script
    return {item: found for item, found in letters.items() if not are_options or 0 in tallies.get(item, ())}


def _fractions(item: str, given: ItemAnswers, paper: Paper) -> set[str]:
    """`1 / 2` is a mark only where every such cell is out of the same number."""
    tops = {text: top for text in given.given() if (top := file_mark(text)[1])}
    return set(tops) if len(set(tops.values())) > 1 and item not in paper.marker.keyed else set()
