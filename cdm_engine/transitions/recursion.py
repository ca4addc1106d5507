"""The forward-backward recursion (Baum and Welch), scaled at each sitting. It is linear in the sittings.

With L_t the likelihood of a sitting's answers in each state, which is 1 for a missed sitting,

    a_t ∝ L_t · (P' a_t-1),    b_t-1 = P (L_t · b_t),
    P(s_t = s, s_t+1 = s') ∝ a_t(s) P(s, s') L_t+1(s') b_t+1(s').
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.kernel.threads import parallel_map
from cdm_engine.model.replicates import answer_again
from cdm_engine.transitions.panel import Panel, PanelBatch

R = TypeVar("R")
Floats = NDArray[Any]  # single or double

# The least log-likelihood of a state, against the best. It keeps every product clear of subnormal numbers.
FLOORS = {np.float32: -30.0, np.float64: -200.0}


class Markov(NamedTuple):
    success: FloatArray  # (steps, states)
    shares: FloatArray  # (states,) at the first sitting
    moves: FloatArray  # (sittings - 1, states, states): each row sums to one

    @property
    def flows(self) -> FloatArray:
        """(sittings - 1, states, states): the share of all students who make each move."""
        shares = [self.shares]
        for moves in self.moves[:-1]:
            shares.append(shares[-1] @ moves)
        return np.array(shares)[:, :, None] * self.moves


class Smoothed(NamedTuple):
    """The recursion on one batch of the students. Each list has a (states, students) array per sitting."""

    batch: PanelBatch
    log_likelihoods: FloatArray
    moves: Floats
    filtered: list[Floats]  # a_t
    ahead: list[Floats]  # L_t b_t
    posteriors: list[Floats]

    def holding_next(self, t: int, states: BoolArray) -> Floats:
        """(attributes, states, students): the chance of that state at t, and of the attribute at t + 1."""
        ahead = np.array([self.moves[t][:, own] @ self.ahead[t + 1][own] for own in states.T])
        return np.asarray(ahead * self.filtered[t])


class Counts(NamedTuple):
    """The expected numbers of students, from one E-step."""

    log_likelihood: float
    right: FloatArray  # (steps, states)
    wrong: FloatArray
    first: FloatArray  # (states,) at the first sitting
    moves: FloatArray  # (sittings - 1, states, states)


def map_smoothed(
    function: Callable[[Smoothed], R], panel: Panel, model: Markov, kind: type = np.float32
) -> Iterator[R]:
    """`function` of each batch, computed on all threads and yielded in order."""
    tables: list[Floats] = [
        np.log(np.vstack([model.success[each.rows], 1 - model.success[each.rows]]).T).astype(kind)
        for each in panel.papers
    ]
    shares: Floats = model.shares.astype(kind)
    moves: Floats = model.moves.astype(kind)
    return parallel_map(lambda batch: function(_smooth(batch, tables, shares, moves)), panel.batches)


def count(panel: Panel, model: Markov, kind: type = np.float32) -> Counts:
    """One E-step."""

    def counted(found: Smoothed) -> list[Any]:
        weights: Floats = found.batch.weights.astype(kind)
        answers = np.zeros((2, *model.success.shape))
        for paper, outcomes, posterior in zip(
            panel.papers, found.batch.outcomes, found.posteriors, strict=True
        ):
            answers[:, paper.rows] += ((outcomes * weights) @ posterior.T).reshape(2, len(paper.rows), -1)
        pairs = [(a * weights) @ b.T for a, b in zip(found.filtered, found.ahead[1:], strict=False)]
        first = (found.posteriors[0] @ weights).astype(float)
        return [found.log_likelihoods @ found.batch.weights, *answers, first, model.moves * pairs]

    batches = map_smoothed(counted, panel, model, kind)
    totals = next(batches)
    for more in batches:
        totals = [total + each for total, each in zip(totals, more, strict=True)]
    return Counts(*totals)


def _smooth(batch: PanelBatch, tables: list[Floats], shares: Floats, moves: Floats) -> Smoothed:
    log_likelihoods = np.zeros(len(batch.weights))
    filtered: list[Floats] = []
    ahead = []
    for t, (table, outcomes) in enumerate(zip(tables, batch.outcomes, strict=True)):
        likelihood = table @ outcomes.astype(table.dtype)
        likelihood -= (best := likelihood.max(axis=0))
        np.exp(np.maximum(likelihood, FLOORS[table.dtype.type], out=likelihood), out=likelihood)
        joint = likelihood * (moves[t - 1].T @ filtered[-1] if t else shares[:, None])
        scale = 1 / joint.sum(axis=0)
        joint *= scale
        likelihood *= scale
        filtered.append(joint)
        ahead.append(likelihood)
        log_likelihoods += best - np.log(scale, dtype=float)
    posteriors = filtered.copy()
    for t in reversed(range(len(moves))):
        backward = moves[t] @ ahead[t + 1]
        ahead[t] *= backward
        posteriors[t] = filtered[t] * backward
    return Smoothed(batch, log_likelihoods, moves, filtered, ahead, posteriors)


def simulate_panel(like: Panel, model: Markov, rng: np.random.Generator) -> tuple[Panel, IntArray]:
    """New answers to the items that each student answered, and their true states (sittings, students)."""
    paths = [rng.choice(len(model.shares), len(like), p=model.shares / model.shares.sum())]
    for moves in model.moves:
        paths.append((moves.cumsum(axis=1)[paths[-1], :-1] < rng.random((len(like), 1))).sum(axis=1))
    papers = []
    for paper, state in zip(like.papers, paths, strict=True):
        success = model.success[paper.rows].T[state]
        papers.append(paper._replace(answers=answer_again(paper.answers, paper.item_steps, success, rng)))
    return replace(like, papers=papers), np.array(paths)
