"""The forward-backward recursion (Baum and Welch), scaled at each sitting. It is linear in the sittings.

With L_t the likelihood of a sitting's answers in each state, which is 1 for a missed sitting,

    a_t ∝ L_t · (P' a_t-1),    b_t-1 = P (L_t · b_t),
    P(s_t = s, s_t+1 = s') ∝ a_t(s) P(s, s') L_t+1(s') b_t+1(s').

A passage's effect is summed out of L_t over a few nodes, as the kernel does for one sitting.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.passages import ALONE, C_SQUARED, given_effect, quadrature
from cdm_engine.kernel.threads import parallel_map
from cdm_engine.model.replicates import answer_again
from cdm_engine.transitions.panel import Panel, PanelBatch, SittingAnswers

R = TypeVar("R")
Floats = NDArray[Any]  # single or double

# The least log-likelihood of a state, against the best. It keeps every product clear of subnormal numbers.
FLOORS = {np.float32: -30.0, np.float64: -200.0}
EDGE = 1e-12  # keeps success off 0 and 1, whatever a passage's effect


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


class Part(NamedTuple):
    """The steps of one passage, or those that have none and so need only one node."""

    places: IntArray  # among the paper's steps
    stretch: float  # √(1 + c² σ²): the derivative of the log odds at a node in those of the average
    success: FloatArray  # (nodes, steps, states)
    table: Floats  # (nodes, states, 2 x steps): the logarithms of passing, and then of failing
    log_weights: Floats  # (nodes, 1, 1)

    @classmethod
    def all_of(cls, paper: SittingAnswers, success: FloatArray, kind: type) -> list["Part"]:
        (numbers, effects), parts = paper.testlets.of_steps(paper.item_steps), []
        for number in np.unique(numbers):
            places = np.flatnonzero(numbers == number)
            nodes, weights = quadrature(1 if number == ALONE else paper.testlets.n_nodes)
            own, effect = success[None, paper.rows[places]], effects[places[0]]
            if number != ALONE:
                own = given_effect(own, effect, nodes[:, None, None]).clip(EDGE, 1 - EDGE)
            table: FloatArray = np.log(np.hstack([own, 1 - own]).mT).astype(kind)
            log_weights: FloatArray = np.log(weights[:, None, None]).astype(kind)
            parts.append(cls(places, np.sqrt(1 + C_SQUARED * effect**2), own, table, log_weights))
        return parts

    def answered(self, outcomes: BoolArray) -> tuple[Floats, "Answered"]:
        """The (states, students) log-likelihood of its steps, and what the derivatives will need."""
        own = outcomes[:, self.places].astype(self.table.dtype)
        logarithms = self.table @ own.reshape(-1, own.shape[2])
        if len(logarithms) == 1:
            return logarithms[0], Answered(self, own, None)
        logarithms += self.log_weights
        best = logarithms.max(axis=0)
        joint = np.exp(np.maximum(logarithms - best, FLOORS[self.table.dtype.type]))
        total = joint.sum(axis=0)
        return best + np.log(total), Answered(self, own, joint / total)


class Answered(NamedTuple):
    """A batch's answers to one part."""

    part: Part
    outcomes: Floats  # (2, steps, students)
    nodes: Floats | None  # (nodes, states, students): the posterior of the effect, given the state

    def joint(self, posterior: Floats) -> Floats:
        """(nodes, states, students), from the posterior of the state."""
        return posterior[None] if self.nodes is None else posterior * self.nodes


class Smoothed(NamedTuple):
    """The recursion on one batch of the students. Each list has a (states, students) array per sitting."""

    batch: PanelBatch
    log_likelihoods: FloatArray
    moves: Floats
    filtered: list[Floats]  # a_t
    ahead: list[Floats]  # L_t b_t
    posteriors: list[Floats]
    answered: list[list[Answered]]

    def item_scores(self, t: int, steps: IntArray, derivatives: FloatArray) -> FloatArray:
        """(parameters, students). Each parameter moves the log odds of one of the paper's `steps`.

        It does so by its row of `derivatives`, which is (parameters, states).
        """
        scores = np.zeros((len(steps), len(self.log_likelihoods)))
        for each in self.answered[t]:
            part, joint, is_own = each.part, each.joint(self.posteriors[t]), np.isin(steps, each.part.places)
            places, slopes = np.searchsorted(part.places, steps[is_own]), part.stretch * derivatives[is_own]
            if_passed, if_failed = (
                ((slopes * residuals).astype(joint.dtype) @ joint).sum(axis=0)
                for residuals in (1 - part.success[:, places], -part.success[:, places])
            )
            scores[is_own] = each.outcomes[0, places] * if_passed + each.outcomes[1, places] * if_failed
        return scores

    def holding_next(self, t: int, states: BoolArray) -> Floats:
        """(attributes, states, students): the chance of that state at t, and of the attribute at t + 1."""
        ahead = np.array([self.moves[t][:, own] @ self.ahead[t + 1][own] for own in states.T])
        return np.asarray(ahead * self.filtered[t])


