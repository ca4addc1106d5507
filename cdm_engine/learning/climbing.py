"""From one Q-matrix to the best one near it, by changing rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.learning.draft import Draft
from cdm_engine.learning.model import Model, share_prior
from cdm_engine.learning.rows import Options, row_options

USUAL_ROW = 1.7  # attributes per item, as in experts' matrices
MOST_STUDENTS = 100_000  # a larger cohort weighs as this many, or every trifle would earn a 1
SAMPLED_STUDENTS = 6000  # enough for a row's information, which needs far less precision than its slope
MOST_ROUNDS = 30
PROBES = 20
NEAR = 12  # log odds by which a row may lose and still be probed
MARGIN = 2  # by which it must then win, since two fits of one matrix differ about as much
# Where the search is sparing:
WIDEST_COLUMN = 0.6  # no attribute grows past this share of the items
TOLL = 3e-3  # and a 1 where the draft has a 0 must gain this much log-likelihood per student


@dataclass(frozen=True, eq=False)
class Trial:
    """A Q-matrix with its fitted model."""

    entries: BoolArray  # (items, attributes)
    model: Model
    score: float  # the log posterior probability of the matrix, but for a constant
    options: list[Options]  # per step
    rows: list[BoolArray]  # per item: (options, attributes)
    odds: list[FloatArray]  # per item: the log odds of each option against the row that it has

    @property
    def chances(self) -> FloatArray:
        """(items, attributes) the probability of a 1, given the other items' rows."""
        return np.array([softmax(odds) @ rows for odds, rows in zip(self.odds, self.rows, strict=True)])


@dataclass(frozen=True, eq=False)
class Climber:
    patterns: Patterns
    sample: Patterns  # some of the same students, weighted to stand for all
    progress: Callable[[int], object]  # called at each E-step with the number of attributes
    draft: Draft | None = None
    is_sparing: bool = False  # with 1s, where they would only imitate a continuous ability

    @classmethod
    def of(
        cls,
        patterns: Patterns,
        rng: np.random.Generator,
        progress: Callable[[int], object],
        is_sparing: bool = False,
    ) -> Self:
        """Weighted students count as Kish's effective number."""
        weights, counts = patterns.weights, patterns.counts
        students = min(weights.sum() ** 2 / (weights**2 / counts).sum(), MOST_STUDENTS)
        sample = thinned(patterns, SAMPLED_STUDENTS, rng)
        whole, sample = (
            replace(p, weights=p.weights * students / p.weights.sum()) for p in (patterns, sample)
        )
        return cls(whole, sample, progress, None, is_sparing)

    @cached_property
    def students(self) -> float:
        return float(self.patterns.weights.sum())

    @property
    def widest_column(self) -> int:
        return math.ceil(len(self.patterns.items) * (WIDEST_COLUMN if self.is_sparing else 1))

    def start(self, entries: BoolArray) -> Trial:
        return self._tried(Model.rough(self.patterns, entries[self.patterns.item_steps.owners]))

    def climb(self, trial: Trial) -> Trial:
        """Changes every row that would gain alone. If together they lose, only the better half, and so on."""
        for _ in range(MOST_ROUNDS):
            moves = self._moves(trial)
            while moves and (moved := self._moved(trial, moves)).score <= trial.score:
                moves = moves[: len(moves) // 2]
            if not moves:
                break
            trial = moved
        return trial

    def settle(self, trial: Trial) -> Trial:
        """The same matrix, fitted again with the priors that its fit has shown to suit it."""
        return self._moved(self._moved(trial, []), [])

    def probe(self, trial: Trial) -> Trial:
        """Fits the rows that only just lose, since the other items may have bent to suit a wrong one."""
        tried: set[tuple[int, bytes]] = set()
        for _ in range(PROBES):
            near = [
                (odds[option], item, option)
                for item, (odds, rows) in enumerate(zip(trial.odds, trial.rows, strict=True))
                for option in np.flatnonzero(odds > -NEAR)[1:].tolist()
                if (item, bytes(rows[option])) not in tried
                and (trial.entries.sum(axis=0) > trial.entries[item] & ~rows[option]).all()
            ]
            if not near:
                break
            _, item, option = max(near)
            tried.add((item, bytes(trial.rows[item][option])))
            if (other := self.settle(self._moved(trial, [(item, option)]))).score > trial.score + MARGIN:
                trial = self.settle(self.climb(other))
        return trial

    def _moves(self, trial: Trial) -> list[tuple[int, int]]:
        """Items with their best options, the largest gain first. Each attribute's size stays in bounds."""
        fewest = np.where(self.draft.is_named, 1, MIN_ITEMS) if self.draft else MIN_ITEMS
        sizes, moves = trial.entries.sum(axis=0), []
        for item in np.argsort([-odds.max() for odds in trial.odds], kind="stable").tolist():
            changes = trial.rows[item].astype(int) - trial.entries[item]
            is_barred = (changes < 0) & (sizes <= fewest) | (changes > 0) & (sizes >= self.widest_column)
            if option := int(np.where(is_barred.any(axis=1), -np.inf, trial.odds[item]).argmax()):
                moves.append((item, option))
                sizes = sizes + changes[option]
        return moves

    def _moved(self, trial: Trial, moves: Sequence[tuple[int, int]]) -> Trial:
        choices, owners = dict(moves), self.patterns.item_steps.owners.tolist()
        chosen = [(each, choices.get(item, 0)) for each, item in zip(trial.options, owners, strict=True)]
        required, shape, success = map(np.array, zip(*(each.taken(n) for each, n in chosen), strict=True))
        return self._tried(replace(trial.model, required=required, shape=shape, success=success))

    def _tried(self, start: Model) -> Trial:
        steps, attributes = self.patterns.item_steps, start.required.shape[1]
        model = start.fitted(self.patterns, lambda: self.progress(attributes))
        counts = model.expectation(self.patterns)
        options = list(row_options(model, counts, self.sample))
        rows = [options[first].rows for first in steps.firsts]
        logs = [
            sum(options[step].evidence for step in span) + self._log_prior(item, rows[item])
            for item, span in enumerate(steps.spans.values())
        ]
        expected, of_states = share_prior(counts)
        score = counts.log_likelihood - float(counts.students @ np.log(model.shares)) + of_states
        score += sum(each[0] for each in logs)
        odds = [each - each[0] for each in logs]
        return Trial(
            model.required[steps.firsts], replace(model, expected=expected), score, options, rows, odds
        )

    def _log_prior(self, item: int, rows: BoolArray) -> FloatArray:
        """Cells are independent, except that a row is never empty."""
        chance, tolls = np.full(rows.shape[1], min(0.5, USUAL_ROW / rows.shape[1])), 0.0
        if self.draft:
            chance = np.where(self.draft.is_stated[item], self.draft.chances[item], chance)
            tolls = (
                self.is_sparing * TOLL * self.students * (rows & (self.draft.cells[item] == 0)).sum(axis=1)
            )
        with np.errstate(divide="ignore"):
            logs: FloatArray = np.log(np.where(rows, chance, 1 - chance)).sum(axis=1) - tolls
        return logs - float(np.log1p(-np.prod(1 - chance)))


def thinned(patterns: Patterns, students: int, rng: np.random.Generator) -> Patterns:
    """About so many of them, at random; all, if there are no more."""
    return patterns.recount(
        rng.binomial(patterns.counts.astype(int), min(1, students / patterns.n_students)).astype(float)
    )
