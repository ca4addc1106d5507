"""Simulated designs that the tests and the benchmarks of the statistics share."""

from dataclasses import replace

import numpy as np

from cdm_engine import QMatrix, Truth, random_truth
from cdm_engine.statistics.wald import REDUCED


def mixed_truth(n_attributes, states=None, steps=1):
    """Two items for each attribute alone, then three for each reduced model; and each item's model."""
    rng, alone = np.random.RandomState(0), np.eye(n_attributes, dtype=int)
    several = [
        alone[rng.choice(n_attributes, size, replace=False)].sum(axis=0) for size in [2] * 10 + [3] * 5
    ]
    qmatrix, models = (
        QMatrix.of(np.vstack([alone, alone, several])),
        ["GDINA"] * 2 * n_attributes + [*REDUCED] * 3,
    )
    truths = {model: random_truth(qmatrix, states, model, steps=steps) for model in models}
    owners = truths["GDINA"].item_steps.owners
    success = np.array([truths[models[item]].success[row] for row, item in enumerate(owners)])
    return replace(truths["GDINA"], success=success), dict(zip(qmatrix.items, models, strict=True))


def flipped(qmatrix, item, attribute):
    """The Q-matrix with one wrong cell."""
    entries = qmatrix.entries.copy()
    entries[item, attribute] ^= True
    return replace(qmatrix, entries=entries)


def in_booklets(responses):
    """Each student misses one of three blocks of items."""
    students, items = np.indices(responses.shape)
    return np.where(students % 3 == items % 3, np.nan, responses)


def in_schools(truth: Truth, schools, size, seed):
    """Responses, weights and schools. A school shares a weight, and half of it answers as one."""
    rng = np.random.RandomState(seed)
    school = np.repeat(np.arange(schools), size)
    success = truth.success.T[rng.choice(len(truth.states), len(school), p=truth.shares)]
    is_copy = rng.random_sample(len(school)) < 0.5
    own = truth.item_steps.answers(rng.random_sample(success.shape) < success)
    return np.where(is_copy[:, None], own[school * size], own), rng.lognormal(0, 0.5, schools)[school], school
