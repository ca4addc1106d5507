"""The posterior of growth for students who hold skills by degrees.

A student near a cut at one sitting is near it at the next, which states alone cannot express. So the skills
themselves are followed, and a gain is a crossing of the cut. The first sitting's cuts leave its published
mastery, and the anchors' links carry them to each later sitting's own scale, as they do between years.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import ndtr, ndtri, owens_t

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, row_blocks
from cdm_engine.data.states import state_numbers
from cdm_engine.inference.conditional import conditional
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.threads import parallel_map, single_threaded_blas
from cdm_engine.linking.anchors import Calibration
from cdm_engine.linking.link import DRIFT, link_cohorts
from cdm_engine.linking.results import Change, Link
from cdm_engine.transitions.figures import Figures
from cdm_engine.transitions.growth import DRAWS, Growth, Students
from cdm_engine.transitions.panel import Panel, Sitting
from cdm_engine.transitions.persistence import Normal, PersistenceModel, ScoredStudents, power
from cdm_engine.transitions.scores import Scores

COUNTED = 2048  # simulated students of each draw, among whom the moves between states are counted
# The standard deviation of an error in P that no number of students removes, since the scores' reliability
# is only the model's. It was set by judgement.
PERSISTENCE_ERROR = 0.02
SHARPEST = 3.3  # the mean τ: simulated graded students had up to 2.6, and discrete ones 3.6 or more
MOST_LINKED = 20_000  # students of a graded sitting; they leave a change a standard error of about 0.007
RAREST = 1e-4  # share that a cut may leave on either side


class Errors(NamedTuple):
    """Draws of what the scores cannot show, and every group has in common."""

    links: FloatArray  # (draws, sittings x skills), in standard deviations of the skills
    persistence: FloatArray  # (draws, sittings - 1)


@dataclass(frozen=True, eq=False)
class GradedGrowth(Growth):
    whole: Panel
    population: ScoredStudents
    mode: FloatArray  # (coefficients,)
    draws: FloatArray  # (draws, coefficients)
    errors: Errors
    cuts: FloatArray  # (sittings x skills,) each on its sitting's own scale
    origins: IntArray  # (sittings, skills): the sitting whose standard each cut is

    nearness_power = 2  # few crossings go as the square root of 1 - P, whose error is normal

    @cached_property
    def panel(self) -> Panel:
        return self.whole.of_students(self.population.students)

    @property
    def is_linked(self) -> BoolArray:
        return np.asarray(self.origins[1:] == self.origins[:-1])

    def of_group(self, students: IntArray, seed: int = 0) -> Self:
        members = self.population.students[students]
        group = ScoredStudents(self.population.model, self.mode, members, self.whole.weights[members])
        mode, draws = _drawn(group, np.random.default_rng(seed))
        return replace(self, population=group, mode=mode, draws=draws)

    def flow_draws(self) -> Iterator[FloatArray]:
        rng, (size, k) = np.random.default_rng(0), self.panel.states.shape
        place = np.argsort(state_numbers(self.panel.states))
        for mean, covariance in zip(*self.skills, strict=True):
            half = rng.standard_normal((COUNTED // 2, len(mean))) @ power(covariance, 0.5)
            is_held = mean + np.vstack([half, -half]) > self.cuts
            paths = place[state_numbers(is_held.reshape(-1, k))].reshape(COUNTED, -1).T
            counts = [np.bincount(each, minlength=size**2) for each in size * paths[:-1] + paths[1:]]
            yield np.reshape(counts, (-1, size, size)) / COUNTED

    @cached_property
    def figures(self) -> Figures:
        """Mastery and gains are exact, where the figures of two skills are counted."""
        mastery, gained = self._crossings(self.skills)
        return Figures.of(self.flow_draws(), self.panel.states)._replace(mastery=mastery, gained=gained)

    @cached_property
    def students(self) -> Students:
        """A sitting's likelihood is taken as normal: with its information, and giving the student's scores.

        The prior has the draws' average mean and covariance. The error in the means is in effect an error in
        the cuts, which a student's own answers cannot reduce, so it is added to their posterior.
        """
        (means, covariances), sittings = self.skills, self.population.model.sittings
        mean, root = means.mean(axis=0), power(covariances.mean(axis=0), 0.5)
        own_priors = np.linalg.inv(block_diag(*(each.correlations for each in sittings)))
        roots, common = np.split(root, len(sittings)), np.cov(means.T)

        def scored(rows: slice) -> NDArray[np.float32]:
            students, precision = self.population.students[rows], np.eye(len(mean))
            scores = np.hstack([each.of_students(students) for each in sittings])
            pull = scores @ own_priors @ root
            gaps = np.hsplit(scores - mean, len(sittings))
            for sitting, own, gap in zip(sittings, roots, gaps, strict=True):
                weighted = sitting.information(students) @ own
                precision, pull = precision + own.T @ weighted, pull + (gap[:, None] @ weighted)[:, 0]
            spread = root @ np.linalg.inv(precision)
            found = Normal(mean + (spread @ pull[..., None])[..., 0], spread @ root + common)
            return np.hstack(self._crossings(found), dtype=np.float32)

        blocks = list(row_blocks(len(self.population.students), len(mean) ** 2))
        with single_threaded_blas():
            found = np.vstack(list(parallel_map(scored, blocks)))
        return Students(*np.split(found.swapaxes(0, 1), [len(sittings)]))

    @cached_property
    def skills(self) -> Normal:
        """Each draw of their distribution at all the sittings."""
        drawn = map(self.population.model.at, self.draws, self.errors.persistence)
        means, covariances = map(np.array, zip(*drawn, strict=True))
        return Normal(means + self.errors.links, covariances)

    def _crossings(self, skills: Normal) -> tuple[FloatArray, FloatArray]:
        """Of many distributions: the chances of mastery (many, sittings, skills), and of a gain."""
        k, deviations = self.origins.shape[1], np.sqrt(skills.covariance.diagonal(0, 1, 2))
        above = (skills.mean - self.cuts) / deviations
        correlations = skills.covariance.diagonal(k, 1, 2) / (deviations[:, :-k] * deviations[:, k:])
        gained = both_below(-above[:, :-k], above[:, k:], -correlations)
        return ndtr(above).reshape(len(above), -1, k), gained.reshape(len(above), -1, k)


def both_below(h: FloatArray, k: FloatArray, correlation: FloatArray) -> FloatArray:
    """The standard bivariate normal distribution function, by Owen's (1956) T."""
    h, k = (np.where(each == 0, 1e-12, each) for each in (h, k))
    rest = np.sqrt((1 - correlation**2).clip(1e-12))
    halves = (ndtr(a) / 2 - owens_t(a, (b / a - correlation) / rest) for a, b in ((h, k), (k, h)))
    return np.asarray(sum(halves) - (h * k < 0) / 2).clip(0, 1)


