"""Plausible values (Mislevy, 1991): draws of each student's ability or skills, given answers and groups.

The items are held. In a latent regression, a student's point is x = μ + A diag(exp λ) u, with u standard
normal. The mean μ and the log deviations λ are sums of the effects of the student's groups. x is measured on
axes along which the cohort is standard normal, so the covariance within groups is A A' = I - Var μ.

The regression is drawn by a chain whose every round makes one pass over the students. With E_i the mean
under student i's posterior and E that under their prior, their scores are E_i u - E u in the mean, and
E_i u² - E u² in the log deviation. With r = Var u - Var_i u, their information is about r and 2 r². New
effects are drawn from the normal distribution that these give (Gamerman, 1997, without the Metropolis
correction). Each plausible value comes from a round of its own, so the draws hold the regression's
uncertainty. Each round has its own nodes of the skills, so they hold the nodes' error too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import NamedTuple, Self

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray, row_blocks
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.survey import Sample
from cdm_engine.inference.graded_posterior import GradedPosterior
from cdm_engine.inference.graded_sampling import chain_nodes, power_of_two
from cdm_engine.inference.regression import GroupEffects
from cdm_engine.kernel.averaging import map_posteriors
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.graded import Floats, Nodes
from cdm_engine.model.space import LatentModel

DRAWS = 10  # as in PISA
# The rest are by judgement; `python -m benchmarks plausible` measures the result.
BURN_IN = 5  # rounds before the first draw
WORK, FEWEST_NODES = 2**26, 512  # of the skills in one round; the work is in students x nodes
USUAL_EFFECTS = (0.5, 0.1)  # the prior scales of small groups' effects on μ and on λ
# A student's information about μ and λ counts as no less. Along a poorly measured axis the nodes' error
# bends the likelihood more than the answers do, and a full Newton step would diverge.
LEAST_INFORMATION = (0.1, 0.3)
LARGEST_LOG = 1.2  # of λ either way, since a group such as a grade may have no spread at all
LEAST_WITHIN = 0.2  # of A A' along any axis
JITTER = 0.3  # of a student's posterior deviation. It spreads their draws between the nodes
LOWEST_LOG = -40  # of a prior weight or a likelihood, so that their product fits single precision
RUN = 8  # nodes that are summed together before one is drawn


def plausible_values(
    model: Fit2PL | GradedPosterior,
    patterns: Patterns,
    students: Sample,
    groupings: Sequence[IntArray] = (),
    draws: int = DRAWS,
    seed: int | Sequence[int] = 0,
) -> FloatArray:
    """(draws, students, dimensions) on the model's scale. The students' `rows` are rows of the patterns.

    A grouping has a number for each student's group. Under one seed, a student's draws of the ability and of
    the skills are high or low together.
    """
    of_students, of_effects = np.random.default_rng(seed).spawn(2)
    order = np.argsort(students.rows, kind="stable")
    with single_threaded_blas():
        first = next(others := _quadratures(model, patterns, len(order), BURN_IN + draws))
        regression = _Regression(first, patterns, students.take(order), [each[order] for each in groupings])
        values = np.empty((draws, len(order), first.values.shape[1]))
        for number, quadrature in enumerate(chain([first], others), -BURN_IN):
            quantiles = of_students.random(len(order))[order]
            # The first draw overwrites those of the burn-in.
            values[max(number, 0), order] = regression.round(quadrature, quantiles, of_effects)
    return values


class _Quadrature(NamedTuple):
    """A model whose points stand for a continuous distribution."""

    model: LatentModel
    values: FloatArray  # (points, dimensions)
    log_volumes: FloatArray  # (points,) how much of the space each stands for

    def in_order_of(self, keys: FloatArray) -> "_Quadrature":
        order = np.argsort(keys)
        model = self.model._replace(success=self.model.success[:, order])
        return _Quadrature(model, self.values[order], self.log_volumes[order])


def _quadratures(
    model: Fit2PL | GradedPosterior, patterns: Patterns, students: int, rounds: int
) -> Iterator[_Quadrature]:
    """One for each round. The skills get as many nodes as so many students can afford."""
    if isinstance(model, Fit2PL):
        yield from repeat(_Quadrature(model.on(patterns), model.nodes[:, None], 0 * model.nodes), rounds)
        return
    fewest = max(chain_nodes(model.graded.items.required), FEWEST_NODES)
    count = power_of_two(WORK / students, fewest, max(4 * fewest, len(model.graded.nodes.weights)))
    sequence = Nodes.sobol(len(model.cuts), count * 2 ** rounds.bit_length())
    for nodes in map(Nodes.of, np.hsplit(sequence.points[:, : count * rounds], rounds)):
        space = model.space_on(nodes)
        yield _Quadrature(model.on(patterns, space), space.skills, -Nodes.log_density(nodes.points[:-1]))


class _Moments(NamedTuple):
    means: FloatArray  # (students or cells, dimensions)
    variances: FloatArray

    @classmethod
    def of(cls, sums: Floats) -> Self:
        """From each row's weighted sums of `_Priors.powers`."""
        means, squares = np.hsplit(sums[:, 1:] / sums[:, :1].astype(float), 2)
        return cls(means, (squares - means**2).clip(0))


