"""Links two cohorts through the items that are declared to be the same."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from scipy.special import chdtri

from cdm_engine.arrays import BoolArray
from cdm_engine.findings import Finding, reason
from cdm_engine.inference.invariance import LEVEL, Estimates, Gap, Shifts, item_loadings, screen
from cdm_engine.inference.tilts import ability_features, skill_features
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.linking.anchors import Anchors, Calibration
from cdm_engine.linking.changes import SkillChanges, ability_scale
from cdm_engine.linking.results import Anchor, AttributeChange, Link, LinkKind
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit

DRIFT = 0.05
FEWEST_ANCHORS = 3  # for the ability scale

ALL_RECODED = reason("linking.all_recoded")
MOSTLY_DRIFTED = reason("linking.mostly_drifted")
NOT_CONVERGED = reason("linking.not_converged")
PARTIAL = reason("linking.partial")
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
        has_drifted, gaps = _screen(usable, bool(shared), drift)
        screened += [
            Anchor(*names, drifted, gap.mean, gap.size, gap.p_value)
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
        skills = SkillChanges(stable, heterogeneity, shared)
        if not skills.movement.converged:
            return unlinked(shared, NOT_CONVERGED, screened)
        why = NO_SCALE if not scale else None if all(each.anchors for each in skills.attributes) else PARTIAL
        return Link(kind, skills.attributes, screened, skills.states, scale, why)


def unlinked(attributes: Sequence[str], why: Finding, anchors: Sequence[Anchor] = ()) -> Link:
    changes = [AttributeChange(name, 0, None, why) for name in attributes]
    return Link("unlinked", changes, list(anchors), reason=why)


def _unusable(anchors: Anchors, item: str) -> Finding:
    return (
        reason("linking.recoded", item=item)
        if item in anchors.steps
        else reason("linking.remarked", item=item)
    )


def _screen(anchors: Anchors, has_skills: bool, drift: float) -> tuple[BoolArray, list[Gap]]:
    before, items = anchors.before, list(anchors.names.values())
    model: Fit | Fit2PL = before.abilities
    features, required = ability_features(before.abilities), None
    if has_skills:
        model = before.posterior.fit
        required = model.qmatrix.select(items).entries
        features = skill_features(model.states[:, required.any(axis=0)])
    later = Shifts(anchors.tilt(1, model, features, shifts_items=True), anchors.after.students)
    if before.patterns:
        earlier = Shifts(anchors.tilt(0, model, features, shifts_items=True), before.students).estimates
    else:  # its items are as calibrated, within the error that so many students leave
        sizes = later.tilt.patterns.n_students / model.n_students
        earlier = Estimates(np.zeros(len(items)), later.estimates.covariance * sizes)
    discrimination = np.array([before.abilities.parameters(item)[0] for item in items])
    return screen(earlier, later, np.arange(len(items)), item_loadings(discrimination, required), drift)


def _heterogeneity(gaps: Sequence[Gap]) -> float:
    """The variance of the anchors' true shifts (DerSimonian and Laird), if Cochran's Q shows any."""
    q, df = sum(gap.statistic for gap in gaps), len(gaps)
    return (q - df) / sum(gap.error**-2 for gap in gaps) if q > chdtri(df, LEVEL) else 0.0
