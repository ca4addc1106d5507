"""Two checks that a skill's items hold it in place, so that its verdicts mean what the experts meant.

Both read the factor model of `loadings.py`. Their constants were set on simulated exams, and
`python -m benchmarks doubtful` measures them.
"""

from dataclasses import replace

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.inference.loadings import ERROR_RATE, FactorModel, Solution, or_stated, outer_rows

MARKERS = 2  # so many items that need a skill alone define it, even if it is only the general ability
BEYOND_CHANCE, CLEARLY_LESS = 2, 3  # standard errors
MOST_LOST = 0.02  # of the verdicts' accuracy
REPLICATES = 12


def is_arbitrary(model: FactorModel, found: Solution) -> BoolArray:
    """(skills,) whether its stated items go together no more than any others, though other skills' items do.

    With f the loadings on one general factor and q an item's stated row, scaled to length 1, the residual
    correlations are regressed on fᵢ fⱼ qᵢₖ qⱼₖ. Each slope estimates the variance that is a skill's own.
    """
    stated, weights = model.stated, model.weights
    general = model.general_factor()
    implied = np.outer(general, general)
    residuals = model.due_to_skills(implied) - implied
    x = general[:, None] * stated / np.sqrt(stated.sum(axis=1, keepdims=True))
    x -= np.outer(general, general @ x) / (general @ general + 1e-12)  # the factor has taken up that part
    normal = (outer_rows(x) * (weights @ outer_rows(x))).sum(axis=0).reshape(found.phi.shape) / 2
    covariance = np.linalg.inv(normal + 1e-6 * np.eye(len(normal)))
    score = np.vecdot(x.T @ (weights * residuals), x.T) / 2
    own, df = covariance @ score, np.count_nonzero(weights) / 2 - sum(stated.shape)
    dispersion = max(((weights * residuals**2).sum() / 2 - own @ score) / max(df, 1), 1e-12)
    errors = np.sqrt(dispersion * covariance.diagonal())
    usual = np.array([np.median(np.delete(own, k)) for k in range(len(own))])
    is_marker = (stated.sum(axis=1) == 1) & (found.rows == stated).all(axis=1)
    is_less = own.clip(0) < usual - CLEARLY_LESS * errors
    return np.asarray((own < BEYOND_CHANCE * errors) & is_less & (stated[is_marker].sum(axis=0) < MARKERS))


def is_fragile(model: FactorModel, found: Solution) -> BoolArray:
    """(skills,) whether as many wrong cells as were found would be likely to change what it measures.

    A bootstrap: that many cells of the mended matrix are flipped at random, and the review starts again.
    It is kept for a matrix with more mended cells than the prior expects, since it also moves by chance.
    """
    rows, rng = found.rows, np.random.default_rng(0)
    mended, free = np.count_nonzero(rows != model.stated), np.flatnonzero(~model.is_locked)
    replicates = model.affordable(REPLICATES) if mended > ERROR_RATE * len(free) else 0
    lost = np.zeros(rows.shape[1])
    for _ in range(replicates):
        flipped = rows.copy()
        flipped.flat[rng.choice(free, mended, replace=False)] ^= True
        again = replace(model, stated=or_stated(flipped, model.stated))
        lost += _accuracy(found, found) - _accuracy(found, again.apart(found.directions))
    return np.asarray(lost > MOST_LOST * replicates)


def _accuracy(truth: Solution, scorer: Solution) -> FloatArray:
    """(skills,) how often the scorer's regression scores put a student on the right side of the median.

    Normal variables that correlate by ρ do so with probability 1 - arccos(ρ) / π (Sheppard, 1899).
    """
    scaled = scorer.loadings / scorer.unique[:, None]
    weights = scaled @ np.linalg.inv(np.linalg.inv(scorer.phi) + scorer.loadings.T @ scaled)
    common = weights.T @ truth.loadings
    variances = np.vecdot(common @ truth.phi, common) + truth.unique @ weights**2
    return np.asarray(1 - np.arccos((common @ truth.phi).diagonal() / np.sqrt(variances + 1e-12)) / np.pi)
