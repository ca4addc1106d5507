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


def find_design(is_empty: NDArray[np.bool_]) -> Design:
    """From a (students, items) sample that has no absentee and no item that nobody took."""
    share = _block_share(is_empty)
    return Design(share >= BOOKLET_SHARE or _has_exclusive_items(~is_empty), share)


def _has_exclusive_items(is_answered: NDArray[np.bool_]) -> bool:
    """Two items that almost nobody has both of. Omissions do the opposite: they go together."""
    answered = is_answered.astype(np.float32)
    both = answered.T @ answered
    by_chance = np.outer(both.diagonal(), both.diagonal()) / len(answered)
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
