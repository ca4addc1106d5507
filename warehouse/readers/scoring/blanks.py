"""What blanks mean: booklets, electives, lost pages, and zeros that were not written.

A file has a booklet design if two items, or a booklet and an item, have almost no students in common where
chance gives five or more; or if a quarter of the students leave whole blocks empty, and hardly anyone answers
part of those blocks.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.scoring.answers import FIRST_ANSWER, Codebook, ItemAnswers, Kind, file_mark, narrow
from warehouse.readers.scoring.outcomes import MarkedItem
from warehouse.readers.scoring.paper import Paper, known_items
from warehouse.readers.settings import Elective

# Set by judgement, as are the thresholds below.
FEWEST_STUDENTS = 5  # for a pattern of blanks to be more than chance
BOOKLET_SHARE = 0.25  # of students who leave whole blocks empty, in a booklet design
COMMON_BLANKS = 0.4  # an item with a smaller share of blanks was given to all, unless it is an elective
FEWEST_BLANKS = 0.05  # of the cells, for blanks to be taken for zeros

Choice = tuple[list[list[int]], int]  # the items of each question, by place, and how many were chosen
Mask = NDArray[np.bool_]  # (students,)


@dataclass(frozen=True)
class BlankDesign:
    """What the pattern of empty cells shows about who was given which items."""

    has_booklets: bool
    block_share: float  # of students whose empty cells are a whole block that many others share
    electives: tuple[Choice, ...] = ()  # that the empty cells suggest
    common_skips: float = 0.0  # the share of empty cells among items that all were given, if most items are

    @property
    def name(self) -> str:
        return "booklets" if self.has_booklets else "single_form"


def find_design(is_empty: NDArray[np.bool_], booklets: NDArray[np.int64]) -> BlankDesign:
    """Takes a (students, items) sample with no absentee and no untaken item, and each student's booklet."""
    share, answered = _block_share(is_empty), (~is_empty).astype(np.float32)
    is_common = np.bincount(booklets) >= FEWEST_STUDENTS
    holders = (booklets[:, None] == np.flatnonzero(is_common)).astype(np.float32)
    has_booklets = share >= BOOKLET_SHARE or _exclude(answered, answered) or _exclude(holders, answered)
    alternatives = _alternatives(is_empty)
    is_shared = (is_empty.mean(axis=0) < COMMON_BLANKS) & ~alternatives.any(axis=0)
    is_shared &= (holders.T @ answered > 0).all(axis=0)
    if 2 * answered[:, is_shared].sum() < answered.sum() and has_booklets:
        return BlankDesign(has_booklets, share)
    skips = _skips(is_empty[:, is_shared])
    return BlankDesign(has_booklets, share, tuple(_choices(alternatives, ~is_empty)), skips)


def _skips(is_empty: NDArray[np.bool_]) -> float:
    """Gives the share of empty cells, apart from any block that a short form leaves empty."""
    is_in_block = np.zeros(is_empty.shape[1], bool)
    for row, count in Counter(map(bytes, is_empty)).items():
        if count >= len(is_empty) / 10 and sum(row) > 1:
            is_in_block |= np.frombuffer(row, bool)
    return float(is_empty[:, ~is_in_block].sum() / max(1, is_empty.size))