class Counts(NamedTuple):
    """The expected numbers of students, from one E-step.

    In a passage, `right` and `wrong` are the counts that would give independent items the same gradient.
    """

    log_likelihood: float
    right: FloatArray  # (steps, states)
    wrong: FloatArray
    first: FloatArray  # (states,) at the first sitting
    moves: FloatArray  # (sittings - 1, states, states)


def map_smoothed(
    function: Callable[[Smoothed], R], panel: Panel, model: Markov, kind: type = np.float32
) -> Iterator[R]:
    """`function` of each batch, computed on all threads and yielded in order."""
    papers = [Part.all_of(each, model.success, kind) for each in panel.papers]
    shares: Floats = model.shares.astype(kind)
    moves: Floats = model.moves.astype(kind)
    return parallel_map(lambda batch: function(_smooth(batch, papers, shares, moves)), panel.batches)


def count(panel: Panel, model: Markov, kind: type = np.float32) -> Counts:
    """One E-step."""

    def counted(found: Smoothed) -> list[Any]:
        weights: Floats = found.batch.weights.astype(kind)
        reached, residuals = np.zeros((2, *model.success.shape))
        for paper, parts, posterior in zip(panel.papers, found.answered, found.posteriors, strict=True):
            for each in parts:
                part, rows = each.part, paper.rows[each.part.places]
                passed, failed = (each.outcomes[:, None] @ each.joint(posterior * weights).mT).astype(float)
                reached[rows] += (students := passed + failed).sum(axis=0)
                residuals[rows] += part.stretch * (passed - students * part.success).sum(axis=0)
        right = reached * model.success + residuals
        pairs = [(a * weights) @ b.T for a, b in zip(found.filtered, found.ahead[1:], strict=False)]
        first = (found.posteriors[0] @ weights).astype(float)
        return [
            found.log_likelihoods @ found.batch.weights,
            right,
            reached - right,
            first,
            model.moves * pairs,
        ]

    batches = map_smoothed(counted, panel, model, kind)
    totals = next(batches)
    for more in batches:
        totals = [total + each for total, each in zip(totals, more, strict=True)]
    return Counts(*totals)


def _smooth(batch: PanelBatch, papers: list[list[Part]], shares: Floats, moves: Floats) -> Smoothed:
    log_likelihoods = np.zeros(len(batch.weights))
    filtered: list[Floats] = []
    ahead, answered = [], []
    for t, (parts, outcomes) in enumerate(zip(papers, batch.outcomes, strict=True)):
        logarithms, own = zip(*(part.answered(outcomes) for part in parts), strict=True)
        likelihood = reduce(iadd, logarithms)
        answered.append(list(own))
        likelihood -= (best := likelihood.max(axis=0))
        np.exp(np.maximum(likelihood, FLOORS[shares.dtype.type], out=likelihood), out=likelihood)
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
    return Smoothed(batch, log_likelihoods, moves, filtered, ahead, posteriors, answered)


def simulated_information(
    scores: Callable[[Smoothed], FloatArray],
    panel: Panel,
    model: Markov,
    students: int,
    rng: np.random.Generator,
) -> FloatArray:
    """The panel's expected information: the outer product of so many simulated students' `scores`."""

    def product(found: Smoothed) -> FloatArray:
        own = scores(found)
        return np.asarray(own.T @ own)

    like = panel.of_students(rng.choice(len(panel), students, p=panel.weights / panel.weights.sum()))
    products = map_smoothed(product, simulate_panel(like, model, rng)[0], model)
    return np.asarray(sum(products) * panel.effective_students / students)


def simulate_panel(like: Panel, model: Markov, rng: np.random.Generator) -> tuple[Panel, IntArray]:
    """New answers to the items that each student answered, and their true states (sittings, students)."""
    paths = [rng.choice(len(model.shares), len(like), p=model.shares / model.shares.sum())]
    for moves in model.moves:
        paths.append((moves.cumsum(axis=1)[paths[-1], :-1] < rng.random((len(like), 1))).sum(axis=1))
    papers = []
    for paper, state in zip(like.papers, paths, strict=True):
        success = model.success[paper.rows].T[state]
        if paper.testlets.numbers:
            numbers, effects = paper.testlets.of_steps(paper.item_steps)
            drawn = rng.standard_normal((len(like), len(paper.testlets.effects)))
            success = given_effect(success, effects, drawn[:, numbers])
        papers.append(paper._replace(answers=answer_again(paper.answers, paper.item_steps, success, rng)))
    return replace(like, papers=papers), np.array(paths)
