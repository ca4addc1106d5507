"""How a fit's probabilities move with its parameters."""

import numpy as np
from scipy import sparse

from cdm_engine.arrays import FloatArray
from cdm_engine.estimation.structure import HigherOrder
from cdm_engine.kernel.estep import expect
from cdm_engine.models import LINKS, ItemModel, from_link, to_link
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit
from cdm_engine.statistics.margins import ratio


def item_models(fit: Fit) -> list[ItemModel]:
    return [ItemModel.of(*item, fit.states) for item in zip(fit.models, fit.qmatrix.entries, strict=True)]


def per_group(item: ItemModel, success: FloatArray) -> FloatArray:
    """(groups,) from an item's success per state."""
    values = np.empty(len(item.groups))
    values[item.of_state] = success
    return values


def item_jacobian(item: ItemModel, success: FloatArray) -> FloatArray:
    """(groups, parameters), from an item's success per state."""
    if item.is_free:
        return np.eye(len(item.groups))
    link = LINKS[item.model]
    rise = from_link(link, to_link(link, per_group(item, success)))[1]
    basis = np.linalg.svd(item.main_effects, full_matrices=False)[0][:, : item.n_parameters]
    jacobian: FloatArray = rise[:, None] * basis
    return jacobian


def share_jacobian(fit: Fit) -> FloatArray | None:
    """(states, parameters) of a higher-order structure; None where each share is a parameter."""
    if fit.structure == "free":
        return None
    structure = HigherOrder(fit.states)
    return structure.shares(structure.coordinates(fit.shares, 0))[1]


class GroupScores:
    """The slope of a row's log-likelihood in the probability of each item's each group of states.

    Where a whole group answers alike, its probability rests on a bound and its slope is just the posterior
    of the group. An outer product would take that for the slope in a share, and find neither determined.
    So the slopes are centred, and the information that this removes stands apart, in `at_bounds`.
    """

    def __init__(self, patterns: Patterns, fit: Fit, is_centred: bool = True) -> None:
        self.items = item_models(fit)
        self.widths = [len(item.groups) for item in self.items]
        counts = expect(patterns, fit.success, fit.shares)
        success = np.concatenate(list(map(per_group, self.items, fit.success)))
        right, answered = (
            np.concatenate(list(map(ItemModel.totals, self.items, table)))
            for table in (counts.right, counts.right + counts.wrong)
        )
        precision = 1 / (success * (1 - success))
        members = [sparse.eye_array(len(item.groups), format="csc")[:, item.of_state] for item in self.items]
        self._members = sparse.csr_array(sparse.vstack(members) * precision[:, None])
        self._observed = ratio(right, answered, 0) if is_centred else success
        self.at_bounds: FloatArray = answered * ((self._observed - success) * precision) ** 2

    def __call__(self, answers: np.typing.NDArray[np.int8], posterior: FloatArray) -> FloatArray:
        """(rows, groups)"""
        repeated = np.repeat(answers.T, self.widths, axis=0)
        scores: FloatArray = (
            self._members @ posterior.T * (repeated - self._observed[:, None]) * (repeated >= 0)
        )
        return scores.T