def _alternatives(is_empty: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Marks the pairs of items of which students answer one or the other, at 0.2% by Bonferroni's bound."""
    shares, alternatives = is_empty.mean(axis=0), np.zeros((is_empty.shape[1],) * 2, bool)
    places = np.flatnonzero((shares >= 0.05) & (shares <= 0.95))
    if len(places) > 1:
        z = NormalDist().inv_cdf(0.004 / (len(places) * (len(places) - 1)))
        phi = np.corrcoef(is_empty[:, places], rowvar=False, dtype=np.float32)
        alternatives[np.ix_(places, places)] = phi < min(-0.1, z / np.sqrt(len(is_empty)))
    return alternatives


def _choices(alternatives: NDArray[np.bool_], is_answered: NDArray[np.bool_]) -> Iterator[Choice]:
    """Groups alternatives into electives. Items with the same alternatives are parts of one question."""
    left = set(np.flatnonzero(alternatives.any(axis=0)).tolist())
    while left:
        linked = np.arange(len(alternatives)) == min(left)
        while (alternatives[linked].any(axis=0) & ~linked).any():
            linked |= alternatives[linked].any(axis=0)
        questions = defaultdict(list)
        for place in np.flatnonzero(linked).tolist():
            questions[alternatives[place].tobytes()].append(place)
            left.remove(place)
        attempts = sum(is_answered[:, parts].any(axis=1) for parts in questions.values())
        if 0 < (chosen := int(np.bincount(attempts).argmax())) < len(questions):
            yield list(questions.values()), chosen


def _exclude(had: NDArray[np.float32], answered: NDArray[np.float32]) -> bool:
    """Says whether some item or booklet almost never comes with some item, as skipping would not cause."""
    both = had.T @ answered
    by_chance = np.outer(had.sum(axis=0), answered.sum(axis=0)) / len(answered)
    return bool(((by_chance >= FEWEST_STUDENTS) & (both <= 0.05 * by_chance)).any())


def _block_share(is_empty: NDArray[np.bool_]) -> float:
    """Gives the share of students who leave just the same block empty, as running out of time does not."""
    counts = Counter(row.tobytes() for row in is_empty)
    in_blocks = 0
    for mask, count in counts.most_common(200):
        one_more_answered = (mask[:at] + b"\0" + mask[at + 1 :] for at, empty in enumerate(mask) if empty)
        stands_alone = count >= 5 * sum(counts[each] for each in one_more_answered)
        if stands_alone and count >= FEWEST_STUDENTS and sum(mask) > 1:
            in_blocks += count
    return in_blocks / len(is_empty)


def lacks_zeros(items: Mapping[str, ItemAnswers], paper: Paper) -> bool:
    """Says whether those who answered have many blanks, and nobody has a mark of 0 or less."""
    counted = [items[item] for item in paper.counted if item in items]
    if paper.keyed or any((file_mark(text)[0] or 0) <= 0 for each in counted for text in each.given()):
        return False
    answered = sum((each.codes >= FIRST_ANSWER for each in counted), np.zeros(1, np.uint16))
    blank = sum((each.codes == Kind.BLANK for each in counted), np.zeros(1, np.uint16))
    return bool(np.sum(blank, where=answered > 0) > FEWEST_BLANKS * int(np.sum(answered)))


def with_zeros_restored(
    items: dict[str, ItemAnswers], rows: pl.DataFrame, paper: Paper
) -> dict[str, ItemAnswers]:
    """Turns blanks into zeros, if blanks are wrong and no zero is written. Otherwise it gives nothing."""
    if paper.settings.blank != "wrong" or not lacks_zeros(items, paper):
        return {}
    places, restored = rows["place"].to_numpy(), dict(items)
    booklets = rows["booklet_sat"].rank("dense").fill_null(0).to_numpy()
    electives = {item for each in paper.settings.electives for own in options_of(each, paper) for item in own}
    for item in (each for each in paper.counted if each not in electives):
        book, own = Codebook(items[item].texts), items[item].codes[places]
        zero = narrow([book.code("0")])
        is_in_booklet = (np.bincount(booklets, own >= FIRST_ANSWER) > 0).take(booklets) | (not booklets.any())
        codes = items[item].codes.astype(zero.dtype)
        codes[places[is_in_booklet & (own == Kind.BLANK)]] = zero
        restored[item] = ItemAnswers(book.texts, codes)
    return restored


def not_given(marked: Mapping[str, MarkedItem], paper: Paper) -> dict[str, Mask]:
    """Marks, for each item, the students for whom `lost_pages` or `electives` says that it does not count."""
    outside: dict[str, Mask] = {}
    for page in paper.settings.lost_pages:
        items = [item for item in known_items("lost_pages", page, paper.items) if item in marked]
        is_lost = np.all([marked[item].outcomes == Kind.BLANK for item in items], axis=0)
        outside |= {item: outside.get(item, False) | is_lost for item in items}
    for elective in paper.settings.electives:
        outside |= {item: outside.get(item, False) | own for item, own in _unchosen(elective, marked, paper)}
    return outside


def options_of(elective: Elective, paper: Paper) -> list[list[str]]:
    """Lists the counted items of each question that could be chosen."""
    named = (
        known_items("electives", [each] if isinstance(each, str) else each, paper.items)
        for each in elective.items
    )
    return [own for items in named if (own := [item for item in items if item not in paper.annulled])]


def _unchosen(
    elective: Elective, marked: Mapping[str, MarkedItem], paper: Paper
) -> Iterator[tuple[str, Mask]]:
    """Marks the questions not chosen. The best attempts count, and then the first questions skipped."""
    options = options_of(elective, paper)
    merit = [
        np.where(
            np.any([marked[item].outcomes >= Kind.DOUBLE_MARKED for item in option], axis=0),
            np.nansum([marked[item].earned() for item in option], axis=0),
            -np.inf,
        )
        for option in options
    ]
    ranks = np.argsort(np.argsort(-np.array(merit), axis=0, kind="stable"), axis=0)
    for option, rank in zip(options, ranks, strict=True):
        yield from ((item, rank >= elective.choose) for item in option)
