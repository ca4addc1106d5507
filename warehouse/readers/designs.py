"""Telling a booklet design from a single form, by who left what empty."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

FEWEST_STUDENTS = 5  # for a pattern to be more than chance
BOOKLET_SHARE = 0.25
COMMON_BLANKS = 0.4  # an item with fewer was given to all, unless it has a rival

Choice = tuple[list[list[int]], int]  # the items of each question, by place, and how many were chosen


@dataclass(frozen=True)
class Design:
    has_booklets: bool
    block_share: float  # of students whose empty cells are a whole block that many others share
    electives: tuple[Choice, ...] = ()  # that the empty cells suggest
    common_skips: float = 0.0  # the share of empty cells among items that all were given, if most items are

    @property
    def name(self) -> str:
        return "booklets" if self.has_booklets else "single_form"


def find_design(is_empty: NDArray[np.bool_], booklets: NDArray[np.int64]) -> Design:
    """From a (students, items) sample with no absentee and no untaken item, and each student's booklet."""
    share, answered = _block_share(is_empty), (~is_empty).astype(np.float32)
    is_common = np.bincount(booklets) >= FEWEST_STUDENTS
    holders = (booklets[:, None] == np.flatnonzero(is_common)).astype(np.float32)
    has_booklets = share >= BOOKLET_SHARE or _exclude(answered, answered) or _exclude(holders, answered)
    rivals = _rivals(is_empty)
    is_shared = (is_empty.mean(axis=0) < COMMON_BLANKS) & ~rivals.any(axis=0)
    is_shared &= (holders.T @ answered > 0).all(axis=0)
    if 2 * answered[:, is_shared].sum() < answered.sum() and has_booklets:
        return Design(has_booklets, share)
    skips = _skips(is_empty[:, is_shared])
    return Design(has_booklets, share, tuple(_choices(rivals, ~is_empty)), skips)


def _skips(is_empty: NDArray[np.bool_]) -> float:
    """Apart from the block that a short form leaves empty."""
    is_in_block = np.zeros(is_empty.shape[1], bool)
    for row, count in Counter(map(bytes, is_empty)).items():
        if count >= len(is_empty) / 10 and sum(row) > 1:
            is_in_block |= np.frombuffer(row, bool)
    return float(is_empty[:, ~is_in_block].sum() / max(1, is_empty.size))


def _rivals(is_empty: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """(items, items): whether those who answer one leave the other. Bonferroni's bound, at 0.2% in all."""
    shares, rivals = is_empty.mean(axis=0), np.zeros((is_empty.shape[1],) * 2, bool)
    places = np.flatnonzero((shares >= 0.05) & (shares <= 0.95))
    if len(places) > 1:
        z = NormalDist().inv_cdf(0.004 / (len(places) * (len(places) - 1)))
        phi = np.corrcoef(is_empty[:, places], rowvar=False, dtype=np.float32)
        rivals[np.ix_(places, places)] = phi < min(-0.1, z / np.sqrt(len(is_empty)))
    return rivals


def _choices(rivals: NDArray[np.bool_], is_answered: NDArray[np.bool_]) -> Iterator[Choice]:
    """Items with the same rivals are the parts of one question."""
    left = set(np.flatnonzero(rivals.any(axis=0)).tolist())
    while left:
        linked = np.arange(len(rivals)) == min(left)
        while (rivals[linked].any(axis=0) & ~linked).any():
            linked |= rivals[linked].any(axis=0)
        questions = defaultdict(list)
        for place in np.flatnonzero(linked).tolist():
            questions[rivals[place].tobytes()].append(place)
            left.remove(place)
        attempts = sum(is_answered[:, parts].any(axis=1) for parts in questions.values())
        if 0 < (chosen := int(np.bincount(attempts).argmax())) < len(questions):
            yield list(questions.values()), chosen


def _exclude(had: NDArray[np.float32], answered: NDArray[np.float32]) -> bool:
    """Whether some item or booklet almost never comes with some item. Omissions, by contrast, go together."""
    both = had.T @ answered
    by_chance = np.outer(had.sum(axis=0), answered.sum(axis=0)) / len(answered)
    return bool(((by_chance >= FEWEST_STUDENTS) & (both <= 0.05 * by_chance)).any())


def _block_share(is_empty: NDArray[np.bool_]) -> float:
    """A short form leaves the same block empty every time. Students who run out of time stop anywhere."""
    counts = Counter(row.tobytes() for row in is_empty)
    in_blocks = 0
    for mask, count in counts.most_common(200):
        one_more_answered = (mask[:at] + b"\0" + mask[at + 1 :] for at, empty in enumerate(mask) if empty)
        stands_alone = count >= 5 * sum(counts[each] for each in one_more_answered)
        if stands_alone and count >= FEWEST_STUDENTS and sum(mask) > 1:
            in_blocks += count
    return in_blocks / len(is_empty)
