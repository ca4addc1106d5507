"""The search over whole Q-matrices: stepwise in the number of attributes, or from a draft.

Local searches start from an exploratory factor analysis, and from the best matrix with one attribute more
or fewer. The constants were set by judgement.
docs/methods.md#proposals-and-blueprints measures the search as a whole.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.correlations import implied_correlations, observed_correlations
from cdm_engine.data.patterns import pool
from cdm_engine.data.qmatrix import column_order
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.estimation.irt import fit_2pl
from cdm_engine.learning.draft import MOST_ATTRIBUTES, WIDEST_ROW, Draft
from cdm_engine.learning.local_search import Candidate, LocalSearch

LEAST_GAIN = 1e-3  # of log-likelihood per student, for a further attribute: a large cohort finds any gain
BRANCHES = 2  # starts that are taken from each neighbouring number of attributes; each costs a climb
PASSES = 3  # backward and forward passes in a thorough search; each costs several climbs
PRIOR_STUDENTS = 25  # the 2PL's prior counts as this many students; BIC's single one is too harsh on it
MOST_EXPLORED = 9  # past this many attributes, trying one more than is wanted takes too long
SALIENT = 0.5  # a loading of this share of the largest counts as a 1 in a start


class _Stepwise:
    """Forward and backward selection of attributes. It keeps the best matrix for each number of them."""

    def __init__(self, local: LocalSearch, passes: int) -> None:
        # Where one ability fits as well, many matrices score alike, and further passes gain little.
        self.passes = max(passes - 2, 0) if local.is_sparse else passes
        self.local, self.correlations = local, observed_correlations(local.patterns)[0]
        self.best = {1: local.refit(local.start(np.ones((len(self.correlations), 1), bool)))}
        self._tried: set[bytes] = set()

    def choose(self) -> Candidate:
        """Adds attributes until one fails to improve the score, or in a thorough search two in a row."""
        most = min(MOST_ATTRIBUTES, len(self.correlations) // MIN_ITEMS)
        while len(self.best) < min(most, self._best_size() + 1 + self._looks_past(len(self.best))):
            self._grow(len(self.best) + 1)
        for _ in range(self.passes):
            size = self._best_size()
            self._revisit(size)
            if self._best_size() == size:
                break
        return self.best[self._best_size()]

    def reach(self, attributes: int) -> Candidate:
        """Returns the best matrix with this many attributes."""
        while len(self.best) < attributes + self._looks_past(attributes):
            self._grow(len(self.best) + 1)
        self._revisit(attributes)
        return self.best[attributes]

    def _looks_past(self, attributes: int) -> bool:
        return self.passes > 1 and attributes < MOST_EXPLORED

    def _best_size(self) -> int:
        return max(self.best, key=lambda k: self.best[k].score - k * LEAST_GAIN * self.local.students)

    def _revisit(self, attributes: int) -> None:
        """Drops an attribute and adds one, since changes of single rows rarely mend a wrong attribute."""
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
        below, steps = self.best[attributes - 1], self.local.patterns.item_steps
        residuals = self.correlations - implied_correlations(steps, below.fit.success, below.fit.shares)
        grown = [np.column_stack([below.entries, group]) for group in _residual_clusters(residuals, BRANCHES)]
        self._climb(self._fitted([_factor_start(self.correlations, attributes), *grown]))

    def _shrink(self, attributes: int) -> None:
        above = self.best[attributes + 1]
        candidates = self._fitted(_merged_starts(above.entries, above.fit.states, above.fit.shares))
        self._climb(sorted(candidates, key=lambda candidate: -candidate.score)[:BRANCHES])

    def _fitted(self, starts: Iterable[BoolArray]) -> list[Candidate]:
        """Scores the starts that have not been tried yet in any order of their columns."""
        starts = (_narrowed(start, self.local.widest_column) for start in starts)
        fresh = {b"".join(sorted(map(bytes, start.T))): start for start in starts}
        fresh = {key: start for key, start in fresh.items() if key not in self._tried}
        self._tried |= set(fresh)
        return [self.local.start(start) for start in fresh.values() if start.sum(axis=1).max() <= WIDEST_ROW]

    def _climb(self, candidates: Iterable[Candidate]) -> None:
        for candidate in map(self.local.climb, candidates):
            k = candidate.entries.shape[1]
            if k not in self.best or candidate.score > self.best[k].score:
                self.best[k] = candidate


def search(local: LocalSearch, draft: Draft, passes: int = PASSES) -> Candidate:
    """The best matrix with the draft's stated cells and attributes, or with any number if it has none."""
    if not draft.is_stated.any():
        stepwise = _Stepwise(local, passes)
        found = stepwise.reach(len(draft.attributes)) if draft.attributes else stepwise.choose()
        return local.climb(local.refit(found))
    starts, local = _draft_starts(local, draft, passes), replace(local, draft=draft)
    ends = (local.climb(local.refit(local.start(start))) for start in starts)
    return max(ends, key=lambda candidate: candidate.score)


