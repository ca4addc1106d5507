"""The search over whole Q-matrices: up and down the number of attributes, or from a draft."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.correlations import implied_correlations
from cdm_engine.data.patterns import pool
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.estimation.irt import fit_2pl
from cdm_engine.learning.climbing import Climber, Trial
from cdm_engine.learning.draft import MOST_ATTRIBUTES, WIDEST_ROW, Draft
from cdm_engine.learning.starts import factor_start, leftover_groups, matching, merged_starts, narrowed
from cdm_engine.statistics.margins import Margins

LEAST_GAIN = 1e-3  # of log-likelihood per student, that a further attribute must bring
BRANCHES = 2  # starts that are climbed from a matrix with one attribute more, and from one with one fewer
PASSES = 3  # down and up again, in a thorough search
PRIOR_STUDENTS = 25  # what a fair prior for an item's curve is worth. BIC's one student is too harsh
PROBED_STUDENTS = 50_000  # with fewer, probing a draft finds chance more often than a fault
MOST_EXPLORED = 9  # attributes: past this many, each costs too much to try one more than is wanted


class Ladder:
    """The best matrix found so far for each number of attributes."""

    def __init__(self, climber: Climber, passes: int) -> None:
        self.passes = max(passes - 2, 0) if climber.is_sparing else passes  # many matrices then do as well
        self.climber, self.correlations = climber, Margins.of(climber.patterns).correlations
        self.best = {1: climber.settle(climber.start(np.ones((len(self.correlations), 1), bool)))}
        self._tried: set[bytes] = set()

    def choose(self) -> Trial:
        """Adds attributes until one has not paid; in a thorough search, two in a row."""
        most = min(MOST_ATTRIBUTES, len(self.correlations) // MIN_ITEMS)
        while len(self.best) < min(most, self._leader() + 1 + self._looks_past(len(self.best))):
            self._grow(len(self.best) + 1)
        for _ in range(self.passes):
            leader = self._leader()
            self._revisit(leader)
            if self._leader() == leader:
                break
        return self.best[self._leader()]

    def reach(self, attributes: int) -> Trial:
        while len(self.best) < attributes + self._looks_past(attributes):
            self._grow(len(self.best) + 1)
        self._revisit(attributes)
        return self.best[attributes]

    def _looks_past(self, attributes: int) -> bool:
        return self.passes > 1 and attributes < MOST_EXPLORED

    def _leader(self) -> int:
        return max(self.best, key=lambda k: self.best[k].score - k * LEAST_GAIN * self.climber.students)

    def _revisit(self, attributes: int) -> None:
        """A wrong attribute is rarely mended row by row. Going down and up again replaces it whole."""
        for _ in range(self.passes):
            before = self.best[attributes]
            for k in (attributes + 1, attributes):
                if k in self.best and k > 2:
                    self._shrink(k - 1)
            for k in (attributes, attributes + 1):
                if k in self.best and k > 1:
                    self._grow(k)
            if np.array_equal(self.best[attributes].entries, before.entries):
                return

    def _grow(self, attributes: int) -> None:
        below, steps = self.best[attributes - 1], self.climber.patterns.item_steps
        residuals = self.correlations - implied_correlations(steps, below.model.success, below.model.shares)
        grown = [np.column_stack([below.entries, group]) for group in leftover_groups(residuals, BRANCHES)]
        self._climb(self._fitted([factor_start(self.correlations, attributes), *grown]))

    def _shrink(self, attributes: int) -> None:
        above = self.best[attributes + 1]
        trials = self._fitted(merged_starts(above.entries, above.model.states, above.model.shares))
        self._climb(sorted(trials, key=lambda trial: -trial.score)[:BRANCHES])

    def _fitted(self, starts: Iterable[BoolArray]) -> list[Trial]:
        starts = (narrowed(start, self.climber.widest_column) for start in starts)
        fresh = {b"".join(sorted(map(bytes, start.T))): start for start in starts}
        fresh = {key: start for key, start in fresh.items() if key not in self._tried}
        self._tried |= set(fresh)
        return [
            self.climber.start(start) for start in fresh.values() if start.sum(axis=1).max() <= WIDEST_ROW
        ]

    def _climb(self, trials: Iterable[Trial]) -> None:
        for trial in map(self.climber.climb, trials):
            k = trial.entries.shape[1]
            if k not in self.best or trial.score > self.best[k].score:
                self.best[k] = trial


def search(climber: Climber, draft: Draft, passes: int = PASSES) -> Trial:
    """The best matrix of the draft's attributes; of any number, if it has none."""
    if not draft.is_stated.any():
        ladder = Ladder(climber, passes)
        found = ladder.reach(len(draft.attributes)) if draft.attributes else ladder.choose()
        return climber.climb(climber.settle(found))
    guided = replace(climber, draft=draft)
    ends = (
        guided.climb(guided.settle(guided.start(start))) for start in _draft_starts(climber, draft, passes)
    )
    best = max(ends, key=lambda trial: trial.score)
    return guided.probe(guided.settle(best)) if climber.students >= PROBED_STUDENTS else best


def imitates_ability(climber: Climber, draft: Draft) -> bool:
    """Whether one continuous ability is more probable than a quick search's matrix (after Schwarz).

    Any further 1 then helps a little, by standing in for that ability, and says nothing about its item.
    """
    trial = search(climber, draft, passes=0)
    answered = pool(climber.patterns, items=list(compress(climber.patterns.items, climber.patterns.answered)))
    ability = fit_2pl(answered, progress=lambda _: climber.progress(trial.entries.shape[1]))
    cost = ability.n_parameters * math.log(climber.students / PRIOR_STUDENTS)
    return bool(-(ability.deviance + cost) / 2 > trial.score)


def _draft_starts(climber: Climber, draft: Draft, passes: int) -> list[BoolArray]:
    """The draft, with its gaps as 0s, or filled from a search that never saw it."""
    stated = draft.cells == 1
    if draft.is_whole:
        return [stated]
    free = Ladder(climber, passes).reach(len(draft.attributes)).chances
    free = free[:, matching(free, draft.cells)]
    filled = np.where(draft.is_stated, stated, free > 0.5)
    sparse = np.where(draft.is_named, stated, filled)
    return [_without_empty_rows(start, free, draft) for start in (filled, sparse)]


def _without_empty_rows(entries: BoolArray, liking: FloatArray, draft: Draft) -> BoolArray:
    favourite = np.where(draft.is_locked, -np.inf, liking - draft.is_stated).argmax(axis=1)
    return np.asarray(
        entries | np.eye(entries.shape[1], dtype=bool)[favourite] & ~entries.any(axis=1, keepdims=True)
    )
