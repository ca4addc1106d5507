"""Split-half replication: whether two halves of the cohort show the same path. It depends on no prior."""

from itertools import compress

import numpy as np

from cdm_engine.arrays import Tabular
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.survey import Sampling
from cdm_engine.estimation import fitting
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.model.fit import Fit


def split_half(
    responses: Tabular | Patterns,
    fit: Fit,
    sampling: Sampling | None = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> list[Fit]:
    """Fits the model to two random halves of the students, or of their clusters."""
    patterns, rng = pool(responses, items=fit.items, categories=fit.categories), np.random.default_rng(seed)
    if sampling and sampling.clusters is not None:
        side = rng.permutation(sampling.clusters.shape[0]) % 2
        counts = np.eye(2)[:, side] @ sampling.clusters * patterns.counts / patterns.weights
    else:
        first = rng.multivariate_hypergeometric(patterns.counts.astype(int), patterns.n_students // 2)
        counts = np.array([first, patterns.counts - first])
    return [_fit_afresh(patterns.recount(half), fit, progress) for half in counts]


def _fit_afresh(half: Patterns, like: Fit, progress: ProgressCallback | None) -> Fit:
    """Fits from a fresh start. From `like`, both halves would agree wherever the likelihood is flat."""
    items = list(compress(half.items, half.answered > 0))
    return fitting.fit(
        half,
        like.qmatrix.select(items),
        like.models_of(items),
        states=like.states,
        monotone=like.monotone,
        structure=like.structure,
        starts=1,
        progress=progress,
    )
