"""The graded model's prior, and its likelihood by quadrature.

The prior is normal, in the symbols of graded.py. Its means and scales are learnt (prior.py), starting from
these figures, which were tuned on simulated exams of graded and of discrete students.

| Term                                    | Mean over the exam                  | Scale about it |
|-----------------------------------------|-------------------------------------|----------------|
| logit g, a step's guess                 | -1.8 ± 1.2                          | 0.5            |
| logit t, its top                        | 2.5 ± 1.2                           | 0.5            |
| log a, its slope                        | 0                                   | 0.2            |
| b, its intercept                        | 0 ± 1, or ± √2 with several skills  | 0.7            |
| The logarithm of a skill's weight in it | 0                                   | 0.4            |
| log τ, the sharpness                    | log 2 ± 0.5                         |                |
| μ, a skill's location                   | 0                                   | 0.7, fixed     |
| γ, its tie to the general ability       | 1.3 ± 0.6                           | 0.2            |
| B, what two skills share beyond that    | 0                                   | 0.1            |
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.kernel.estep import EStep, own_cells
from cdm_engine.model.graded import GradedItems, Nodes, Parameters
from cdm_engine.model.likelihood import SittingLikelihood
from cdm_engine.model.prior import Term, design_of, n_coefficients, pooled, stacked, times
from cdm_engine.model.replicates import simulate_like

USUAL_GUESS, USUAL_TOP = -1.8, 2.5  # logits
USUAL_SHARPNESS = 2.0  # what students of multidimensional item response theory show
USUAL_GENERAL = 1.3  # two skills then correlate at 0.74
ONLY_GENERAL = 10.0  # γ of a lone skill, which is the general ability
HUMPS, HUMP_WIDTH = np.linspace(-2, 2, 5), 0.7  # of a free distribution, in standard deviations


class GradedPrior(NamedTuple):
    """The vector of parameters is its centre plus its terms. Those of single steps come first."""

    centre: FloatArray
    of_items: list[Term]
    of_skills: list[Term]

    @classmethod
    def of(cls, items: GradedItems) -> Self:
        """The prior of a cohort that sets the standard."""
        (steps, k), (step, _) = items.required.shape, items.pairs
        several = items.required.sum(axis=1, keepdims=True) > 1
        weights = sparse.eye_array(len(step), format="csc")[:, several[step, 0]]  # a lone skill needs none
        blocks = [
            pooled(steps, 1.2, 0.5),
            pooled(steps, 1.2, 0.5),
            [Term(sparse.eye_array(steps), 0.2, is_pooled=True)],
            [Term(several, 1.0), *pooled(steps, 1.0, 0.7)],
            [Term(weights, 0.4, is_pooled=True)],
            [Term(np.ones((1, 1)), 0.5)],
            [Term(np.eye(k), 0.7)],
            [Term(np.zeros((2 * k, 0)), 1.0)],
            pooled(k, 0.6, 0.2) if k > 1 else [Term(np.zeros((1, 0)), 1.0)],
            [Term(np.eye(k * (k - 1) // 2), 0.1, is_pooled=True)],
        ]
        centres = [USUAL_GUESS, USUAL_TOP, 0, 0, 0, np.log(USUAL_SHARPNESS), 0, 0, 0]
        centres += [USUAL_GENERAL if k > 1 else ONLY_GENERAL, 0]
        terms, first = stacked(blocks), sum(map(len, blocks[:5]))
        return cls(np.repeat(centres, items.sizes), terms[:first], terms[first:])

    def given(self, items: GradedItems, places: IntArray, draws: FloatArray, is_linked: BoolArray) -> Self:
        """The prior of a later cohort, whose parameters at `places` have these draws from a standard.

        They are normal with the draws' mean and covariance. So they fix the scale of the linked skills, whose
        means and spreads are then free.
        """
        centre, is_own = self.centre.copy(), np.ones(len(self.centre))
        centre[places], is_own[places] = draws.mean(axis=0), 0
        unit, numbers = sparse.eye_array(len(centre), format="csc"), items.split(np.arange(len(centre)))
        inherited = [Term(unit[:, places] @ sparse.csr_array((draws - centre[places]).T), len(draws) ** -0.5)]
        for field, scales in ((numbers.mean, (1.0, 0.3)), (numbers.spread, (0.3, 0.1))):
            terms = pooled(int(is_linked.sum()), *scales)
            inherited += [each._replace(design=unit[:, field[is_linked]] @ each.design) for each in terms]

        def own(term: Term) -> Term:
            design = sparse.csc_array(sparse.diags_array(is_own) @ term.design)
            return term._replace(design=design[:, abs(design).sum(axis=0) > 0])

        return type(self)(centre, list(map(own, self.of_items)), [*map(own, self.of_skills), *inherited])


@dataclass(frozen=True, eq=False)
class GradedLikelihood(SittingLikelihood):
    """The nodes keep their ε, and so move with the skills' distribution."""

    items: GradedItems
    prior: GradedPrior
    nodes: Nodes
    is_normal: bool = True  # if not, the general ability's density has a factor exp(Σ c_i hump_i)

    @property
    def terms(self) -> list[Term]:
        return [*self.passages.terms, *self.prior.of_items, *self.prior.of_skills, self._humps]

    @cached_property
    def n_item_coefficients(self) -> int:
        return self.passages.size + n_coefficients(self.prior.of_items)

    def parameters(self, u: FloatArray) -> Parameters:
        return self.items.split(self.prior.centre + self._design @ u[self.passages.size : self._first_hump])

    def weights(self, u: FloatArray) -> FloatArray:
        """(nodes,)"""
        weights = self.nodes.weights * np.exp(self._in_humps @ u[self._first_hump :])
        return np.asarray(weights / weights.sum())

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """By Fisher's identity, the gradient is that of the E-step's expected counts."""
        parameters, weights, (step, _) = self.parameters(u), self.weights(u), self.items.pairs
        success, derivatives = self.items.curves(parameters, parameters.skills(self.nodes.points))
        found = self._estep(success.ravel(), weights, self.passages.at(u))
        in_items, in_skills = derivatives()
        passed, failed = (each.reshape(success.shape) for each in (found.right, found.wrong))
        in_success = (passed / success - failed / (1 - success)).astype(in_items.dtype)
        moments = self._by_skill @ (in_skills * in_success[step]) @ self._basis
        surplus = found.students - found.students.sum() * weights
        gradient = self._gradient(
            parameters, np.vecdot(in_items, in_success[self.items.owners]), moments, surplus
        )
        in_passages = self.passages.gradient(u, found.in_effects[0])
        return self.power * found.log_likelihood, self.power * np.append(in_passages, gradient)

    def _scores(self, u: FloatArray, students: int, rng: np.random.Generator) -> FloatArray:
        """A student's score is the posterior mean, over the nodes, of the score that a known node gives."""
        parameters, weights, (step, skill) = self.parameters(u), self.weights(u), self.items.pairs
        success, derivatives = self.items.curves(parameters, parameters.skills(self.nodes.points))
        at_own_node = success.T[rng.choice(len(weights), students, p=weights)]
        drawn = simulate_like(self.patterns, at_own_node, rng)
        outcomes, (in_items, in_skills) = self.patterns.item_steps.outcomes(drawn), derivatives()
        marks = np.array([outcomes == 1, outcomes == 0], in_items.dtype)  # passed, and failed
        chances = np.array([success, 1 - success], in_items.dtype)
        logs = (marks @ np.log(chances)).sum(axis=0) + np.log(weights, dtype=in_items.dtype)
        posterior = softmax((logs - logs.max(axis=1, keepdims=True)).clip(-30), axis=1)
        rates, owners = np.array([1 / chances[0], -1 / chances[1]]), self.items.owners
        of_items = (posterior @ (in_items * rates[:, owners]).mT * marks[..., owners]).sum(axis=0)
        moments = [
            (marks[..., step[own]] @ (in_skills[own] * rates[:, step[own]])).sum(axis=0)
            * posterior
            @ self._basis
            for own in (skill == k for k in range(len(parameters.mean)))
        ]
        scores = self._gradient(parameters, of_items, np.stack(moments, axis=1), posterior - weights)
        scores = np.hstack([self.passages.scores(u, outcomes, at_own_node), scores])
        return np.asarray(scores * np.sqrt(self.effective_students / students))

    def _gradient(
        self, parameters: Parameters, of_items: FloatArray, moments: FloatArray, surplus: FloatArray
    ) -> FloatArray:
        """In the coefficients, from those in the items' parameters, in the skills, and in log weights."""
        in_vector = np.concatenate([of_items, *parameters.skills_gradient(moments)], axis=-1)
        return np.concatenate([times(self._transposed, in_vector), surplus @ self._in_humps], axis=-1)

    @cached_property
    def _estep(self) -> EStep:
        cells = own_cells(np.empty((len(self.items.required), len(self.nodes.weights))))
        return EStep(self.patterns, cells, None, self.passages.testlets, has_squares=False)

    @property
    def _first_hump(self) -> int:
        return int(self.passages.size + self._design.shape[1])

    @cached_property
    def _humps(self) -> Term:
        centres = HUMPS[: 0 if self.is_normal else None]
        return Term(np.exp(-(((self.nodes.points[0, :, None] - centres) / HUMP_WIDTH) ** 2) / 2), 0.5, True)

    @cached_property
    def _in_humps(self) -> FloatArray:
        return np.asarray(self._humps.design * self._humps.scale)

    @cached_property
    def _design(self) -> sparse.csr_array:
        return design_of([*self.prior.of_items, *self.prior.of_skills])

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self._design.T.tocsr()

    @cached_property
    def _by_skill(self) -> FloatArray:
        """(skills, pairs), of 0 and 1."""
        return np.eye(self.items.required.shape[1], dtype=self.nodes.points.dtype)[:, self.items.pairs[1]]

    @cached_property
    def _basis(self) -> FloatArray:
        """(nodes, 2 + skills): 1 and ε."""
        return np.ascontiguousarray(np.vstack([np.ones_like(self.nodes.points[0]), self.nodes.points]).T)
