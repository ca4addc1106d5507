"""What is said of each student's growth in the skills. It never goes against their reports."""

import numpy as np
import polars as pl

from cdm_engine.arrays import FloatArray, IntArray
from tasks.products.growth.measuring import Measured
from warehouse.schema.growth import SIDES, VERDICTS

# The probability that a verdict needs; by judgement, so that at most one in five is expected to be wrong.
CLEAR = 0.8
HELD, LACKING, UNCLEAR, UNDETERMINED, NOT_TESTED = map(
    VERDICTS.index, ("held", "lacking", "unclear", "undetermined", "not_tested")
)


def verdicts_of(chances: FloatArray, before: IntArray, after: IntArray) -> IntArray:
    """Positions in VERDICTS, from the chances of `gained`, `lost` and `held`, and the two sittings' reports.

    A report says 1 for mastered, -1 for not yet, or else 0. A skill is now held or lacking if the later
    report and the chance agree on it, or if the report is open and the chance is clear.
    """
    gained, lost, held = chances
    outcomes = np.array([gained, held - gained, lost, 1 - held - lost])  # in the order of VERDICTS
    likeliest, side = outcomes.argmax(axis=0), np.where(held > 0.5, 1, -1)
    is_known = (after == side) | ((after == 0) & (np.maximum(held, 1 - held) >= CLEAR))
    formerly = np.array([SIDES[name][0] for name in VERDICTS[: len(outcomes)]])[likeliest]
    is_change_known = (outcomes.max(axis=0) >= CLEAR) & (before != -formerly)
    return np.select([~is_known, is_change_known, side > 0], [UNCLEAR, likeliest, HELD], LACKING)


def student_rows(measured: Measured, t: int) -> pl.DataFrame:
    """Each student's probability of gaining and losing each attribute between sitting `t` and the next."""
    roster = measured.roster
    own, k = np.flatnonzero(roster.spans[t]), len(roster.attributes)
    chances, verdicts = np.full((3, len(own), k), np.nan), np.full((len(own), k), UNDETERMINED)
    sittings = list(zip(roster.runs[t : t + 2], roster.patterns[t : t + 2, own], strict=True))
    for j in np.flatnonzero(measured.is_measured[t]):
        found = measured.growth.students
        chances[..., j] = found.gained[t, own, j], found.lost[t, own, j], found.mastery[t + 1, own, j]
        before, after = (run.told(roster.attributes[j])[patterns] for run, patterns in sittings)
        verdicts[:, j] = verdicts_of(chances[..., j], before, after)
        for run, patterns in sittings:
            verdicts[run.is_misfit[patterns], j] = UNDETERMINED
        verdicts[~measured.panel.is_tested[t : t + 2, own, j].all(axis=0), j] = NOT_TESTED
    names = ("probability_gained", "probability_lost", "probability_held")
    columns = {
        "student_id": roster.ids.gather(np.repeat(own, k)),
        "attribute": pl.Series(roster.attributes, dtype=pl.String).gather(np.tile(np.arange(k), len(own))),
        "verdict": pl.Series(VERDICTS).gather(verdicts.ravel()),
    } | {name: pl.Series(each.ravel(), nan_to_null=True) for name, each in zip(names, chances, strict=True)}
    between = (pl.lit(value).alias(name) for name, value in roster.between(t, t + 1).items())
    return pl.DataFrame(columns).with_columns(between)
