"""Links two cohorts through the items that are declared to be the same."""

from collections.abc import Mapping, Sequence

import numpy as np

from cdm_engine.findings import Finding, reason
from cdm_engine.inference.invariance import Gap
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.linking.changes import Changes
from cdm_engine.linking.joint import Calibration, Pair
from cdm_engine.linking.marks import common_steps, recoded
from cdm_engine.linking.results import Anchor, AttributeChange, Link, LinkKind
from cdm_engine.linking.scales import FEWEST_ANCHORS, link_scale

DRIFT = 0.05
ROUNDS = 4

ALL_RECODED = reason("linking.all_recoded")
MOSTLY_DRIFTED = reason("linking.mostly_drifted")
PARTIAL = reason("linking.partial")
NOT_CONVERGED = reason("linking.not_converged")
NO_SCALE = reason("linking.no_scale", least=FEWEST_ANCHORS)


def link_cohorts(
    before: Calibration, after: Calibration, anchors: Mapping[str, str], drift: float = DRIFT
) -> Link:
    """`anchors` gives each one's earlier name by its later. One whose success moved by `drift` is freed."""
    shared = [name for name in after.fit.qmatrix.attributes if name in before.fit.qmatrix.attributes]
    pair, screened = _matched(before, after, anchors)
    if not (usable := pair.anchors):
        return unlinked(shared, ALL_RECODED, screened)
    with single_threaded_blas():
        changes, gaps = _purified(pair, drift)
        is_tied = changes.is_tied
        screened += [
            Anchor(*names, not tied, gap.mean, gap.size, gap.p_value)
            for names, tied, gap in zip(usable.items(), is_tied.tolist(), gaps, strict=True)
        ]
        if 2 * is_tied.sum() < len(is_tied) or not changes.fit.converged:
            return unlinked(shared, MOSTLY_DRIFTED if changes.fit.converged else NOT_CONVERGED, screened)
        scale = link_scale(changes.pair, is_tied)
        is_same_form = len(anchors) == len(before.patterns.items) == len(after.patterns.items)
        attributes = changes.attributes(shared)
        why = NO_SCALE if not scale else None if all(each.anchors for each in attributes) else PARTIAL
        kind: LinkKind = "same_form" if is_same_form else "anchored"
        return Link(kind, attributes, screened, changes.states(shared), scale, why)


def unlinked(attributes: Sequence[str], why: Finding, anchors: Sequence[Anchor] = ()) -> Link:
    changes = [AttributeChange(name, 0, None, why) for name in attributes]
    return Link("unlinked", changes, list(anchors), reason=why)


def _matched(
    before: Calibration, after: Calibration, anchors: Mapping[str, str]
) -> tuple[Pair, list[Anchor]]:
    """The cohorts on their anchors' common steps, and the anchors that can link nothing."""
    steps = {b: common_steps(before.fit.categories[a], after.fit.categories[b]) for b, a in anchors.items()}
    before = recoded(before, {anchors[b]: each[0] for b, each in steps.items() if each})
    after = recoded(after, {b: each[1] for b, each in steps.items() if each})
    usable = {b: a for b, a in anchors.items() if steps[b] and before.required(a) == after.required(b)}
    return Pair(before, after, usable), [
        Anchor(
            b, a, reason=reason("linking.recoded", item=b) if steps[b] else reason("linking.remarked", item=b)
        )
        for b, a in anchors.items()
        if b not in usable
    ]


def _purified(pair: Pair, drift: float) -> tuple[Changes, list[Gap]]:
    """Fits, screens every anchor afresh, and refits, until the screening frees those that the fit did."""
    is_tied = np.ones(len(pair.anchors), dtype=bool)
    for _ in range(ROUNDS):
        changes = Changes(pair, *pair.fit(is_tied), is_tied)
        is_tied = ~changes.invariance.screen(drift)[0]
        if np.array_equal(is_tied, changes.is_tied):
            break
    return changes, changes.invariance.gaps(changes.is_tied)