def link_sittings(
    before: Calibration, after: Calibration, anchors: Mapping[str, str], drift: float = DRIFT
) -> Link:
    """As `link_cohorts`. A graded link is most of the work of growth, so it reads a sample of very many."""

    def sampled(sitting: Calibration) -> Calibration:
        patterns, sampling = sitting.students.thinned(MOST_LINKED)
        return replace(sitting, patterns=patterns, sampling=sampling)

    if isinstance(before.fit, GradedPosterior):
        before, after = sampled(before), sampled(after)
    return link_cohorts(before, after, anchors, drift)


def graded_throughout(posteriors: Sequence[Posterior]) -> list[GradedPosterior] | None:
    """The sittings' posteriors, if all are graded and they are not in effect discrete; or else None.

    A class is too small for the discrete model to win clearly, but its sharpness shows such students.
    A board's own standard needs the degrees in any case.
    """
    graded = [each for each in posteriors if isinstance(each, GradedPosterior)]
    if len(graded) < len(posteriors):
        return None
    sharpness = np.exp(np.mean([p.sharpness for each in graded for p in each.graded.parameters]))
    return graded if sharpness < SHARPEST or graded[0].borderline_marks else None


def fit_graded_growth(
    panel: Panel,
    sittings: Sequence[Sitting],
    posteriors: Sequence[GradedPosterior],
    links: Mapping[tuple[int, int], Link],
    seed: int = 0,
) -> GradedGrowth:
    """`sittings` are the panel's, and `links` are by the earlier sitting and the later."""
    rng, count = np.random.default_rng(seed), len(sittings)
    model = PersistenceModel(list(map(Scores.of, sittings, posteriors)))
    everyone = ScoredStudents(model, np.zeros(model.size), np.arange(len(panel)), panel.weights)
    steps = _steps(sittings[0].qmatrix.attributes, links)
    cuts, origins = _cuts(model.sittings, steps)
    errors = Errors(np.zeros((DRAWS, cuts.size)), PERSISTENCE_ERROR * rng.standard_normal((DRAWS, count - 1)))
    growth = GradedGrowth(panel, everyone, *_drawn(everyone, rng), errors, cuts.ravel(), origins)
    return replace(growth, errors=errors._replace(links=_link_errors(growth, steps, rng)))


