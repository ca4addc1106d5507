"""A linked cohort on a graded standard: the same anchors, the same scale of the skills, and the same cuts."""

from collections.abc import Mapping, Sequence

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.survey import Sampled
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.cuts import with_cuts
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.graded_sampling import draw_graded
from cdm_engine.inference.posterior import Posterior
from cdm_engine.model.fit import Fit
from cdm_engine.model.graded import GradedItems
from cdm_engine.model.graded_likelihood import GradedPrior


def on_graded_standard(
    standard: GradedPosterior,
    own: Posterior,
    students: Sampled,
    anchors: Mapping[str, str],
    linked: Sequence[str],
    mastery: FloatArray,
    seed: int,
    progress: ProgressCallback | None,
) -> GradedPosterior:
    """Fits the cohort with the standard's posterior as its prior, and leaves this mastery above the cuts.

    `anchors` has each one's earlier name by its later, and they require only the `linked` attributes.
    Any other gets a new cut, at the standard's borderline if it has one.
    """
    items, names = GradedItems(own.fit.required), own.fit.qmatrix.attributes
    ours = _places(own.fit, list(anchors), linked)
    theirs = _places(standard.fit, list(anchors.values()), linked)
    prior = GradedPrior.of(items).given(
        items, ours, standard.graded.vectors[:, theirs], np.isin(names, linked)
    )
    graded = draw_graded(students, items.required, seed, progress, prior)
    earlier = dict(zip(standard.fit.qmatrix.attributes, standard.cuts, strict=True))
    cuts = np.array([earlier[name] if name in linked else np.nan for name in names])
    return with_cuts(graded, own, students, mastery, standard.borderline_marks, cuts)


def _places(fit: Fit, anchors: Sequence[str], linked: Sequence[str]) -> IntArray:
    """Where the parameters that two cohorts share stand in this one's vector, in an order that both have."""
    items, steps = GradedItems(fit.required), np.array(fit.item_steps.rows(anchors), int)
    numbers = items.split(np.arange(sum(items.sizes)))
    skills = list(map(fit.qmatrix.attributes.index, linked))
    of_pair = np.zeros(fit.required.shape, int)
    of_pair[fit.required] = numbers.weight
    curves = [each[steps] for each in (numbers.guess, numbers.top, numbers.slope, numbers.intercept)]
    weights = of_pair[steps][:, skills][fit.required[steps][:, skills]]
    return np.concatenate([*curves, weights, numbers.sharpness, numbers.location[skills]]).astype(int)
