"""A normal distribution of the skills at all sittings, and its likelihood from the students' scores.

At sitting t the skills are z = μ + R^½ G w, with w standard normal. Those who sat have μ = 0 and G = I; all
students together, or a group, may differ. The next sitting's w is P w plus chance. So P is how far students
keep their places: it is I if all of them do, however far they move together.

The likelihood is that of a normal distribution with the scores' mean and covariance. It needs only the
moments of the students who sat each set of sittings, and is regular at P = I and a little beyond. A draw
beyond is brought back to I, so that "nobody changed" has a probability above 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, crossed, forward_differences
from cdm_engine.transitions.panel import MISSED
from cdm_engine.transitions.scores import Scores

# The prior, by judgement. Standard deviations are of a term for all skills and of each skill's own.
USUAL_PERSISTENCE = 0.9
LASTING_MEAN, PASSING_MEAN = (1.0, 0.5), (0.5, 0.3)  # of μ: at every sitting, and at one
LASTING_SPREAD, PASSING_SPREAD = 0.2, 0.1  # of G, along the general ability and across it
PERSISTENCE = (0.15, 0.1, 0.05)  # of P: throughout, along the general ability, and along each skill
RIDGE = 1e-3  # the variance of a slight noise in every score, since some may follow from the others


class Normal(NamedTuple):
    mean: FloatArray  # (sittings x skills,)
    covariance: FloatArray


def power(matrices: FloatArray, exponent: float) -> FloatArray:
    """Of symmetric matrices whose eigenvalues are not below 0, but for rounding."""
    values, axes = np.linalg.eigh(matrices)
    return np.asarray(axes * values.clip(1e-12)[..., None, :] ** exponent @ axes.mT)


class PersistenceModel:
    """The coefficients have a standard normal prior. They are those of μ, of G, and then of P."""

    def __init__(self, sittings: Sequence[Scores]) -> None:
        self.sittings, count, k = sittings, len(sittings), len(sittings[0].correlations)
        self._roots = power(np.array([each.correlations for each in sittings]), 0.5)
        own, general, each = np.eye(k), np.full((k, k), 1 / k), np.eye(count)
        lasting, passing = ([[a] * k, *(b * own)] for a, b in (LASTING_MEAN, PASSING_MEAN))
        self._means = np.vstack([np.kron(np.ones(count), lasting), np.kron(each, passing)])
        times = np.vstack([np.full(count, LASTING_SPREAD), PASSING_SPREAD * each])
        self._spreads = np.kron(times, np.reshape([general, own - general], (2, -1)))
        throughout, along_general, along_skill = PERSISTENCE
        forms = [throughout * own, along_general * general, *(along_skill * np.diag(row) for row in own)]
        self._persistence = np.kron(np.eye(count - 1), np.reshape(forms, (len(forms), -1)))
        self._cuts = np.cumsum([len(self._means), len(self._spreads)])
        self.size = int(self._cuts[-1] + len(self._persistence))
        self._shared = [self._bases(*pair) for pair in pairwise(sittings)]

    def at(self, u: FloatArray, error: FloatArray | None = None) -> Normal:
        """For a draw, `error` is (sittings - 1,): it is added throughout P, which is then kept within I."""
        (count, k, _), (means, spreads, persistence) = self._roots.shape, np.split(u, self._cuts)
        kept = USUAL_PERSISTENCE * np.eye(k) + (persistence @ self._persistence).reshape(-1, k, k)
        if error is not None:
            values, axes = np.linalg.eigh(kept)
            kept = axes * (values + error[:, None]).clip(-1, 1)[:, None] @ axes.mT
        joint = np.eye(count * k)
        for t, (before, after) in enumerate(self._shared):
            now, following = slice(t * k, (t + 1) * k), slice((t + 1) * k, (t + 2) * k)
            joint[following, : now.stop] = after @ kept[t] @ before.T @ joint[now, : now.stop]
        joint = np.tril(joint) + np.tril(joint, -1).T
        roots = block_diag(*self._roots @ (np.eye(k) + (spreads @ self._spreads).reshape(-1, k, k)))
        return Normal(means @ self._means, roots @ joint @ roots.T)

    def of_scores(self, u: FloatArray) -> Normal:
        mean, covariance = self.at(u)
        slopes, chance = self._regression
        return Normal(slopes @ mean, slopes @ covariance @ slopes.T + chance)

    @cached_property
    def _regression(self) -> tuple[FloatArray, FloatArray]:
        """Of the scores on the skills, and the covariance that it leaves."""
        scores, skills = (
            block_diag(*(getattr(each, name) for each in self.sittings))
            for name in ("covariance", "correlations")
        )
        slopes = np.linalg.solve(skills, scores).T
        return slopes, scores - slopes @ scores + RIDGE * np.eye(len(scores))

    @staticmethod
    def _bases(*pair: Scores) -> list[FloatArray]:
        """For each of two sittings, (skills, skills): the part of w that the skills of both papers span."""
        both = np.diag(pair[0].is_asked & pair[1].is_asked).astype(float)
        within = (both @ each.correlations @ both + np.eye(len(both)) - both for each in pair)
        return [
            power(each.correlations, 0.5) @ both @ power(own, -0.5)
            for each, own in zip(pair, within, strict=True)
        ]


class _Moments(NamedTuple):
    """Of the students who sat the same sittings."""

    columns: BoolArray  # (sittings x skills,) the scores that they have
    students: float
    scores: Normal


@dataclass(frozen=True, eq=False)
class ScoredStudents:
    """A `Population` in the model's coefficients, less the centre of their prior."""

    model: PersistenceModel
    centre: FloatArray
    students: IntArray
    weights: FloatArray  # (students,)

    @property
    def size(self) -> int:
        return self.model.size

    def at(self, z: FloatArray) -> tuple[float, FloatArray]:
        (mean, covariance), value = self.model.of_scores(self.centre + z), 0.0
        if np.linalg.eigvalsh(covariance)[0] <= 0:
            return -np.inf, np.zeros(self.size)
        in_mean, in_covariance = np.zeros(len(mean)), np.zeros(covariance.shape)
        for own, students, seen in self._moments:
            block, gap = np.ix_(own, own), seen.mean - mean[own]
            precision, scatter = np.linalg.inv(covariance[block]), seen.covariance + np.outer(gap, gap)
            value += students * (np.linalg.slogdet(precision)[1] - np.vdot(precision, scatter)) / 2
            in_mean[own] += students * precision @ gap
            in_covariance[block] += students * (precision @ scatter @ precision - precision) / 2
        means, covariances = self._derivatives(z)
        return value, means @ in_mean + np.tensordot(covariances, in_covariance)

    def information(self, z: FloatArray) -> FloatArray:
        covariance, (means, covariances) = self.model.of_scores(self.centre + z)[1], self._derivatives(z)
        total = np.zeros((self.size, self.size))
        for own, students, _ in self._moments:
            root = power(covariance[np.ix_(own, own)], -0.5)
            scaled = (root @ covariances[:, own][..., own] @ root).reshape(self.size, -1)
            whitened = np.hstack([means[:, own] @ root, scaled / np.sqrt(2)])
            total += students * whitened @ whitened.T
        return total

    rough_information = information

    def item_gradients(self, z: FloatArray) -> FloatArray:
        """The scores are averaged over the items' posterior already."""
        return np.zeros((0, self.size))

    def _derivatives(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(coefficients, ...) of the scores' mean, and of their covariance."""
        jacobian = forward_differences(lambda u: np.vstack(self.model.of_scores(u)).ravel(), self.centre + z)
        derivatives = jacobian.T.reshape(
            self.size, -1, sum(len(each.is_asked) for each in self.model.sittings)
        )
        return derivatives[:, 0], derivatives[:, 1:]

    @cached_property
    def _moments(self) -> list[_Moments]:
        """Weighted students count as Kish's effective sample."""
        sittings, found = self.model.sittings, []
        scores = np.hstack([each.of_students(self.students) for each in sittings])
        has_sat = np.array([each.rows[self.students] != MISSED for each in sittings]).T
        kinds, kind = np.unique(has_sat, axis=0, return_inverse=True)
        weights = self.weights * self.weights.sum() / (self.weights @ self.weights)
        for number, sat in enumerate(kinds):
            columns = (sat[:, None] & np.array([each.is_asked for each in sittings])).ravel()
            own, weight = scores[kind == number][:, columns], weights[kind == number]
            if (students := weight.sum()) and sat.any():
                own -= (mean := weight @ own / students)
                covariance = crossed(own, weight / students, own) + RIDGE * np.eye(len(mean))
                found.append(_Moments(columns, students, Normal(mean, covariance)))
        return found
