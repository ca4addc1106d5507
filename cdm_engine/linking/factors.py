"""The skills that anchors show by their correlations, for judging drift where no Q-matrix names any.

If a paper tests several skills, its one ability is the blend of them in which a cohort varies most. A
stronger cohort has mastered the easy skills and varies in the hard ones, so its blend is another, and whole
groups of anchors seem to drift. At equal skills they do not.

The skills are the common factors of the anchors' correlations, by principal axes. There is one more than
the ability for each eigenvalue of the standardised residuals that lies beyond chance, that is, beyond the
edge of Wigner's semicircle. The factors are rotated to pass through the anchors that lie furthest apart.
"""

import numpy as np
from scipy.linalg import qr

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.correlations import implied_correlations, observed_correlations
from cdm_engine.data.survey import Sampled
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.model.space import LatentModel

# All by judgement; `python -m benchmarks linking` measures the result.
# No model is exact, so n students count as 1 / (1/n + 1/m) (Wu and Browne, 2015). This is m.
MOST_STUDENTS = 1000
CLEAR = 1.5  # times the edge, for the largest eigenvalue: those of PISA's reading and ENEM's maths reach 1.4
MOST_SKILLS = 6
# An item requires a skill if it loads this share of its largest loading. It is low, since a skill that nearly
# everyone has loads little, and a missing 1 looks like drift in a weaker year while a needless one does not.
SALIENT = 0.07
ROUNDS = 20  # of the principal axes


def shown_skills(students: Sampled, ability: LatentModel) -> BoolArray:
    """(items, skills): what each item requires. There are no columns if the answers show one ability.

    A factor of too few items is no skill, and an item that loads on none of the skills may need any.
    """
    loadings = _loadings(students, ability)
    purest = loadings[qr(loadings.T, pivoting=True)[2][: loadings.shape[1]]]
    oblique = loadings @ np.linalg.pinv(purest) * np.linalg.norm(purest, axis=1)
    required = oblique > SALIENT * np.abs(oblique).max(axis=1, keepdims=True)
    is_skill = required.sum(axis=0) >= MIN_ITEMS
    required = required[:, is_skill & (is_skill.sum() > 1)]
    return np.asarray(required | ~required.any(axis=1, keepdims=True))


def _loadings(students: Sampled, model: LatentModel) -> FloatArray:
    """(items, factors). A pair that shares a passage, or that nobody answered, shows no skill."""
    patterns = students.patterns
    observed, answered = observed_correlations(patterns)
    implied = implied_correlations(patterns.item_steps, model.success, model.space.weights)
    is_used = np.isfinite(observed) & ~np.eye(len(observed), dtype=bool)
    for members in model.testlets.members:
        is_used[np.ix_(members, members)] = False
    counted = students.power * answered
    residuals = np.where(is_used, observed - implied, 0)
    standardised = residuals * np.sqrt(counted / (1 + counted / MOST_STUDENTS))
    roots, edge = np.linalg.eigvalsh(standardised), 2 * np.sqrt(is_used.sum(axis=1).mean())
    factors = min(1 + np.sum(roots > edge), MOST_SKILLS) if roots[-1] > CLEAR * edge else 1
    common = implied
    for _ in range(ROUNDS):
        values, axes = np.linalg.eigh(np.where(is_used, observed, common))
        loadings = axes[:, -factors:] * np.sqrt(values[-factors:].clip(0))
        common = loadings @ loadings.T
    return np.asarray(loadings)
