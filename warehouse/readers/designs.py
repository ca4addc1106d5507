"""Telling a booklet design from a single form, by who left what empty."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FEWEST_STUDENTS = 5  # for a pattern to be more than chance
BOOKLET_SHARE = 0.25


@dataclass(frozen=True)
class Design:
    has_booklets: bool
    block_share: float  # of students whose empty cells are a whole block that many others share

    @property
    def name(self) -> str:
        return "booklets" if self.has_booklets else "single_form"


def find_design(is_empty: NDArray[np.bool_], booklets: NDArray[np.int64]) -> Design:
    """From a (students, items) sample with no absentee and no untaken item, and each student's booklet."""
    share, answered = _block_share(is_empty), (~is_empty).astype(np.float32)
    is_common = np.bincount(booklets) >= FEWEST_STUDENTS
    holders = (booklets[:, None] == np.flatnonzero(is_common)).astype(np.float32)
    return Design(
        share >= BOOKLET_SHARE or _exclude(answered, answered) or _exclude(holders, answered), share
    )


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
