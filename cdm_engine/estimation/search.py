"""The search among a likelihood's part maxima, from several starts.

Starts in which success rises evenly with every attribute keep finding one maximum, which on small real
exams is often not the highest. So later starts take turns among other kinds. The constants come from
the fraction subtraction and PISA 2000 data, where about one such start in eight finds the highest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np
from scipy.special import expit, logit

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.states import combinations_held, find_states
from cdm_engine.estimation.objective import Point
from cdm_engine.estimation.optimiser import Descent, ProgressCallback, race
from cdm_engine.estimation.problem import Problem, Start
from cdm_engine.model.fit import Fit

STARTS = 5  # where they are costly; and the fewest where they are cheap
CHEAP_SWEEP = 1e7  # rows x items x states: the kernel then takes no longer than the rest of an E-step
CHEAP_TABLE = 2**14  # steps x states
BUDGET = 6000  # E-steps, after which no new start is begun
PATIENCE = 60  # starts in a row without a gain
RECURRENCES = 8  # independent starts that reach the best
SAME = 0.025  # log-likelihoods this close belong to one maximum
GAIN = 0.005  # less is within the tolerance of convergence
LAP, LAPS = 10, 20  # E-steps; a start is given up if this many more laps like its last would leave it
BEHIND = 2.0  # this far behind in log-likelihood


@dataclass(frozen=True)
class Search:
    problem: Problem
    seed: int
    max_steps: int
    progress: ProgressCallback | None

    def best_fit(self, warm: Sequence[Start], n_fresh: int | None) -> Fit:
        """The best fit from the `warm` starts and `n_fresh` more. None leaves their number to the search."""
        if n_fresh is None and self._is_cheap:
            best, steps = self._until_it_recurs()
        else:
            numbers = range(STARTS if n_fresh is None else n_fresh)
            descents = [self._descend(start) for start in chain(warm, map(self._fresh, numbers))]
            first_lap = int(np.clip(8e9 / self._work, 12, 300))  # where steps are cheap, enough to converge
            best, steps = race(descents, first_lap, self.max_steps), sum(each.steps for each in descents)
        fit = self.problem.result(best, steps)
        is_varied = self._is_cheap if n_fresh is None else n_fresh > STARTS
        return oriented(fit) if is_varied and self._may_reverse else fit

    def _until_it_recurs(self) -> tuple[Descent, int]:
        """The best descent, and the E-steps spent. The search ends at once if the first few starts agree."""
        numbers = chain([1], count(STARTS))
        best = self._descend(self._fresh(0))
        best.advance(self.max_steps)
        tried, finds, idle, steps = 1, 1, 0, best.steps
        while tried < STARTS or (
            finds < min(tried, RECURRENCES) and idle < PATIENCE and steps < BUDGET and best.converged
        ):
            is_perturbed = tried >= STARTS and tried % 4 == 1
            challenger = self._challenge(
                best, self._perturbed(tried, best.point) if is_perturbed else self._fresh(next(numbers))
            )
            gain = best.point.loss - challenger.point.loss
            finds, idle = (0, 0) if gain > SAME else (finds, idle + 1)
            finds += gain > -SAME and not is_perturbed
            best, tried, steps = challenger if gain > GAIN else best, tried + 1, steps + challenger.steps
        return best, steps

    def _challenge(self, best: Descent, start: Start) -> Descent:
        """A descent from `start`, which is given up once it trails and has slowed down."""
        challenger = self._descend(start)
        while challenger.steps < self.max_steps:
            before = challenger.point.loss
            challenger.advance(min(challenger.steps + LAP, self.max_steps))
            gain = abs(before - challenger.point.loss)  # the loss rises when a constraint tightens
            if (
                challenger.converged
                or gain == 0
                or challenger.point.loss - best.point.loss > BEHIND + LAPS * gain
            ):
                break
        return challenger

    def _fresh(self, number: int) -> Start:
        """A new start. After the first few, some attributes outweigh others, and in a third some do harm."""
        if number < STARTS:
            return self.problem.fresh(self.seed, number)
        rng, required = np.random.default_rng([self.seed, number]), self.problem.decisive
        weights = required * rng.uniform(0.3, 1, required.shape) * rng.exponential(1, required.shape[1]) ** 2
        if number % 3 == 0 and self._may_reverse:
            weights *= rng.choice([-1, 1], required.shape)
        return self.problem.rising(weights, rng.uniform(1.5, 4, (len(weights), 1)))

    def _perturbed(self, number: int, best: Point) -> Start:
        """A start part of the way from the best point to a random one, as in basin hopping."""
        rng, problem = np.random.default_rng([self.seed, number, 1]), self.problem
        index, kept = problem.measurement.index, rng.uniform(0.3, 0.6)
        shares = np.array([best.values[term.shares] for term in problem.terms])
        centre = logit(best.values[index] @ shares.mean(axis=0))[:, None]
        success = expit(centre + rng.normal(size=problem.measurement.n_values)[index])
        return (
            kept * best.values[index] + (1 - kept) * success,
            kept * shares + (1 - kept) * rng.dirichlet(np.ones(shares.shape[1])),
        )

    def _descend(self, start: Start) -> Descent:
        return self.problem.descend(start, self.progress)

    @property
    def _may_reverse(self) -> bool:
        """Whether swapping an attribute's labels gives the same model. DINA would become DINO."""
        problem = self.problem
        is_free = problem.structure == "free" and len(problem.states) == 2 ** problem.states.shape[1]
        return is_free and not (problem.monotone or problem.fixed or {"DINA", "DINO"} & set(problem.models))

    @property
    def _work(self) -> int:
        return sum(each.answers.size for each in self.problem.patterns) * max(len(self.problem.states), 32)

    @property
    def _is_cheap(self) -> bool:
        return self._work <= CHEAP_SWEEP and self.problem.measurement.index.size <= CHEAP_TABLE


def oriented(fit: Fit) -> Fit:
    """An equally likely fit in which each attribute, on balance, raises success.

    Under G-DINA, if every item that requires A also requires B, A's labels can swap among the students
    without B alone. An additive item then looks like any other, and a Wald test rejects its true model.
    """
    if fit.monotone or fit.structure != "free" or set(fit.models) & {"DINA", "DINO"}:
        return fit
    entries, is_saturated = fit.required, set(fit.models) <= {"GDINA", "LCDM"}
    for attribute in np.argsort(-entries.sum(axis=0), kind="stable"):  # B before A
        companions = np.array(entries[entries[:, attribute]].all(axis=0)) & is_saturated
        companions[attribute] = False
        order = _relabelling(fit, attribute, companions)
        if (order != np.arange(len(order))).any():
            fit = replace(fit, success=fit.success[:, order], cohort_shares=fit.cohort_shares[:, order])
    return fit


def _relabelling(fit: Fit, attribute: int, companions: BoolArray) -> IntArray:
    """The state to take each state's place, swapping in each stratum of companions where success falls."""
    own = np.arange(len(fit.states))
    flipped = find_states(
        fit.states ^ (np.arange(len(companions)) == attribute), fit.states
    )  # -1 if forbidden
    stratum = combinations_held(fit.states[:, companions])
    shares, score = fit.shares, fit.success.sum(axis=0)
    evidence = shares * shares[flipped] / (shares + shares[flipped] + 1e-300)
    gain = np.bincount(stratum, fit.states[:, attribute] * evidence * (score - score[flipped]))
    is_closed = np.bincount(stratum, flipped < 0) == 0
    return np.where(((gain < 0) & is_closed)[stratum], flipped, own)
