"""Differential item functioning (DIF) between the groups of one cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample, Sampled
from cdm_engine.groups.mantel import DELTA, EtsClass, Matching, ets_class
from cdm_engine.inference.invariance import Shifts, item_loadings, screen
from cdm_engine.inference.tilts import Tilt, skill_features
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit

DIF_SIZE = 0.05


@dataclass(frozen=True)
class Dif:
    item: str
    has_dif: bool
    dif: float  # the mean gap in success, over the group's students; positive favours them
    dif_size: float  # the gap for a student whose chance is 0.8
    p_value: float
    mh_delta: float  # Mantel-Haenszel's, on the ETS scale
    ets_class: EtsClass


def item_dif(
    patterns: Patterns,
    groups: Sequence[Sample],
    ability: Fit2PL,
    skills: Fit | None = None,
    least_size: float = DIF_SIZE,
) -> Iterator[list[Dif]]:
    """For each group after the first, which is the reference, on the items that both answered.

    Equal totals can hide unequal skills, so where the answers show `skills`, those decide what has DIF.
    """
    matching, sides = Matching(patterns), (group.pooled(patterns) for group in groups)
    reference = next(sides)
    known = skills and _shifts(reference, skills)
    for side in sides:
        items = np.flatnonzero(reference.patterns.answered * side.patterns.answered)
        with single_threaded_blas():
            gaps = by_total = matching.gaps(reference, side, items)
            flags = [gap.counts(least_size, len(items)) and ets_class(gap) != "A" for gap in gaps]
            if skills and known and len(items):
                discrimination = np.array([ability.parameters(item)[0] for item in patterns.items])
                loadings = item_loadings(discrimination, skills.qmatrix.select(patterns.items).entries)
                is_free, gaps = screen(known.estimates, _shifts(side, skills), items, loadings, least_size)
                flags = is_free.tolist()
        yield [
            Dif(patterns.items[j], flag, gap.mean, gap.size, gap.p_value, DELTA * own.logits, ets_class(own))
            for j, flag, gap, own in zip(items, flags, gaps, by_total, strict=True)
        ]


def _shifts(side: Sampled, fit: Fit) -> Shifts:
    patterns = side.on(fit.categories_of(side.patterns.items))
    tilt = Tilt(
        patterns, fit.success_for(patterns), fit.shares, skill_features(fit.states), shifts_items=True
    )
    return Shifts(tilt, side)