@dataclass(frozen=True, eq=False)
class _Priors:
    """Each cell's normal distribution on the nodes, in the coordinates A⁻¹ x, which are independent."""

    points: FloatArray  # (nodes, dimensions)
    log_volumes: FloatArray
    normals: _Moments

    @cached_property
    def powers(self) -> Floats:
        """(nodes, 1 + 2 x dimensions): 1, the coordinates, and their squares."""
        return np.hstack([np.ones((len(self.points), 1)), self.points, self.points**2], dtype=np.float32)

    def weights(self, cells: IntArray | slice) -> Floats:
        """(cells, nodes), each row up to a factor."""
        logs = self._coefficients[cells] @ self._features
        logs -= logs.max(axis=1, keepdims=True)
        return np.asarray(np.exp(np.maximum(logs, LOWEST_LOG, out=logs), out=logs))

    def moments(self) -> _Moments:
        """As the nodes have them. They err as the posteriors' do, so the scores hardly err."""
        blocks = row_blocks(len(self.normals.means), len(self.points))
        return _Moments.of(np.vstack([self.weights(cells) @ self.powers for cells in blocks]))

    @cached_property
    def _features(self) -> Floats:
        return np.vstack([self.log_volumes, self.powers.T[1:]], dtype=np.float32)

    @cached_property
    def _coefficients(self) -> Floats:
        means, variances = self.normals
        return np.hstack([np.ones((len(means), 1)), means / variances, -0.5 / variances], dtype=np.float32)


