"""State shares that other samples of students might have given: a bootstrap without refitting.

Near its maximum the log-likelihood is quadratic. A resample tilts that quadratic at random and takes its
maximum over shares that are not negative, with the item parameters free. So the draws allow for sampling,
for misclassification, and for what the items leave undetermined.
"""

import numpy as np
from scipy.linalg import cholesky
from scipy.optimize import nnls

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.inference.scores import GroupScores
from cdm_engine.kernel.estep import map_posteriors
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit

MAX_VARIED = 128  # the commonest states; the shares of any others stay as fitted
UNIFORM_PRECISION = 12.0  # all that is known of a probability without data


def resample_shares(
    patterns: Patterns, fit: Fit, watched: BoolArray, resamples: int, students: float, seed: int
) -> tuple[IntArray, FloatArray]:
    """The commonest states and the `watched` ones, and their shares in resamples of this many students."""
    rng = np.random.default_rng(seed)
    varied = np.union1d(np.argsort(-fit.shares, kind="stable")[:MAX_VARIED], np.flatnonzero(watched))
    with single_threaded_blas():
        precision = students * _information(patterns, fit, varied)
        precision[np.diag_indices_from(precision)] += UNIFORM_PRECISION
        root = cholesky(precision)[-len(varied) :, -len(varied) :]  # of the shares, with the items free
        targets = root @ fit.shares[varied] + rng.standard_normal((resamples, len(varied)))
        return varied, np.array([nnls(root, target, maxiter=100 * len(varied))[0] for target in targets])


def _information(patterns: Patterns, fit: Fit, varied: IntArray) -> FloatArray:
    """The mean outer product of scores: of each item's groups of states, then of the varied shares."""
    groups, shares = GroupScores(patterns, fit), fit.shares + 1e-12
    at_bounds = np.pad(groups.at_bounds, (0, len(varied))) / patterns.n_students

    def outer_product(rows: slice, posterior: FloatArray) -> FloatArray:
        scores = np.hstack([groups(patterns.answers[rows], posterior), posterior[:, varied] / shares[varied]])
        scores *= np.sqrt(patterns.weights[rows, None] / patterns.n_students)
        return scores.T @ scores

    return sum(map_posteriors(outer_product, patterns, fit.success, shares), np.diag(at_bounds))
