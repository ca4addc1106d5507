"""Relates knowledge states to ability: the states behind each total score, and a scale for each pathway."""

from dataclasses import dataclass

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray, Tabular
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.estimation.irt import fit_2pl
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.posterior import Posterior
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit


@dataclass(frozen=True)
class ScoreSpread:
    total_score: float
    students: float
    states: int
    effective_states: float  # the inverse Simpson index: 1 / sum of squared shares
    commonest: int  # a position among the states
    commonest_share: float


@dataclass(frozen=True, eq=False)
class PathwayScale:
    irt: Fit2PL  # ability is standard normal among the pathway's students
    theta: FloatArray  # (states of the route,) mean ability on that scale; NaN for an empty state


def score_spread(
    total_score: IntArray | FloatArray, state: IntArray, students: FloatArray
) -> list[ScoreSpread]:
    """For each total score, how the students who have it are spread over the states."""
    spreads = []
    for score in np.unique(total_score).tolist():
        counts = np.bincount(state[total_score == score], students[total_score == score])
        shares, top = counts / counts.sum(), int(counts.argmax())
        states = int(np.count_nonzero(counts))
        spreads.append(ScoreSpread(score, counts.sum(), states, 1 / (shares @ shares), top, shares[top]))
    return spreads


def pathway_scale(
    responses: Tabular | Patterns,
    fit: Fit | Posterior,
    route: IntArray,
    progress: ProgressCallback | None = None,
) -> PathwayScale:
    """Fits a 2PL in which each student is weighted by their probability of being on the route."""
    posterior = Posterior.of(fit)
    patterns = pool(responses, items=posterior.fit.items, categories=posterior.fit.categories)
    chunks = posterior.map_students(lambda piece: piece.posterior[:, route], patterns)
    membership = np.concatenate(list(chunks))  # (pooled rows, attributes + 1)
    counts = patterns.counts * membership.sum(axis=1)
    members = patterns.recount(counts)
    irt = fit_2pl(members, progress=progress)
    weights = (membership * patterns.weights[:, None])[counts > 0]
    students = weights.sum(axis=0)
    return PathwayScale(irt, irt.abilities(members).theta @ weights / np.where(students, students, np.nan))
