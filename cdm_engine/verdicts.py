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
    next_attribute: IntArray  # (students,) or NO_ATTRIBUTE
    is_splinter: BoolArray  # (students, attributes)


def judge(mastery: FloatArray, is_tested: BoolArray, is_misfit: BoolArray, order: IntArray) -> Verdicts:
    """`order` has the determined attributes, as they are learnt. No verdict or advice rests on any other.

    The next attribute is the first in that order that is more likely lacking than held; failing that, the
    first that is not clearly mastered.
    """
    band = np.full(mastery.shape, UNDETERMINED, np.int8)
    band[:, order] = bands(mastery[:, order])
    band[is_misfit] = UNDETERMINED
    band[~is_tested] = NOT_TESTED
    is_open = band[:, order] < MASTERY
    is_gap = is_open & (mastery[:, order] <= 0.5)
    candidates = np.hstack([is_gap, is_open, np.ones((len(band), 1), bool)])
    next_attribute = np.r_[order, order, NO_ATTRIBUTE][candidates.argmax(axis=1)]
    return Verdicts(band, next_attribute, splinters(band == MASTERY, band == NON_MASTERY, order))


def splinters(is_held: BoolArray, is_lacking: BoolArray, order: IntArray) -> BoolArray:
    """Held without most, and two or more, of the attributes that are usually learnt earlier."""
    lacking = np.cumsum(is_lacking[:, order], axis=1, dtype=np.int16)
    is_splinter = np.zeros_like(is_held)
    is_splinter[:, order] = is_held[:, order] & (lacking >= 2) & (2 * lacking > np.arange(len(order)))
    return is_splinter