def imitates_ability(local: LocalSearch, draft: Draft) -> bool:
    """Whether the 2PL is more probable than a quick search's matrix, by a criterion like BIC.

    If so, any further 1 improves the fit a little by standing in for the ability, and says nothing about
    its item. The search should then be sparse.
    """
    candidate = search(local, draft, passes=0)
    answered = pool(local.patterns, items=list(compress(local.patterns.items, local.patterns.answered)))
    ability = fit_2pl(answered, progress=lambda _: local.progress(candidate.entries.shape[1]))
    cost = ability.n_parameters * math.log(local.students / PRIOR_STUDENTS)
    return bool(-(ability.deviance + cost) / 2 > candidate.score)


def _draft_starts(local: LocalSearch, draft: Draft, passes: int) -> list[BoolArray]:
    """Completes the draft in two ways: with its gaps filled by a search that ignores it, and with 0s."""
    stated = draft.cells == 1
    if draft.is_whole:
        return [stated]
    free = _Stepwise(local, passes).reach(len(draft.attributes)).probabilities
    free = free[:, column_order(free, draft.cells)]
    filled = np.where(draft.is_stated, stated, free > 0.5)
    sparse = np.where(draft.is_named, stated, filled)
    return [_without_empty_rows(start, free, draft) for start in (filled, sparse)]


def _without_empty_rows(entries: BoolArray, probabilities: FloatArray, draft: Draft) -> BoolArray:
    """Gives each empty row its most probable unlocked cell, preferring one that the draft left open."""
    favourite = np.where(draft.is_locked, -np.inf, probabilities - draft.is_stated).argmax(axis=1)
    return np.asarray(
        entries | np.eye(entries.shape[1], dtype=bool)[favourite] & ~entries.any(axis=1, keepdims=True)
    )


def _factor_start(correlations: FloatArray, attributes: int) -> BoolArray:
    """A Q-matrix from principal axis factors, rotated by promax (Hendrickson and White, 1964)."""
    is_known = np.isfinite(correlations) & ~np.eye(len(correlations), dtype=bool)
    filled = np.where(is_known, correlations, 0)
    for rank in [1] * 10 + [attributes] * 10:  # the factors fill the diagonal, and pairs that nobody saw
        values, vectors = np.linalg.eigh(filled)
        loadings = vectors[:, -rank:] * np.sqrt(values[-rank:].clip(1e-6))
        filled = np.where(is_known, correlations, loadings @ loadings.T)
    loadings = _promax(loadings / (np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-9))
    loadings *= np.where((loadings**3).sum(axis=0) < 0, -1, 1)
    entries: BoolArray = loadings >= SALIENT * loadings.max(axis=1, keepdims=True)
    np.put_along_axis(entries, loadings.argmax(axis=1, keepdims=True), True, axis=1)
    np.put_along_axis(entries, np.argsort(-loadings, axis=0)[:MIN_ITEMS], True, axis=0)
    return entries


def _residual_clusters(residuals: FloatArray, count: int) -> list[BoolArray]:
    """Finds distinct groups of items with positive residual correlations, the strongest first.

    Power iteration on non-negative weights, started from each item in turn, finds that item's group.
    """
    excess = np.nan_to_num(residuals) * ~np.eye(len(residuals), dtype=bool)
    weights, damping = np.eye(len(excess)), np.abs(excess).max()
    for _ in range(15):
        weights = (excess @ weights + damping * weights).clip(0)
        weights /= np.linalg.norm(weights, axis=0) + 1e-12
    groups: list[BoolArray] = []
    for each in weights.T[np.argsort(-np.vecdot(weights.T @ excess, weights.T), kind="stable")]:
        group = each > SALIENT * each.max()
        group[np.argsort(-(each + 1e-3 * excess @ each))[:MIN_ITEMS]] = True
        if all(2 * (group & other).sum() <= (group | other).sum() for other in groups):
            groups.append(group)
    return groups[:count]


def _merged_starts(entries: BoolArray, states: BoolArray, shares: FloatArray) -> list[BoolArray]:
    """Drops each attribute in turn. An item left with none gets the most correlated of the others."""
    together = np.cov(states.T, aweights=shares, ddof=0)
    closeness = together / np.sqrt(together.diagonal()) - 2 * np.eye(len(together))
    starts = []
    for dropped, nearest in enumerate(closeness.argmax(axis=1)):
        start = entries.copy()
        start[entries[:, dropped] & (entries.sum(axis=1) == 1), nearest] = True
        starts.append(np.delete(start, dropped, axis=1))
    return starts


def _narrowed(entries: BoolArray, most: int) -> BoolArray:
    """Cuts each column down to `most` items, by dropping those with the most other attributes."""
    entries = entries.copy()
    for column in entries.T:
        others = np.where(column, entries.sum(axis=1) - 1, 0)
        surplus = np.clip(column.sum() - most, 0, np.count_nonzero(others))
        column[np.argsort(-others, kind="stable")[:surplus]] = False
    return entries


def _promax(loadings: FloatArray) -> FloatArray:
    rotated = loadings
    for _ in range(50):  # varimax
        left, _, right = np.linalg.svd(loadings.T @ (rotated**3 - rotated * (rotated**2).mean(axis=0)))
        rotated = loadings @ left @ right
    oblique = rotated @ np.linalg.lstsq(rotated, rotated**3)[0]
    return np.asarray(oblique / (np.abs(oblique).max(axis=0) + 1e-9))
