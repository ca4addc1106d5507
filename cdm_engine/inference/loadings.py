"""The posterior of a Q-matrix under a linear factor model, which suits graded and discrete skills alike.

Items i and j correlate by λᵢ'Φλⱼ + κ cᵢ cⱼ + ν nᵢⱼ. Φ holds the skills' correlations, and nothing else is
assumed of their distribution. The other terms show no skill. One is a difficulty factor, with c an item's
centred easiness times its strength: easy items go together because their curves bend alike. In the other, n
falls with the items' distance, since neighbours may share a passage that was not declared. The loadings are

    λ = d u + e,    d ~ N(0.5, 0.2²),    e ~ N(0, τ² I).

The direction u, with u'Φu = 1, follows from its row and from the rule by which the row's skills combine. The
slight loadings e (Muthén and Asparouhov, 2012) set the least effect worth having. Each stated cell is wrong
with probability ε. That rate, κ, ν and the rules' shares are learnt from the exam.

Given the other items' loadings, an item's correlations with them are a regression on its own, so every
direction has a marginal likelihood in closed form. All items move towards their posterior means together,
until none moves. The constants were tuned on simulated exams; `python -m benchmarks doubtful` measures them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit, softmax, xlogy

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.qmatrix import column_order

STRENGTH, STRENGTH_SCALE = 0.5, 0.2  # of d, an item's correlation with its skills
SLIGHT = 0.04  # τ
# No model is exact, so n students count as 1 / (1/n + 1/m) (Wu and Browne, 2015), where m has this limit.
# 1/m is also at least this factor times the misfit, which runs of items share, so that it does not average
# out. With a factor of 6, undeclared passages and stems took over the skills of three real exams.
MOST_STUDENTS, MISFIT_FACTOR = 4000, 16
CHANCE = 3  # standard deviations of χ² that count as no misfit
ERROR_RATE, PRIOR_CELLS = 0.04, 20  # the mean of ε's beta prior, and the cells that it is worth
RULE_SHARES, PRIOR_ITEMS = np.array([0.5, 0.25, 0.25]), 3  # additive, all-of and any-of; likewise
SPARSITY = 0.6  # the log odds against a 1, whatever is stated: about a third of experts' cells are 1s
MOST_ROWS, USUAL_WIDEST = 100, 3  # which bound the rows that are tried
PASSAGE_REACH, STEM_REACH = 8, 2  # places in the Q-matrix, by judgement
UNUSUAL = 0.99  # the quantile of the other pairs' residuals beyond which neighbours may share a stem
MOST_PAIRS = 500_000  # of items, over all the searches of one kind

# The most rounds, the part of a move that is made, and a negligible move.
ROUNDS, STEP, SETTLED = 60, 0.6, 1e-3
FACTOR_ROUNDS = 20
LEAST_UNIQUE, LEAST_EIGENVALUE, RIDGE = 0.2, 0.02, 10  # these keep the regressions well conditioned
# Wrong cells make skills look alike, and alike skills hide wrong cells. So one search first holds the skills
# apart, by a floor on Φ's eigenvalues that falls over some rounds, and meanwhile holds ε.
APART, ANNEALED, ANNEALED_RATE = 0.6, 20, 0.1
SEARCH_COST = 1  # log odds for each changed cell: of many searches, one fits a little better by chance


class Directions(NamedTuple):
    """Every way in which an item might load."""

    rows: BoolArray  # (directions, skills)
    vectors: FloatArray  # (directions, skills) of any length
    rules: IntArray  # (directions,) a place in RULE_SHARES, or -1 for a row of one skill
    priors: FloatArray  # (directions,) given the row and the rule

    @classmethod
    def of(cls, rows: BoolArray, states: BoolArray, shares: FloatArray) -> Self:
        """Under the additive rule the skills count alike, or one counts double or half.

        The other rules are regressed on the skills, so a skill that an all-of item needs has no loading if
        all who hold the item's other skills hold it too.
        """
        lone, rows = rows[rows.sum(axis=1) == 1], rows[rows.sum(axis=1) > 1]
        owner, skill = np.nonzero(rows)
        double, owners = 1 + np.eye(rows.shape[1])[skill], np.r_[np.arange(len(rows)), owner, owner]
        held, regression = rows @ states.T.astype(float), skill_regression(states, shares)[0]
        passed = np.vstack([held == rows.sum(axis=1, keepdims=True), held > 0])
        of_rules = passed @ regression + 1e-6 * np.vstack([rows, rows])
        return cls(
            np.vstack([lone, rows[owners], rows, rows]),
            np.vstack([lone, rows, rows[owner] * double, rows[owner] / double, of_rules]),
            np.repeat([-1, 0, 1, 2], [len(lone), len(owners), len(rows), len(rows)]),
            np.r_[np.ones(len(lone)), 1 / np.bincount(owners)[owners], np.ones(2 * len(rows))],
        )


def skill_regression(states: BoolArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The (states, skills) matrix that regresses a value per state on the standardised skills, and Φ."""
    centred = states - shares @ states
    covariance = (centred.T * shares) @ centred + 1e-4 * np.eye(states.shape[1])
    deviations = np.sqrt(covariance.diagonal())
    regression = np.linalg.solve(covariance, centred.T * shares).T * deviations
    return regression, covariance / np.outer(deviations, deviations)


