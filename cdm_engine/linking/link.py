"""Links two cohorts through the items that are declared to be the same."""

from collections.abc import Mapping, Sequence

import numpy as np

from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.linking.changes import Changes
from cdm_engine.linking.joint import Calibration, Pair
from cdm_engine.linking.results import Anchor, AttributeChange, Link, LinkKind
from cdm_engine.linking.scales import FEWEST_ANCHORS, link_scale
from cdm_engine.linking.ties import Gap

DRIFT = 0.05
ROUNDS = 4

RECODED = "{} requires different attributes in the two Q-matrices, so it links nothing."
ALL_RECODED = "No anchor requires the same attributes in both Q-matrices. Give them the same rows and names."
MOSTLY_DRIFTED = (
    "More than half of the anchors drifted, so nothing says which of them still mean the same. "
    "Check that they are the same questions, scored with the same key."
)
PARTIAL = "The anchors miss some attributes, so changes in ability and levels reflect only the others."
NOT_CONVERGED = "The model for both cohorts did not converge."
NO_SCALE = (
    f"Abilities and levels are not linked: that takes {FEWEST_ANCHORS} stable anchors, "
    "and a 2PL for both cohorts that converges."
)


def link_cohorts(
    before: Calibration, after: Calibration, anchors: Mapping[str, str], drift: float = DRIFT
) -> Link:
    """`anchors` gives each one's earlier name by its later. One whose success moved by `drift` is freed."""
    shared = [name for name in after.fit.qmatrix.attributes if name in before.fit.qmatrix.attributes]
    usable = {b: a for b, a in anchors.items() if before.required(a) == after.required(b)}
    screened = [Anchor(b, a, reason=RECODED.format(b)) for b, a in anchors.items() if b not in usable]
    if not usable:
        return unlinked(shared, ALL_RECODED, screened)
    with single_threaded_blas():
        changes, gaps = _purified(Pair(before, after, usable), drift)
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
        reason = NO_SCALE if not scale else None if all(each.anchors for each in attributes) else PARTIAL
        kind: LinkKind = "same_form" if is_same_form else "anchored"
        return Link(kind, attributes, screened, changes.states(shared), scale, reason)


def unlinked(attributes: Sequence[str], reason: str, anchors: Sequence[Anchor] = ()) -> Link:
    changes = [AttributeChange(name, 0, None, reason) for name in attributes]
    return Link("unlinked", changes, list(anchors), reason=reason)


def _purified(pair: Pair, drift: float) -> tuple[Changes, list[Gap]]:
    """Fits, screens every anchor afresh, and refits, until the screening frees those that the fit did."""
    is_tied = np.ones(len(pair.anchors), dtype=bool)
    for _ in range(ROUNDS):
        changes = Changes(pair, *pair.fit(is_tied), is_tied)
        is_tied = ~changes.ties.screen(drift)[0]
        if np.array_equal(is_tied, changes.is_tied):
            break
    return changes, changes.ties.gaps(changes.is_tied)
