"""The parameterisations of the ability model: items' curves, and cohorts' normal distributions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.estimation.parameterisation import TINY_SHARE, Local, blocks

EDGE = 1e-12  # keeps probabilities off 0 and 1


def step_curves(parameters: FloatArray, nodes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The GPCM in sequential form: success (items, steps, nodes), and its derivatives (..., parameters).

    `parameters` holds each item's discrimination a and intercepts b_h. The log odds of passing step h are
    L_h = a theta + b_h + log(1 + exp(L_h+1)), without the last term at the last step.
    """
    items, steps = len(parameters), parameters.shape[1] - 1
    logits = parameters[:, :1, None] * nodes + parameters[:, 1:, None]
    slopes = np.zeros((items, steps, len(nodes), 1 + steps))
    slopes[..., 0], slopes[..., 1:] = nodes, np.eye(steps)[:, None]
    for h in reversed(range(steps - 1)):
        logits[:, h] += np.logaddexp(0, logits[:, h + 1])
        slopes[:, h] += expit(logits[:, h + 1, :, None]) * slopes[:, h + 1]
    success = EDGE + (1 - 2 * EDGE) * expit(logits)
    return success, slopes * ((success - EDGE) * (1 - EDGE - success))[..., None]


def normal_shares(means: FloatArray, deviations: FloatArray, nodes: FloatArray) -> FloatArray:
    shares: FloatArray = softmax(-(((nodes - means[:, None]) / deviations[:, None]) ** 2) / 2, axis=1)
    return shares + TINY_SHARE


@dataclass(frozen=True)
class Curves:
    """Items with equally many steps. Coordinates: each one's discrimination and intercepts."""

    nodes: FloatArray
    is_free: BoolArray  # (items,)

    def at(self, z: FloatArray) -> Local:
        items = len(self.is_free)
        success, slopes = step_curves(z.reshape(items, -1), self.nodes)
        jacobian = slopes.reshape(items, -1, slopes.shape[-1]) * self.is_free[:, None, None]
        return blocks(success.reshape(items, -1), jacobian)


@dataclass(frozen=True)
class Normals:
    """Coordinates: each cohort's mean and log standard deviation."""

    nodes: FloatArray
    is_free: BoolArray

    def at(self, z: FloatArray) -> Local:
        means, deviations = z[::2, None], np.exp(z[1::2, None])
        shares = normal_shares(means.ravel(), deviations.ravel(), self.nodes)
        standard = (self.nodes - means) / deviations
        scores = np.stack([standard / deviations, standard**2], axis=2)
        scores -= shares[:, None] @ scores
        return blocks(shares, (shares * self.is_free[:, None])[:, :, None] * scores)
