"""One ability over several sittings, as a Markov chain on quadrature nodes.

    θ_t+1 | θ_t ~ N(μ_t + δ_t + b_t (θ_t - μ_t), τ_t²),    μ_t+1 = μ_t + δ_t,

so δ_t is the change in the mean. The items follow the GPCM, and an anchor has the same parameters at every
sitting (concurrent calibration).

A change in standard deviations depends on the shape of the scale, which guessing, or abilities that are not
normal, would bend. So θ_1 has the sinh-arcsinh distribution (Jones and Pewsey, 2009) with the mean μ_1, the
standard deviation σ, the skewness ε and the tail weight κ, and right/wrong items share a lower asymptote c.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax, softmax

from cdm_engine.arrays import FloatArray, IntArray, forward_differences
from cdm_engine.model.ability import step_curves
from cdm_engine.transitions.model import LOWEST_LOGARITHM
from cdm_engine.transitions.panel import Panel
from cdm_engine.transitions.recursion import Markov, Smoothed, count, simulated_information

NODES = np.linspace(-6, 6, 61)
LEAST_TAU = 0.12  # a narrower normal's mean would cling to the nodes

# The prior, by judgement. The scales of the means and the intercepts only keep them finite.
USUAL_GUESS, USUAL_SLOPE, USUAL_TAU = -2.5, 0.9, 0.4  # the centres of logit c, b and τ
COMMON = (1.5, 1.0)  # the standard deviations of logit c, and of the mean discrimination about 1
OWN_DISCRIMINATION, INTERCEPT = 0.5, 3.0
SHAPE = (0.3, 0.4)  # of ε and log κ
FIRST = (3.0, 0.3)  # of μ_1 and log σ
MOVE = (3.0, 0.3, 0.7)  # of δ, b and log τ


class ItemBlock(NamedTuple):
    """The distinct items that have equally many steps."""

    rows: IntArray  # (items, steps) among the panel's steps
    places: IntArray  # (items, 2 + steps) among the coefficients: of c, the discrimination and the intercepts


@dataclass(frozen=True, eq=False)
class AbilityLikelihood:
    """The coefficients are `COMMON`, discriminations, intercepts, `SHAPE`, `FIRST`, and each `MOVE`."""

    panel: Panel
    blocks: list[ItemBlock]

    @classmethod
    def of(cls, panel: Panel) -> Self:
        spans = {tuple(each.rows[own]) for each in panel.papers for own in each.item_steps.spans.values()}
        firsts, blocks = sorted(span[0] for span in spans), []
        for steps in sorted(set(map(len, spans))):
            rows = np.array(sorted(span for span in spans if len(span) == steps))
            own = len(COMMON) + np.hstack([np.searchsorted(firsts, rows[:, :1]), len(firsts) + rows])
            blocks.append(ItemBlock(rows, np.pad(own, ((0, 0), (1, 0)))))
        return cls(replace(panel, states=NODES[:, None] > 0), blocks)

    def of_students(self, students: IntArray) -> Self:
        return replace(self, panel=self.panel.of_students(students))

    @cached_property
    def item_scales(self) -> FloatArray:
        items = sum(len(each.rows) for each in self.blocks)
        return np.array([*COMMON, *[OWN_DISCRIMINATION] * items, *[INTERCEPT] * len(self.panel.required)])

    @property
    def scales(self) -> FloatArray:
        """The prior's standard deviations."""
        return np.append(self.item_scales, SHAPE + FIRST + MOVE * (len(self.panel.papers) - 1))

    @property
    def n_held(self) -> int:
        """How many coefficients make the scale: the items' and the shape's. The rest are a group's own."""
        return len(self.item_scales) + len(SHAPE)

    @cached_property
    def means(self) -> FloatArray:
        """(sittings, the coefficients that are not held): each μ_t is its row's product with them."""
        means = np.zeros((len(self.panel.papers), len(self.scales) - self.n_held))
        means[:, [0, *range(len(FIRST), means.shape[1], len(MOVE))]] = np.tri(len(means))
        return means

    def model(self, u: FloatArray) -> Markov:
        shares = np.exp(self._log_probabilities(u[len(self.item_scales) :]))
        return Markov(self._curves(u)[0], shares[0], shares[1:].reshape(-1, len(NODES), len(NODES)))

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, and its gradient by Fisher's identity."""
        model, (steps, design) = self.model(u), self._pairs
        found, power = count(self.panel, model), self.panel.effective_students / len(self.panel)
        residuals = found.right - (found.right + found.wrong) * model.success
        in_items = np.vecdot(residuals[steps], self._curves(u)[1]) @ design
        in_population = np.append(found.first, found.moves) @ self._jacobian(u)
        return power * found.log_likelihood, power * np.append(in_items, in_population)

    def information(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        return simulated_information(self.scorer(u), self.panel, self.model(u), students, rng)

    def scorer(self, u: FloatArray) -> Callable[[Smoothed], FloatArray]:
        """A function that gives a batch's (students, coefficients) scores."""
        (steps, design), derivatives = self._pairs, self._curves(u)[1]
        in_first, in_moves = np.split(self._jacobian(u).T.astype(np.float32), [len(NODES)], axis=1)
        in_moves = in_moves.reshape(len(in_moves), -1, len(NODES), len(NODES))
        asked = [np.nonzero(each.rows[:, None] == steps) for each in self.panel.papers]

        def scores(found: Smoothed) -> FloatArray:
            in_items = sum(
                design[pairs].T @ found.item_scores(t, places, derivatives[pairs])
                for t, (places, pairs) in enumerate(asked)
            )
            in_population = in_first @ found.posteriors[0]
            for k, t in np.argwhere(in_moves.any(axis=(2, 3))):
                ahead = (in_moves[k, t] * found.moves[t]) @ found.ahead[t + 1]
                in_population[k] += (found.filtered[t] * ahead).sum(axis=0)
            return np.vstack([in_items, in_population]).T

        return scores

    def _curves(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Success (steps, nodes), and the derivatives of its log odds (pairs, nodes)."""
        success, derivatives = np.zeros((len(self.panel.required), len(NODES))), []
        for rows, places in self.blocks:
            guess, parameters = expit(USUAL_GUESS + u[0]) * (rows.shape[1] == 1), u[places[:, 1:]]
            parameters[:, 0] += 1 + u[1]
            known, jacobians = step_curves(parameters, NODES)
            success[rows] = own = guess + (1 - guess) * known
            jacobians = (1 - guess) * np.concatenate([guess * (1 - known[..., None]), jacobians], axis=-1)
            derivatives.append((jacobians / (own * (1 - own))[..., None]).mT.reshape(-1, len(NODES)))
        return success, np.vstack(derivatives)

    @cached_property
    def _pairs(self) -> tuple[IntArray, sparse.csr_array]:
        """A pair is a step with one parameter of its item.

        Gives each one's step, and the (pairs, items' coefficients) that add up to its parameter.
        """
        pairs = [np.broadcast_arrays(rows[..., None], places[:, None]) for rows, places in self.blocks]
        steps, places = np.hstack([np.reshape(each, (2, -1)) for each in pairs])
        design = places[:, None] == np.arange(len(self.item_scales))
        design[:, 1] = (places > 0) & (places < len(self.item_scales) - len(self.panel.required))
        return steps, sparse.csr_array(design, dtype=float)

    def _log_probabilities(self, u: FloatArray) -> FloatArray:
        """(1 + (sittings - 1) x nodes, nodes): a row for the first sitting, and one per node and move."""
        shape, own = np.split(u, [len(SHAPE)])
        means, (_, slopes, log_taus) = self.means @ own, own[len(FIRST) :].reshape(-1, len(MOVE)).T[..., None]
        centres = means[1:, None] + (USUAL_SLOPE + slopes) * (NODES - means[:-1, None])
        variances = LEAST_TAU**2 + (USUAL_TAU * np.exp(log_taus)) ** 2
        moves = -((NODES - centres[..., None]) ** 2) / (2 * variances[..., None])
        rows = np.vstack([_sinh_arcsinh((NODES - own[0]) / np.exp(own[1]), *shape), *moves])
        return np.asarray(log_softmax(log_softmax(rows, axis=1).clip(LOWEST_LOGARITHM), axis=1))

    def _jacobian(self, u: FloatArray) -> FloatArray:
        """The Jacobian of the flattened log probabilities, in the population's coefficients."""
        return forward_differences(
            lambda own: self._log_probabilities(own).ravel(), u[len(self.item_scales) :]
        )


def _sinh_arcsinh(standardised: FloatArray, skewness: float, log_tails: float) -> FloatArray:
    """The log density, up to a constant, of sinh(κ (arsinh Z + ε)) after it has been standardised."""
    tails = np.exp(log_tails)
    values, shares = np.sinh(tails * (np.arcsinh(NODES) + skewness)), softmax(-(NODES**2) / 2)
    mean = shares @ values
    x = mean + np.sqrt(shares @ (values - mean) ** 2) * standardised
    z = np.sinh(np.arcsinh(x) / tails - skewness)
    return np.asarray((np.log1p(z**2) - np.log1p(x**2) - z**2) / 2)
