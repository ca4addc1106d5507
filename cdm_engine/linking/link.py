"""Links two cohorts through the items that are declared to be the same, and chains such links."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress

import numpy as np
from scipy.special import chdtri

from cdm_engine.arrays import BoolArray
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.invariance import LEVEL, Gap, InvarianceTest, ItemMoves
from cdm_engine.inference.tilts import Tilt
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.linking.anchors import Anchors, Calibration
from cdm_engine.linking.changes import SkillChanges, ability_scale
from cdm_engine.linking.results import Anchor, AttributeChange, Change, Link, LinkKind, Scale

DRIFT = 0.05  # in success, as for DIF
FEWEST_ANCHORS = 3  # for the ability scale: two fix its mean and deviation, and a third checks them

ALL_RECODED = reason("linking.all_recoded")
MOSTLY_DRIFTED = reason("linking.mostly_drifted")
NOT_CONVERGED = reason("linking.not_converged")
PARTIAL = reason("linking.partial")
BROKEN = reason("linking.broken_chain")
NO_SCALE = reason("linking.no_scale", least=FEWEST_ANCHORS)


def link_cohorts(
    before: Calibration, after: Calibration, anchors: Mapping[str, str], drift: float = DRIFT
) -> Link:
    """`anchors` gives each one's earlier name by its later. One that moved by `drift` is left out."""
    shared = [name for name in after.attributes if name in before.attributes and before.determined]
    declared = Anchors(before, after, anchors)
    usable = declared.only(item for item in declared.steps if not declared.is_recoded(item))
    screened = [
        Anchor(b, a, reason=_unusable(declared, b)) for b, a in anchors.items() if b not in usable.names
    ]
    if not usable.names:
        return unlinked(shared, ALL_RECODED, screened)
    with single_threaded_blas():
        has_drifted, gaps = _screen(usable.for_skills if shared else usable.on_shown_skills(), drift)
        screened += [
            Anchor(*names, drifted, gap.mean, gap.size, gap.p_value, gap.step)
            for names, drifted, gap in zip(usable.names.items(), has_drifted.tolist(), gaps, strict=True)
        ]
        if 2 * has_drifted.sum() > len(gaps):
            return unlinked(shared, MOSTLY_DRIFTED, screened)
        stable = usable.only(compress(usable.names, ~has_drifted))
        heterogeneity = _heterogeneity(list(compress(gaps, ~has_drifted)))
        scale = ability_scale(stable, heterogeneity) if len(stable.names) >= FEWEST_ANCHORS else None
        is_same_form = len(anchors) == len(before.abilities.items) == len(after.abilities.items)
        kind: LinkKind = "same_form" if is_same_form else "anchored"
        if not shared:
            return Link(kind, [], screened, scale=scale) if scale else unlinked([], NO_SCALE, screened)
        skills = SkillChanges(stable.for_skills, heterogeneity, shared)
        if not skills.movement.converged:
            return unlinked(shared, NOT_CONVERGED, screened)
        why = NO_SCALE if not scale else None if all(each.anchors for each in skills.attributes) else PARTIAL
        return Link(kind, skills.attributes, screened, skills.states, scale, why, skills.error_draws)


def unlinked(attributes: Sequence[str], why: Finding, anchors: Sequence[Anchor] = ()) -> Link:
    changes = [AttributeChange(name, 0, None, why) for name in attributes]
    return Link("unlinked", changes, list(anchors), reason=why)


def _unusable(anchors: Anchors, item: str) -> Finding:
    return (
        reason("linking.recoded", item=item)
        if item in anchors.steps
        else reason("linking.remarked", item=item)
    )


def _screen(anchors: Anchors, drift: float) -> tuple[BoolArray, list[Gap]]:
    """Which anchors have drifted, and their gaps."""
    before, size = anchors.before, len(anchors.names)
    model = anchors.skills_model() if before.fit else anchors.ability_model
    screening = InvarianceTest(
        anchors.earlier_moves(model),
        ItemMoves(Tilt(model, anchors.later_students)),
        np.array([before.abilities.parameters(item)[0] for item in anchors.names.values()]),
        anchors.required if before.fit else np.zeros((size, 0), bool),
    )
    has_drifted, gaps = zip(*screening.screen(np.arange(size), drift), strict=True)
    return np.array(has_drifted), list(gaps)


def _heterogeneity(gaps: Sequence[Gap]) -> float:
    """The variance of the anchors' true shifts (DerSimonian and Laird), if Cochran's Q shows any."""
    q, df = sum(gap.statistic for gap in gaps), len(gaps)
    return (q - df) / sum(gap.error**-2 for gap in gaps) if q > chdtri(df, LEVEL) else 0.0


def chained(links: Sequence[Link]) -> Link:
    """The change over links that each start where the last ended.

    A cohort between two links errs in them oppositely, so most of its error cancels.
    """
    return reduce(_joined, links)


def chained_changes(changes: Sequence[Change]) -> Change:
    return reduce(_change, changes)


def _change(first: Change, second: Change) -> Change:
    return Change(
        first.before,
        first.after + second.change,
        max(first.sampling + second.sampling - 2 * second.shared, second.sampling - second.shared),
        first.linking + second.linking,
        first.shared,
        first.offset + second.offset,
        first.is_counted,
    )


def _joined(first: Link, second: Link) -> Link:
    earlier = {each.attribute: each for each in first.attributes}
    attributes = [
        _attribute(earlier[each.attribute], each) for each in second.attributes if each.attribute in earlier
    ]
    scale = first.scale and second.scale and _scale(first.scale, second.scale)
    if not (scale or any(each.estimate for each in attributes)):
        return Link("unlinked", attributes, reason=BROKEN)
    return Link(second.kind if first.kind == second.kind else "anchored", attributes, scale=scale)


def _attribute(first: AttributeChange, second: AttributeChange) -> AttributeChange:
    if not (first.estimate and second.estimate):
        return second if first.estimate else first
    weaker = min(first, second, key=lambda each: (each.is_determined, each.anchors))
    return replace(weaker, estimate=_change(first.estimate, second.estimate))


def _scale(first: Scale, second: Scale) -> Scale:
    """The second link's errors are in the units of the cohort between the two."""
    units = np.outer([first.deviation, 1], [first.deviation, 1])
    sampling = first.sampling + units * (np.array(second.sampling) - 2 * np.array(second.shared))
    return Scale(
        first.mean + first.deviation * second.mean,
        first.deviation * second.deviation,
        sampling.tolist(),
        (first.linking + units * second.linking).tolist(),
        first.shared,
    )