class _Step(NamedTuple):
    """A link of one skill's cut."""

    earlier: int
    change: Change
    deviation: float  # of the later sitting's abilities, where the earlier one's is 1


Steps = dict[tuple[int, int], _Step]  # by the later sitting and the skill, in order of time


def _steps(names: Sequence[str], links: Mapping[tuple[int, int], Link]) -> Steps:
    """Each skill is linked to the latest earlier sitting that it can be."""
    return {
        (later, names.index(each.attribute)): _Step(
            earlier, each.estimate, link.scale.deviation if link.scale else 1
        )
        for later, earlier in sorted(pair[::-1] for pair in links)
        for link in [links[earlier, later]]
        for each in link.attributes
        if each.estimate
    }


def _cut(mastery: FloatArray | float) -> FloatArray:
    return np.asarray(-ndtri(np.clip(mastery, RAREST, 1 - RAREST)))


def _cuts(sittings: Sequence[Scores], steps: Steps) -> tuple[FloatArray, IntArray]:
    """The cuts and their origins. A link gives the later place of the earlier sitting's own cut."""
    cuts = np.array([_cut(each.posterior.mastery) @ (each.placing > 0) for each in sittings])
    origins = np.indices(cuts.shape)[0]
    for (t, k), (earlier, change, deviation) in steps.items():
        cuts[t, k] = _cut(change.after) + (cuts[earlier, k] - _cut(change.before)) / deviation
        origins[t, k] = origins[earlier, k]
    return cuts, origins


def _link_errors(growth: GradedGrowth, steps: Steps, rng: np.random.Generator) -> FloatArray:
    """What the anchors add to the error of a change, beyond chance in the students and in their scores.

    A link takes the two cohorts to be different students. Had it the whole papers, its variance would be
    the sum of those of the two masteries, which the draws hold already.
    """
    variances = growth.skills.mean.var(axis=0).reshape(growth.origins.shape)
    errors = np.zeros((*variances.shape, DRAWS))
    for (t, k), (earlier, change, _) in steps.items():
        densities = np.exp(-(_cut(np.array([change.before, change.after])) ** 2) / 2) / np.sqrt(2 * np.pi)
        # The intervals are widened for clusters afterwards, and the link's variance has been already.
        added = change.variance / growth.inflation[k] - densities**2 @ variances[[earlier, t], k]
        deviation = np.sqrt(max(added, change.linking_error**2 / growth.inflation[k])) / densities[1]
        errors[t, k] = errors[earlier, k] + deviation * rng.standard_normal(DRAWS)
    return errors.reshape(-1, DRAWS).T


def _drawn(population: ScoredStudents, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """The mode of the coefficients, and their draws."""
    with single_threaded_blas():
        found = conditional(population)
    return population.centre + found.mode, population.centre + found.draws(DRAWS, rng)
