"""Which attributes the answers determine, and which they leave to the prior.

With F the Fisher information, P the prior's precision, g the gradient of an attribute's mastery, and
v = (F + P)⁻¹ g, its posterior variance is v'Fv + v'Pv. The first term is what other students would change,
and the second what another prior would. For one parameter, the prior's part π is the shrinkage P / (F + P).

In a regular model π falls to 0 as the cohort grows. Where it does not, the likelihood has a ridge, along
which a prior that the cohort has sharpened is wrong by more than it says. So the variance is raised by κπ²
of itself, with κ = 24 n / (n + 10,000), and the addition counts as the prior's. Those two constants and
NEGLIGIBLE were tuned on the simulated reading exams.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve
from scipy.sparse import diags_array
from scipy.sparse.linalg import splu

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, ratio
from cdm_engine.data.states import implications
from cdm_engine.design import check_design
from cdm_engine.inference.chain import Chain
from cdm_engine.model.fit import Fit
from cdm_engine.model.likelihood import LatentClassLikelihood
from cdm_engine.model.prior import Matrix

PLACES = 10  # positions of the chain, over which the variances are summed
RIDGE_INFLATION, HALF_INFLATED = 24, 10_000  # κ's limit, and the students at which it is half of that
NEGLIGIBLE = 0.03  # a standard deviation of mastery that may be left to the prior in any case


class Determination(NamedTuple):
    """Each array has an entry per attribute."""

    variance: FloatArray  # v'Fv + v'Pv, which owes nothing to how far the chain has moved
    inflation: FloatArray  # 1 + κπ²
    prior_part: FloatArray  # of the inflated variance
    is_identifiable: BoolArray  # by the design of the paper

    @classmethod
    def of(cls, chain: Chain, likelihood: LatentClassLikelihood, specification: Fit) -> Self:
        variances = [
            _variances(likelihood, specification.states, *chain.prior.split(position), information)
            for position, information in zip(*chain.informations(PLACES), strict=True)
        ]
        of_prior, whole = np.sum(variances, axis=0)
        part, students = ratio(of_prior, whole - 1e-18, 0), likelihood.effective_students
        added = RIDGE_INFLATION * students / (students + HALF_INFLATED) * part**2
        # With one item only a prior tells mastery from guessing, however sharp the other items have made it.
        is_identifiable = _informative_items(specification) > 1
        is_identifiable &= specification.qmatrix.holds_together
        is_identifiable &= ~likelihood.passages.declared.coincide_with(specification.qmatrix)
        if likelihood.is_sparse:  # its information lacks the ridges between items and shares
            design = check_design(specification.qmatrix.working, specification.states)
            is_identifiable &= [each.is_determined for each in design]
        return cls(whole / PLACES, 1 + added, (part + added) / (1 + added), is_identifiable)

    def is_determined(self, mastery_draws: FloatArray) -> BoolArray:
        """False where the prior's part of the variance passes the answers' part by more than NEGLIGIBLE²."""
        excess = (2 * self.prior_part - 1) * self.inflation * mastery_draws.var(axis=0)
        return np.asarray((excess <= NEGLIGIBLE**2) & self.is_identifiable)


def _informative_items(fit: Fit) -> IntArray:
    """For each attribute, how many items require it or an attribute that implies it."""
    return np.asarray(
        (fit.qmatrix.working.entries @ implications(fit.states)).sum(axis=0) * fit.required.any(axis=0)
    )


def _variances(
    likelihood: LatentClassLikelihood,
    states: BoolArray,
    u: FloatArray,
    log_scales: FloatArray,
    information: Matrix,
) -> FloatArray:
    """(2, attributes): v'Pv, and the whole variance."""
    n_items = likelihood.n_item_coefficients
    shares, jacobian = likelihood.shares.at(u[n_items:])
    gradients = np.pad(jacobian.T @ (shares[:, None] * (states - shares @ states)), ((n_items, 0), (0, 0)))
    precision = np.exp(-2 * log_scales)
    if isinstance(information, np.ndarray):
        v = solve(information + np.diag(precision), gradients, assume_a="pos")
    else:
        v = splu((information + diags_array(precision)).tocsc()).solve(gradients)
    return np.array([precision @ v**2, (gradients * v).sum(axis=0)])
