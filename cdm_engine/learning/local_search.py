"""Local search over Q-matrices with a fixed number of attributes: hill climbing by changes of rows.

A matrix's score is its log posterior probability: the marginal likelihood of its rows (rows.py) and of the
states' shares (model.py), times a Bernoulli prior on its cells.

The constants were set by judgement. docs/methods.md#proposals-and-blueprints measures the search as a whole.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import softmax

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sampling
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.kernel.estep import expect
from cdm_engine.learning.draft import Draft
from cdm_engine.learning.model import Start, posterior_mode, share_prior
from cdm_engine.learning.rows import Neighbourhood, neighbourhoods
from cdm_engine.model.fit import Fit
from cdm_engine.model.likelihood import subsample

USUAL_ROW = 1.7  # attributes per item, as in experts' matrices
MOST_STUDENTS = 100_000  # a larger cohort is weighted down to this, or trivial misfit would earn a 1
SAMPLED_STUDENTS = 6000  # enough for a row's information, which needs far less precision than its gradient
MOST_ROUNDS = 30  # bounds the time of one climb
WIDEST_COLUMN = 0.6  # in a sparse search, no attribute grows past this share of the items


@dataclass(frozen=True, eq=False)
class Candidate:
    """A Q-matrix with its fit, its score and the scores of its neighbours."""

    fit: Fit
    pseudo_counts: FloatArray  # (states,) the Dirichlet prior that suits this fit, for the next one
    score: float  # the log posterior probability of the matrix, up to a constant
    neighbourhoods: list[Neighbourhood]  # per step
    rows: list[BoolArray]  # per item: (options, attributes)
    log_odds: list[FloatArray]  # per item: the log odds of each option against its current row

    @property
    def entries(self) -> BoolArray:
        return self.fit.qmatrix.entries

    @property
    def probabilities(self) -> FloatArray:
        """(items, attributes): the posterior probability of a 1, given the other items' rows."""
        return np.array([softmax(each) @ rows for each, rows in zip(self.log_odds, self.rows, strict=True)])


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """Scores and improves Q-matrices on one cohort."""

    patterns: Patterns
    sample: Patterns  # some of the same students, weighted to stand for all
    progress: Callable[[int], object]  # called at each E-step with the number of attributes
    draft: Draft | None = None  # whose stated cells are held
    is_sparse: bool = False  # whether to bound the 1s, which might only imitate a continuous ability

    @classmethod
    def of(
        cls,
        patterns: Patterns,
        rng: np.random.Generator,
        progress: Callable[[int], object],
        is_sparse: bool = False,
    ) -> Self:
        """Scales the weights to Kish's effective sample size, and draws the sample."""
        students = min(
            patterns.n_students * Sampling.of(patterns).kish_power(patterns.weights), MOST_STUDENTS
        )
        sample = subsample(patterns, rng, SAMPLED_STUDENTS)
        whole, sample = (
            replace(p, weights=p.weights * students / p.weights.sum()) for p in (patterns, sample)
        )
        return cls(whole, sample, progress, None, is_sparse)

    @cached_property
    def students(self) -> float:
        return float(self.patterns.weights.sum())

    @property
    def widest_column(self) -> int:
        return math.ceil(len(self.patterns.items) * (WIDEST_COLUMN if self.is_sparse else 1))

    def start(self, entries: BoolArray) -> Candidate:
        return self._scored(Start.rough(self.patterns, entries[self.patterns.item_steps.owners]))

    def climb(self, current: Candidate) -> Candidate:
        """Changes every row that would gain alone. If together they lose, tries the better half of them."""
        for _ in range(MOST_ROUNDS):
            moves = self._moves(current)
            while moves and (moved := self._moved(current, moves)).score <= current.score:
                moves = moves[: len(moves) // 2]
            if not moves:
                break
            current = moved
        return current

    def refit(self, current: Candidate) -> Candidate:
        """Fits the same matrix twice more, each time with the priors that the last fit chose."""
        return self._moved(self._moved(current, []), [])

    def _moves(self, current: Candidate) -> list[tuple[int, int]]:
        """Lists items with their best options, largest gain first, keeping each column's sum in bounds."""
        fewest = np.where(self.draft.is_named, 1, MIN_ITEMS) if self.draft else MIN_ITEMS
        sizes, moves = current.entries.sum(axis=0), []
        for item in np.argsort([-log_odds.max() for log_odds in current.log_odds], kind="stable").tolist():
            changes = current.rows[item].astype(int) - current.entries[item]
            is_barred = (changes < 0) & (sizes <= fewest) | (changes > 0) & (sizes >= self.widest_column)
            if option := int(np.where(is_barred.any(axis=1), -np.inf, current.log_odds[item]).argmax()):
                moves.append((item, option))
                sizes = sizes + changes[option]
        return moves

    def _moved(self, current: Candidate, moves: Sequence[tuple[int, int]]) -> Candidate:
        choices, owners = dict(moves), self.patterns.item_steps.owners.tolist()
        steps = zip(current.neighbourhoods, owners, strict=True)
        chosen = [each.option(choices.get(item, 0)) for each, item in steps]
        required, shape, success = map(np.array, zip(*chosen, strict=True))
        return self._scored(Start(required, shape, success, current.fit.shares, current.pseudo_counts))

    def _scored(self, start: Start) -> Candidate:
        steps, attributes = self.patterns.item_steps, start.required.shape[1]
        fit = posterior_mode(self.patterns, start, lambda: self.progress(attributes))
        counts = expect(self.patterns, fit.success, fit.shares)
        nearby = list(neighbourhoods(fit, counts, self.sample))
        rows = [nearby[first].rows for first in steps.firsts]
        logs = [
            sum(nearby[step].evidence for step in span) + self._log_prior(item, rows[item])
            for item, span in enumerate(steps.spans.values())
        ]
        pseudo_counts, of_states = share_prior(counts)
        score = counts.log_likelihood - float(counts.students @ np.log(fit.shares)) + of_states
        score += sum(each[0] for each in logs)
        return Candidate(fit, pseudo_counts, score, nearby, rows, [each - each[0] for each in logs])

    def _log_prior(self, item: int, rows: BoolArray) -> FloatArray:
        """The log prior of these rows: cells are independent, except that a row is never empty."""
        chance = np.full(rows.shape[1], min(0.5, USUAL_ROW / rows.shape[1]))
        if self.draft:
            chance = np.where(self.draft.is_stated[item], self.draft.cells[item], chance)
        with np.errstate(divide="ignore"):
            logs: FloatArray = np.log(np.where(rows, chance, 1 - chance)).sum(axis=1)
        return logs - float(np.log1p(-np.prod(1 - chance)))
