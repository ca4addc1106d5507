"""Which attributes the answers determine, and which they leave to the prior.

With F the Fisher information, P the prior's precision, g the gradient of an attribute's mastery, and
v = (F + P)⁻¹ g, its posterior variance is v'Fv + v'Pv. The first term is what another sample of students would
change, and the second what another prior would. For one parameter v'Pv's part is the familiar shrinkage P / (F + P).
"""

import numpy as np
from scipy.linalg import solve

from cdm_engine.arrays import BoolArray, FloatArray, ratio
from cdm_engine.inference.posterior.chain import Chain
from cdm_engine.results import Fit

PLACES = 10  # of the chain, over which the variances are summed
MOST_PRIOR_PART = 0.5
SLIGHT = 0.01  # a standard deviation of mastery that changes no verdict, whoever decides it


def determination(chain: Chain, outline: Fit, mastery_draws: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Per attribute: the prior's part in the variance of its mastery, and whether it is determined."""
    positions, informations = chain.informations(PLACES)
    of_prior, whole = np.sum(
        [_variances(chain, outline.states, *each) for each in zip(positions, informations, strict=True)],
        axis=0,
    )
    part = ratio(of_prior, whole - 1e-18, 0)
    is_slight = part * mastery_draws.var(axis=0) < SLIGHT**2
    return part, ((part <= MOST_PRIOR_PART) | is_slight) & outline.required.any(axis=0)


def _variances(chain: Chain, states: BoolArray, position: FloatArray, information: FloatArray) -> FloatArray:
    """(2, attributes): v'Pv, and the whole."""
    (u, log_spread), cut = chain.prior.split(position), chain.likelihood.cut
    shares, slopes = chain.likelihood.shares.at(u[cut:])
    gradients = np.pad(slopes.T @ (shares[:, None] * (states - shares @ states)), ((cut, 0), (0, 0)))
    precision = np.exp(-2 * log_spread)
    v = solve(information + np.diag(precision), gradients, assume_a="pos")
    return np.array([precision @ v**2, (gradients * v).sum(axis=0)])
