"""Growth in one ability, which needs no Q-matrix: of the cohort, of a group, and of each student.

The items are calibrated on all the sittings together, and then held. A change errs for three reasons, whose
variances add up: the students who happened to sit, the error in the items, and the anchors' own small moves.
The first two are sandwich estimates under the survey design, so they do not rest on the model being right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.coding import MISSING
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.survey import Sampling, Z, few_clusters
from cdm_engine.inference.conditional import Conditional, conditional
from cdm_engine.inference.intervals import CredibleInterval
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.ability import normal_shares
from cdm_engine.transitions.ability_model import NODES, AbilityLikelihood
from cdm_engine.transitions.anchor_moves import linking_covariance
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.persistence import power
from cdm_engine.transitions.population import SIMULATED, PanelPopulation
from cdm_engine.transitions.recursion import Markov, map_smoothed

MOST_CALIBRATING = 20_000  # students; they fix the first sitting's standard deviation within about 1%
FEWEST_SIMULATED = 4000  # students behind an information: a standard error then errs by about 2%
FIXED = 1e-4  # the prior's standard deviation for the mean and the spread that set the scale
VAGUE = 2.0  # the standard deviation of a student's prior


class Means(NamedTuple):
    """Mean abilities at each sitting, in the cohort's standard deviations at the first."""

    estimate: FloatArray  # (sittings,)
    covariance: FloatArray

    def change(self, earlier: int, later: int) -> CredibleInterval:
        change = self.estimate[later] - self.estimate[earlier]
        return _interval(change, _of_difference(self.covariance, earlier, later))


class _Moments(NamedTuple):
    """Some students' mean at each sitting, and then their log standard deviation at the first."""

    estimate: FloatArray  # on the items' scale
    sampling: FloatArray  # its covariance if the items were known
    item_errors: FloatArray  # (held coefficients, ...): how far each row of the items' errors moves it


@dataclass(frozen=True, eq=False)
class AbilityGrowth:
    likelihood: AbilityLikelihood
    mode: FloatArray  # (coefficients,)
    item_errors: FloatArray  # (held coefficients, the same): a square root of their covariance
    linking: FloatArray  # (sittings, sittings): the covariance of the means that the anchors' moves add
    converged: bool

    @cached_property
    def cohort(self) -> Means:
        return self._standardised(self._everyone)

    def of_group(self, students: IntArray, clusters: IntArray | None = None) -> Means:
        """These students' means. `clusters` has an entry for each of them, and replaces the panel's."""
        own = self.likelihood.of_students(students)
        if clusters is not None:
            own = replace(own, panel=replace(own.panel, clusters=clusters))
        return self._standardised(self._moments(own))

    @cached_property
    def has_answers(self) -> BoolArray:
        """(sittings, students)"""
        return np.array([(each.answers != MISSING).any(axis=1) for each in self.likelihood.panel.papers])

    def of_students(self, students: IntArray, earlier: int, later: int) -> CredibleInterval:
        """Each one's change, by their own answers alone.

        A prior from the cohort's growth would give a student who stood still the others' gain. So the prior
        is vague, and the same at every sitting.
        """
        means, variances = self._abilities[:, [earlier, later]][..., students]
        common = _of_difference(self.cohort.covariance, earlier, later)
        return _interval((means[1] - means[0]) / self._unit, variances.sum(axis=0) / self._unit**2 + common)

    @cached_property
    def _everyone(self) -> _Moments:
        return self._moments(self.likelihood)

    @property
    def _unit(self) -> float:
        """The cohort's standard deviation at the first sitting, on the items' scale."""
        return float(np.exp(self._everyone.estimate[-1]))

    def _moments(self, own: AbilityLikelihood) -> _Moments:
        """Estimates these students' own distribution, with the items held and the calibration as prior."""
        cut, rng = own.n_held, np.random.default_rng(0)
        scales, moved = own.scales[cut:], self.mode[:cut] + self.item_errors
        rows = np.vstack([own.means, np.eye(len(scales))[1]])
        with single_threaded_blas():
            found = conditional(PanelPopulation(own, self.mode, scales, rng, moved, FEWEST_SIMULATED))
            mode = self.mode + np.pad(scales * found.mode, (cut, 0))
            sampling = _sandwich(own, mode, found, rows * scales)
            return _Moments(rows @ mode[cut:], sampling, found.item_errors * scales @ rows.T)

    def _standardised(self, own: _Moments) -> Means:
        """Puts the means in the cohort's standard deviations, with a covariance by the delta method.

        A group's means are taken to covary with the cohort's deviation as the cohort's own do.
        """
        means, everyone = own.estimate[:-1], self._everyone
        sampling = everyone.sampling.copy()
        sampling[:-1, :-1] = own.sampling[:-1, :-1]
        item_errors = np.column_stack([own.item_errors[:, :-1], everyone.item_errors[:, -1]])
        jacobian = np.column_stack([np.eye(len(means)), -means]) / self._unit
        covariance = jacobian @ (sampling + item_errors.T @ item_errors) @ jacobian.T
        return Means(means / self._unit, covariance + self.linking)

    @cached_property
    def _abilities(self) -> FloatArray:
        """(2, sittings, students): the posterior means, and their variances over repeated sittings.

        With the posterior variance v and the prior's V, the latter is v (1 - v / V).
        """
        model = self.likelihood.model(self.mode)
        prior = normal_shares(self._everyone.estimate[:-1].mean(keepdims=True), np.array([VAGUE]), NODES)[0]
        afresh = Markov(model.success, prior, np.broadcast_to(prior, model.moves.shape))
        powers = np.array([NODES, NODES**2])
        with single_threaded_blas():
            moments = map_smoothed(lambda found: powers @ found.posteriors, self.likelihood.panel, afresh)
            means, squares = np.concatenate(list(moments), axis=2).swapaxes(0, 1)
        variances = squares - means**2
        return np.array([means, variances * (1 - variances / VAGUE**2).clip(0.5)])