def candidate_rows(stated: BoolArray) -> BoolArray:
    """All the narrowest rows, and the stated ones with a cell changed, unless that widens a wide row."""
    k, widths = stated.shape[1], stated.sum(axis=1, keepdims=True)
    skills = np.eye(k, dtype=bool)
    widest = np.searchsorted(np.cumsum([math.comb(k, n + 1) for n in range(k)]), MOST_ROWS, "right")
    narrow = [np.any(each, axis=0) for n in range(widest) for each in combinations(skills, n + 1)]
    near = [stated ^ (skill & (stated | (widths < USUAL_WIDEST))) for skill in skills]
    rows = np.unique(np.vstack([narrow, stated, *near]), axis=0)
    return np.asarray(rows[rows.any(axis=1)])


def or_stated(rows: BoolArray, stated: BoolArray) -> BoolArray:
    """These rows, with the stated one in place of any that requires no skill."""
    return np.where(rows.any(axis=1, keepdims=True), rows, stated)


class Solution(NamedTuple):
    log_posterior: float  # up to a constant, and roughly: it only ranks solutions
    probabilities: FloatArray  # (items, skills) of a 1
    misfit: float  # the variance of the correlations given the skills, beyond that of sampling
    directions: Directions
    loadings: FloatArray  # (items, skills)
    phi: FloatArray

    @property
    def rows(self) -> BoolArray:
        """The cells that are more likely 1 than 0. An item may have none."""
        return self.probabilities > 0.5

    @property
    def unique(self) -> FloatArray:
        return _unique(self.loadings, self.phi)