class _Regression:
    """The chain, for students in the order of their rows."""

    def __init__(
        self, quadrature: _Quadrature, patterns: Patterns, students: Sample, groupings: Sequence[IntArray]
    ) -> None:
        self.patterns, self.rows, self.weights = patterns, students.rows, students.weights
        self.centre, self.axes = _axes(quadrature, patterns)
        self.effects = GroupEffects(groupings, self.weights, np.repeat(USUAL_EFFECTS, len(self.centre)))
        self.is_first = True

    def round(self, quadrature: _Quadrature, quantiles: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Gives each student's draw, at their quantile of the first axis, and then draws new effects."""
        means, logs = np.hsplit(self.effects.predictions, 2)
        logs, within = logs.clip(-LARGEST_LOG, LARGEST_LOG), self._within(means)
        quadrature = quadrature.in_order_of(quadrature.values @ np.linalg.inv(self.axes)[0])
        inverse, basis = np.asarray(np.linalg.inv(within)), self.axes @ within
        points = np.asarray(np.linalg.solve(basis, (quadrature.values - self.centre).T).T)
        priors = _Priors(points, quadrature.log_volumes, _Moments(means @ inverse.T, np.exp(2 * logs)))
        found, nodes = self._posteriors(quadrature.model, priors, quantiles)
        self.effects.advance(*self._evidence(priors, found, inverse), np.hstack([means, logs]), rng)
        # The smoothing of Liu and West (2001), which keeps each posterior's mean and variance
        near = found.means + np.sqrt(1 - JITTER**2) * (points[nodes] - found.means)
        return np.asarray(self.centre + rng.normal(near, JITTER * np.sqrt(found.variances)) @ basis.T)

    def _within(self, means: FloatArray) -> FloatArray:
        """A, as a symmetric root."""
        between = np.atleast_2d(np.cov(means[self.effects.cells].T, aweights=self.weights, bias=True))
        variances, axes = np.linalg.eigh(np.eye(len(between)) - between)
        return np.asarray((axes * np.sqrt(variances.clip(LEAST_WITHIN))) @ axes.T)

    def _posteriors(
        self, model: LatentModel, priors: _Priors, quantiles: FloatArray
    ) -> tuple[_Moments, IntArray]:
        """Each student's moments, and their node at their quantile."""
        rows, cells, size = self.rows, self.effects.cells, len(priors.points)

        def of_piece(piece: slice, table: FloatArray) -> list[tuple[Floats, IntArray]]:
            likelihoods = table.astype(np.float32).clip(np.exp(LOWEST_LOG, dtype=np.float32))
            own, found = np.arange(*np.searchsorted(rows, [piece.start, piece.stop])), []
            for block in (own[each] for each in row_blocks(len(own), size)):
                joint = priors.weights(cells[block])
                joint *= likelihoods[rows[block] - piece.start]
                found.append((joint @ priors.powers, _nodes_at(joint, quantiles[block])))
            return found

        pieces = map_posteriors(of_piece, self.patterns, model.success, np.ones(size) / size, model.testlets)
        sums, nodes = map(np.concatenate, zip(*(block for piece in pieces for block in piece), strict=True))
        return _Moments.of(sums), nodes

    def _evidence(self, priors: _Priors, own: _Moments, inverse: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each student's scores and information in μ and λ. Its mean is scaled to the scores' variance.

        In the first round the groups' distance from the cohort would pass for spread, so λ gets no scores.
        """
        means, variances, centres, scales = (
            each[self.effects.cells] for each in (*priors.moments(), *priors.normals)
        )
        squares = own.variances - variances + (own.means - centres) ** 2 - (means - centres) ** 2
        scores = np.hstack([(own.means - means) / scales @ inverse, squares / scales * (not self.is_first)])
        r, self.is_first = ((variances - own.variances) / scales).clip(0.01), False
        information = np.hstack([r / scales @ inverse**2, 2 * r**2])
        information *= (self.weights @ scores**2 / (self.weights @ information)).clip(0.7)
        return scores, information.clip(np.repeat(LEAST_INFORMATION, len(inverse)))


def _axes(quadrature: _Quadrature, patterns: Patterns) -> tuple[FloatArray, FloatArray]:
    """The cohort's mean, and axes (columns) along which it is standard normal, the best measured first.

    They are the principal axes of the steps' correlations with the point. So the information has about no
    terms between them, and each can be a regression of its own.
    """
    model, values, _ = quadrature
    weights = model.space.weights
    centre, passed = weights @ values, model.success @ weights
    weighted = (values - centre).T * weights
    root = np.linalg.cholesky(weighted @ (values - centre))
    slopes = np.linalg.solve(root, weighted @ model.success.T)
    information = slopes * patterns.totals.sum(axis=0) / (passed * (1 - passed)) @ slopes.T
    axes = root @ np.linalg.eigh(information)[1][:, ::-1]
    return centre, axes * np.copysign(1, axes.sum(axis=0))


def _nodes_at(weights: Floats, quantiles: FloatArray) -> IntArray:
    """Each row's node at its quantile. A run of nodes is found first, since cumulative sums are slow."""
    runs, rows = weights.reshape(len(weights), -1, RUN), np.arange(len(weights))
    totals = runs @ np.ones(RUN, weights.dtype)
    ends = totals.cumsum(axis=1)
    targets = quantiles * ends[:, -1]
    run = np.sum(ends[:, :-1] < targets[:, None], axis=1)
    left = targets - (ends[rows, run] - totals[rows, run])
    return np.asarray(RUN * run + np.sum(runs[rows, run, :-1].cumsum(axis=1) < left[:, None], axis=1))