def one_ability(items: Sequence[str]) -> QMatrix:
    """The Q-matrix of a `Sitting` in a panel of one ability."""
    return QMatrix(tuple(items), ("ability",), np.ones((len(items), 1), bool))


def fit_ability_growth(panel: Panel, drifted: int = 0, seed: int = 0) -> AbilityGrowth:
    """Fits a panel whose sittings have `one_ability` as their Q-matrix, and are all joined by anchors.

    `drifted` is how many more anchors the screening left out.
    """
    rng, likelihood = np.random.default_rng(seed), AbilityLikelihood.of(panel)
    sample = likelihood.of_students(rng.permutation(np.flatnonzero(panel.weights))[:MOST_CALIBRATING])
    cut, scales = likelihood.n_held, likelihood.scales
    scales[cut : cut + 2] = FIXED
    with single_threaded_blas():
        found = conditional(
            PanelPopulation(sample, np.zeros(len(scales)), scales, rng, np.zeros((0, 0)), FEWEST_SIMULATED)
        )
        mode, simulated = scales * found.mode, max(SIMULATED * len(scales), FEWEST_SIMULATED)
        covariance = _sandwich(sample, mode, found, np.diag(scales)[:cut])
        linking = linking_covariance(sample, mode, scales, drifted, simulated, rng)
    return AbilityGrowth(likelihood, mode, power(covariance, 0.5), linking, found.converged)


def _sandwich(
    likelihood: AbilityLikelihood, mode: FloatArray, found: Conditional[PanelPopulation], rows: FloatArray
) -> FloatArray:
    """The covariance of these (quantities, free coefficients) combinations, with the prior's part of it."""
    panel, scores, directions = likelihood.panel, likelihood.scorer(mode), found.covariance @ rows.T
    scaled = found.population.scales[:, None] * directions * panel.effective_students
    influences = map_smoothed(
        lambda each: scores(each)[:, -len(scaled) :] @ scaled, panel, likelihood.model(mode)
    )
    sampling = Sampling.of_students(np.arange(len(panel)), panel.weights, panel.clusters, len(panel))
    covariance = sampling.covariance(panel.weights, np.vstack(list(influences)))
    students = few_clusters(max(round(panel.effective_students), 2)) if sampling.clusters is None else 1
    return np.asarray(students * covariance + directions.T @ directions)


def _of_difference(covariance: FloatArray, a: int, b: int) -> float:
    return float(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b])


def _interval(change: FloatArray, variance: FloatArray | float) -> CredibleInterval:
    half = Z * np.sqrt(variance)
    return CredibleInterval(change, change - half, change + half)
