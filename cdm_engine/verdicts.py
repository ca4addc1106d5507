"""What may be said to each student, so that no part of it contradicts another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.classification import BANDS, bands

VERDICTS = (*BANDS, "undetermined", "not_tested")
NON_MASTERY, UNCLEAR, MASTERY, UNDETERMINED, NOT_TESTED = range(len(VERDICTS))
NO_ATTRIBUTE = -1


@dataclass(frozen=True, eq=False)
class Verdicts:
    band: NDArray[np.int8]  # (students, attributes) positions in VERDICTS
    is_advised: BoolArray  # (students, attributes) what to learn next
    is_splinter: BoolArray  # (students, attributes)

    @property
    def next_attribute(self) -> IntArray:
        """(students,): the one attribute that is advised, or NO_ATTRIBUTE if none or several are."""
        return np.where(self.is_advised.sum(axis=1) == 1, self.is_advised.argmax(axis=1), NO_ATTRIBUTE)


def judge(
    mastery: FloatArray, is_tested: BoolArray, is_misfit: BoolArray, order: IntArray, is_clear: bool
) -> Verdicts:
    """Gives each student their verdicts, and advice on what to learn next.

    `order` has the determined attributes, as they are learnt. No verdict or advice rests on any other.
    If that order `is_clear`, the advice is its first attribute that is more likely lacking than held; failing
    that, the first that is not clearly mastered. Otherwise nothing rests on the order: the advice is every
    attribute that is not mastered, or failing that every unclear one, and there are no splinter skills.
    """
    band = np.full(mastery.shape, UNDETERMINED, np.int8)
    band[:, order] = bands(mastery[:, order])
    band[is_misfit] = UNDETERMINED
    band[~is_tested] = NOT_TESTED
    is_lacking = band == NON_MASTERY
    if not is_clear:
        is_advised = np.where(is_lacking.any(axis=1, keepdims=True), is_lacking, band == UNCLEAR)
        return Verdicts(band, is_advised, np.zeros_like(is_lacking))
    is_open = band[:, order] < MASTERY
    is_gap = is_open & (mastery[:, order] <= 0.5)
    candidates = np.hstack([is_gap, is_open, np.ones((len(band), 1), bool)])
    first = np.r_[order, order, NO_ATTRIBUTE][candidates.argmax(axis=1)]
    is_advised = first[:, None] == np.arange(mastery.shape[1])
    return Verdicts(band, is_advised, splinters(band == MASTERY, is_lacking, order))


def splinters(is_held: BoolArray, is_lacking: BoolArray, order: IntArray) -> BoolArray:
    """Marks each attribute that is held without most, and two or more, of those usually learnt earlier."""
    lacking = np.cumsum(is_lacking[:, order], axis=1, dtype=np.int16)
    is_splinter = np.zeros_like(is_held)
    is_splinter[:, order] = is_held[:, order] & (lacking >= 2) & (2 * lacking > np.arange(len(order)))
    return is_splinter
