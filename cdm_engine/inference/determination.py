"""Which attributes the answers determine, and which they leave to the prior.

With F the Fisher information, P the prior's precision, g the gradient of an attribute's mastery, and v = (F
+ P)⁻¹ g, its posterior variance is v'Fv + v'Pv. The first term is what other students would change, and the
second what another prior would. For one parameter, the prior's part π is the familiar shrinkage P / (F +
P).

In a regular model π falls to 0 as the cohort grows. Where it does not, the likelihood has a ridge, along
which a prior that the cohort has sharpened is wrong by more than it says. So the variance is raised by κπ²
of itself, with κ = 24 n / (n + 10,000), and the addition is laid to the prior. docs/diagnosis.md gives the
constants' origin.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import diags_array
from scipy.sparse.linalg import splu

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.data.states import implications
from cdm_engine.design import check_design
from cdm_engine.inference.chain import Chain
from cdm_engine.model.fit import Fit
from cdm_engine.model.prior import Matrix

PLACES = 10  # of the chain, over which the variances are summed
RIDGE_INFLATION, HALF_INFLATED = 24, 10_000
SLIGHT = 0.03  # a standard deviation of mastery that may be left to the prior in any case


class Determination(NamedTuple):
    """Per attribute, as in `Posterior`."""

    widening: FloatArray
    prior_part: FloatArray
    is_determined: BoolArray


def determination(chain: Chain, outline: Fit, mastery_draws: FloatArray) -> Determination:
    """Undetermined is where the prior's variance passes that of the answers by more than SLIGHT²."""
    places = zip(*chain.informations(PLACES), strict=True)
    of_prior, whole = np.sum([_variances(chain, outline.states, *place) for place in places], axis=0)
    part, students = ratio(of_prior, whole - 1e-18, 0), chain.likelihood.effective_students
    added = RIDGE_INFLATION * students / (students + HALF_INFLATED) * part**2
    excess = (part + added - (1 - part)) * mastery_draws.var(axis=0)
    is_determined = (excess <= SLIGHT**2) & (_items_showing(outline) > 1)
    if chain.is_sparse:  # its information lacks the ridges between items and shares, so the design must tell
        is_determined &= [each.is_determined for each in check_design(outline.qmatrix, outline.states)]
    return Determination(np.sqrt(1 + added), (part + added) / (1 + added), is_determined)


def _items_showing(fit: Fit) -> IntArray:
    """Per attribute: those that need it, or need one that implies it. With one, only a prior can tell
    mastery from guessing, however sharp the other items have made that prior."""
    implies = implications(fit.states)
    return np.asarray((fit.qmatrix.entries @ implies).sum(axis=0) * fit.required.any(axis=0))


def _variances(chain: Chain, states: BoolArray, position: FloatArray, information: Matrix) -> FloatArray:
    """(2, attributes): v'Pv, and the whole."""
    (u, log_spread), cut = chain.prior.split(position), chain.likelihood.cut
    shares, slopes = chain.likelihood.shares.at(u[cut:])
    gradients = np.pad(slopes.T @ (shares[:, None] * (states - shares @ states)), ((cut, 0), (0, 0)))
    precision = np.exp(-2 * log_spread)
    if isinstance(information, np.ndarray):
        v = solve(information + np.diag(precision), gradients, assume_a="pos")
    else:
        v = splu((information + diags_array(precision)).tocsc()).solve(gradients)
    return np.array([precision @ v**2, (gradients * v).sum(axis=0)])