@dataclass(frozen=True, eq=False)
class FactorModel:
    correlations: FloatArray  # (items, items)
    students: FloatArray  # (items, items) behind each correlation; 0 for one that is left out
    easiness: FloatArray  # (items,) the share of the marks that was earned
    stated: BoolArray  # (items, skills)
    is_locked: BoolArray
    misfit: float = 0.0  # that of an earlier solution

    @cached_property
    def weights(self) -> FloatArray:
        """(items, items) the students that each correlation counts for."""
        return self.students / (1 + self.students * max(1 / MOST_STUDENTS, MISFIT_FACTOR * self.misfit))

    @property
    def distances(self) -> IntArray:
        """(items, items) in places."""
        places = np.arange(len(self.stated))
        return np.asarray(np.abs(places[:, None] - places))

    @cached_property
    def nearness(self) -> FloatArray:
        """(items, items) how close two items stand, less the mean of that."""
        near = np.exp(-self.distances / PASSAGE_REACH)
        return np.asarray(near - np.vdot(near, self.weights) / (self.weights.sum() + 1e-12))

    def general_factor(self) -> FloatArray:
        """The loadings on one factor, by weighted least squares."""
        weighted, factor = self.weights * self.correlations, np.full(len(self.stated), 0.5)
        for _ in range(FACTOR_ROUNDS):
            factor = (factor + weighted @ factor / (self.weights @ factor**2 + 1e-12)) / 2
        return factor

    def without_stems(self) -> Self:
        """Leaves out neighbours that go together unusually well, so that no stem takes over a skill."""
        general, is_near = self.general_factor(), self.distances <= STEM_REACH
        if not (is_other := ~is_near & (self.students > 0)).any():
            return self
        excess = np.sqrt(self.weights) * (self.correlations - np.outer(general, general))
        is_stem = is_near & (excess > np.quantile(excess[is_other], UNUSUAL))
        return replace(self, students=np.where(is_stem, 0, self.students))

    def affordable(self, searches: int) -> int:
        """How many of these searches to make. A long paper's are slow, and it has no need of them."""
        return min(searches, MOST_PAIRS // self.correlations.size)

    def apart(self, directions: Directions, noise: FloatArray | float = 0) -> Solution:
        """The solution from the stated rows plus this noise, with skills that are at first held apart."""
        phi, rows = APART * np.eye(self.stated.shape[1]) + 1 - APART, self.stated + np.asarray(noise)
        loadings = STRENGTH * rows / np.sqrt(np.vecdot(rows @ phi, rows))[:, None]
        return self.solve(directions, loadings, phi, ANNEALED)

    def best(self, *solutions: Solution) -> Solution:
        """The likeliest of these, and of those reached by giving each factor the nearest skill's name."""
        renamed = [
            self.solve(each.directions, each.loadings[:, order], each.phi[np.ix_(order, order)])
            for each in solutions
            if ((order := column_order(each.probabilities, self.stated)) != np.sort(order)).any()
        ]
        return max(
            [*solutions, *renamed],
            key=lambda each: each.log_posterior - SEARCH_COST * np.sum(each.rows != self.stated),
        )

    def solve(
        self, directions: Directions, loadings: FloatArray, phi: FloatArray, annealed: int = 0
    ) -> Solution:
        """The solution that is reached from these (items, skills) loadings and this Φ."""
        students = self.weights
        prior, floors = _Prior(self, directions), np.geomspace(APART, LEAST_EIGENVALUE, annealed)
        for number, floor in enumerate(np.r_[floors, np.full(ROUNDS - annealed, LEAST_EIGENVALUE)]):
            correlations = self.due_to_skills(loadings @ phi @ loadings.T)
            regressions = _Regressions.of(correlations, students, loadings, phi)
            phi = regressions.next_phi(phi, floor)
            posterior, means, slight = _posterior(*regressions.given(phi), phi, directions, prior.logs)
            move = means + slight - loadings
            loadings = loadings + STEP * move
            prior.learn(posterior, ANNEALED_RATE if number < annealed else None)
            if number > annealed and np.abs(move).max() < SETTLED:
                break
        implied = loadings @ phi @ loadings.T
        unique = (1 - np.abs(self.correlations * (students > 0)).max(axis=1)).clip(LEAST_UNIQUE)
        squares = (students * (correlations - implied) ** 2) @ (1 / unique) @ (1 / unique)
        cost = squares / 4 + ((slight / SLIGHT) ** 2).sum() / 2 + prior.divergence(posterior)
        return Solution(
            -cost,
            (posterior @ directions.rows).clip(0, 1),
            self.misfit_of(implied + self.correlations - correlations),
            directions,
            loadings,
            phi,
        )

    def due_to_skills(self, implied: FloatArray) -> FloatArray:
        """The correlations less κ cᵢ cⱼ and ν nᵢⱼ, each by least squares and neither negative."""
        strength = np.sqrt(implied.diagonal() + 1e-12)
        c = strength * (self.easiness - np.average(self.easiness, weights=strength**2))
        residuals, term = self.correlations - implied, np.empty_like(implied)  # a long paper's are large
        for x, pattern in ((c, 1.0), (strength, self.nearness)):
            np.outer(x, x, out=term)
            term *= pattern
            product, square = (np.einsum("ij,ij,ij", self.weights, term, each) for each in (residuals, term))
            term *= max(product, 0) / (square + 1e-12)
            residuals -= term
        residuals += implied
        return np.asarray(residuals)

    def misfit_of(self, implied: FloatArray) -> float:
        """Each 1 and each pair of skills takes a degree of freedom."""
        return self._misfit(implied, self.stated.sum() + math.comb(self.stated.shape[1], 2))

    def one_factor_fits(self) -> bool:
        implied = np.outer(general := self.general_factor(), general)
        return not self._misfit(implied + self.correlations - self.due_to_skills(implied), len(general))

    def _misfit(self, implied: FloatArray, parameters: int) -> float:
        """From the residuals' χ², beyond chance."""
        students, precision = self.students, 1 / (1 - implied.diagonal()).clip(LEAST_UNIQUE)
        statistic = (students * (self.correlations - implied) ** 2) @ precision @ precision / 2
        df = max(np.count_nonzero(students) / 2 - parameters, 1)
        excess = statistic - df - CHANCE * math.sqrt(2 * df)
        return float(excess / df / students[students > 0].mean()) if excess > 0 else 0.0


class _Prior:
    """The prior of each item's direction, whose error rate and shares of the rules are learnt by EM."""

    def __init__(self, model: FactorModel, directions: Directions) -> None:
        def differences(cells: BoolArray) -> FloatArray:
            return (cells & model.stated) @ (1.0 - directions.rows.T) + (cells & ~model.stated) @ (
                1.0 * directions.rows.T
            )

        self.errors = differences(~model.is_locked)
        self.rules = directions.rules
        self.cells = (~model.is_locked).sum()
        own = np.log(directions.priors) - SPARSITY * directions.rows.sum(axis=1)
        self.fixed = np.where(differences(model.is_locked) > 0, -1e9, own)
        self.rate, self.shares = ERROR_RATE, RULE_SHARES

    @property
    def logs(self) -> FloatArray:
        """(items, directions)"""
        of_rules = np.log(np.append(self.shares, 1))[self.rules]
        return np.asarray(self.fixed + of_rules + self.errors * logit(self.rate))

    def learn(self, posterior: FloatArray, rate: float | None) -> None:
        errors = np.vdot(posterior, self.errors) + ERROR_RATE * PRIOR_CELLS
        items = np.bincount(self.rules + 1, posterior.sum(axis=0))[1:] + RULE_SHARES * PRIOR_ITEMS
        self.rate, self.shares = rate or errors / (self.cells + PRIOR_CELLS), items / items.sum()

    def divergence(self, posterior: FloatArray) -> float:
        """Kullback and Leibler's, of the posterior from the prior."""
        entropy = -xlogy(posterior, posterior).sum()
        return float(-entropy - np.vdot(posterior, self.logs) - self.cells * np.log1p(-self.rate))


class _Regressions(NamedTuple):
    """Of each item's correlations r on the others' loadings. A weight w is students over unique variance."""

    h: FloatArray  # (items, skills, skills) Σ w λᵢ λᵢ'
    s: FloatArray  # (items, skills) Σ w λᵢ r
    unique: FloatArray  # (items,)
    students: FloatArray  # (items,)
    loadings: FloatArray

    @classmethod
    def of(
        cls, correlations: FloatArray, students: FloatArray, loadings: FloatArray, phi: FloatArray
    ) -> Self:
        unique = _unique(loadings, phi)
        h = (students @ (outer_rows(loadings) / unique[:, None])).reshape(-1, *phi.shape)
        s = (students * correlations) @ (loadings / unique[:, None])
        return cls(h, s, unique, students.max(axis=1).clip(1), loadings)

    def next_phi(self, phi: FloatArray, floor: float) -> FloatArray:
        """Weighted least squares with the diagonal held at 1, and then with no eigenvalue under `floor`."""
        k, loadings = len(phi), self.loadings
        normal = (outer_rows(loadings).T / self.unique) @ self.h.reshape(-1, k * k)
        normal = normal.reshape(k, k, k, k).transpose(0, 2, 1, 3).reshape(k * k, -1)
        gap = ((loadings.T / self.unique) @ self.s).ravel() - normal @ phi.ravel()
        found = phi + np.linalg.solve(normal + np.diag(RIDGE + 1e12 * np.eye(k).ravel()), gap).reshape(k, k)
        values, vectors = np.linalg.eigh((found + found.T) / 2)
        found = vectors * values.clip(floor) @ vectors.T
        return np.asarray(found / np.sqrt(np.outer(found.diagonal(), found.diagonal())))

    def given(self, phi: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each item's information about its loadings, and its score at 0, given the other items' answers."""
        covariance = phi @ np.linalg.inv(np.eye(len(phi)) + self.h @ phi / self.students[:, None, None])
        explained = np.vecdot(self.loadings, np.matvec(phi - covariance, self.loadings))
        scaled = covariance / (1 - explained).clip(LEAST_UNIQUE)[:, None, None]
        return scaled @ self.h @ phi, np.matvec(scaled, self.s)


def _posterior(
    information: FloatArray, score: FloatArray, phi: FloatArray, directions: Directions, log_prior: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The (items, directions) posterior, with e and d integrated out, and the means of d u and of e."""
    blur = np.linalg.inv(np.eye(len(phi)) + SLIGHT**2 * information)
    information, score = blur @ information, np.matvec(blur, score)
    u = directions.vectors / np.sqrt(np.vecdot(directions.vectors @ phi, directions.vectors))[:, None]
    precision = information.reshape(len(score), -1) @ outer_rows(u).T + STRENGTH_SCALE**-2
    strength = (score @ u.T + STRENGTH / STRENGTH_SCALE**2).clip(0) / precision
    posterior = softmax((strength**2 * precision - np.log(precision)) / 2 + log_prior, axis=1)
    means = (posterior * strength) @ u
    return posterior, means, SLIGHT**2 * (score - np.matvec(information, means))


def _unique(loadings: FloatArray, phi: FloatArray) -> FloatArray:
    """The part of each item's variance that the skills leave."""
    return np.asarray((1 - np.vecdot(loadings @ phi, loadings)).clip(LEAST_UNIQUE))


def outer_rows(rows: FloatArray) -> FloatArray:
    """Each row's outer product with itself, flattened."""
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)
