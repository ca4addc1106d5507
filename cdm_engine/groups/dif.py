"""Differential item functioning (DIF) between the groups of one cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample, Sampled
from cdm_engine.groups.mantel import DELTA, EtsClass, Matching, ets_class
from cdm_engine.inference.invariance import Gap, InvarianceTest, ItemMoves, ScreenedItem
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.tilts import Tilt, affordable
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit

DIF_SIZE = 0.05  # the standardised difference that ETS inspects (Dorans and Holland, 1993)


@dataclass(frozen=True)
class Dif:
    item: str
    has_dif: bool
    dif: float  # the mean gap in success, over the group's students; positive favours them
    dif_size: float  # the gap for a student whose chance is 0.8
    p_value: float
    mh_delta: float  # Mantel-Haenszel's, on the ETS scale
    ets_class: EtsClass
    step: int | None  # of an item with marks, if the size and the test are that step's alone


def item_dif(
    patterns: Patterns,
    groups: Sequence[Sample],
    ability: Fit2PL,
    skills: Fit | Posterior | None = None,
    least_size: float = DIF_SIZE,
) -> Iterator[list[Dif]]:
    """Sets each group after the first against the first, on the items that both answered.

    Equal totals can hide unequal skills, so where the answers show `skills`, those decide what has DIF.
    All the comparisons share one significance level, so more groups bring no more false flags.
    """
    matching, sides = Matching(patterns), (group.pooled(patterns) for group in groups)
    reference, comparisons = next(sides), len(groups) - 1
    posterior = skills and Posterior.of(skills)
    first = posterior and _moves(reference, posterior)
    for side in sides:
        items = np.flatnonzero(reference.patterns.answered * side.patterns.answered)
        with single_threaded_blas():
            by_total = matching.gaps(reference, side, items)
            is_material = partial(_is_material, least_size=least_size, tests=len(items) * comparisons)
            found = [ScreenedItem.of(gaps, is_material) for gaps in by_total]
            if posterior and first and len(items):
                discrimination = np.array([ability.parameters(item)[0] for item in patterns.items])
                required = posterior.fit.qmatrix.working.select(patterns.items).entries
                screening = InvarianceTest(first, _moves(side, posterior), discrimination, required)
                found = screening.screen(items, least_size, comparisons)
        yield [
            Dif(
                patterns.items[j],
                flag,
                gap.mean,
                gap.size,
                gap.p_value,
                DELTA * own.logits,
                ets_class(own),
                gap.step,
            )
            for j, (flag, gap), (own, *_) in zip(items, found, by_total, strict=True)
        ]


def _is_material(gap: Gap, least_size: float, tests: int) -> bool:
    return gap.is_material(least_size, tests) and ets_class(gap) != "A"


def _moves(side: Sampled, posterior: Posterior) -> ItemMoves:
    """One group's item moves. Graded skills' correlations are held, as they would only fit the nodes."""
    students = affordable(side, posterior.space).on(posterior.fit.categories_of(side.patterns.items))
    model = posterior.on(students.patterns)
    space = model.space.marginal if posterior.mastery_model == "graded" else model.space
    return ItemMoves(Tilt(model._replace(space=space), students))
