"""A latent class model near one point: how its probabilities move with its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.inference.derivatives import item_jacobian, item_models
from cdm_engine.inference.scores import ItemScores
from cdm_engine.irt import Fit2PL
from cdm_engine.kernel.estep import expect
from cdm_engine.patterns import Patterns, item_rows
from cdm_engine.results import Fit

MARGIN = 0.005  # a probability estimated on its bound is not known exactly
MOST_SHARES = 500  # states beyond these move only with their attributes


@dataclass(frozen=True, eq=False)
class Tangents:
    """A model at one point, with the derivatives of its probabilities. Items' parameters come first."""

    success: FloatArray  # (items, states)
    shares: FloatArray  # (states,)
    items: Sequence[FloatArray]  # per item, (parameters, states)
    features: FloatArray  # (parameters, states): the log shares are linear in them

    @classmethod
    def of(cls, fit: Fit, items: Sequence[str]) -> Self:
        rows, models = [fit.qmatrix.items.index(item) for item in items], item_models(fit)
        success = fit.success.clip(MARGIN, 1 - MARGIN)
        slopes = [item_jacobian(models[j], success[j])[models[j].of_state].T for j in rows]
        return cls(success[rows], fit.shares, slopes, free_features(fit.states, fit.shares))

    @classmethod
    def of_2pl(cls, fit: Fit2PL, patterns: Patterns) -> Self:
        """The last two parameters are the cohort's mean and the log of its standard deviation."""
        success = fit.success[item_rows(fit.items, patterns)]
        standard = (fit.nodes - fit.means[0]) / fit.deviations[0]
        slopes = [np.array([rise * fit.nodes, rise]) for rise in success * (1 - success)]
        return cls(success, fit.shares, slopes, np.array([standard / fit.deviations[0], standard**2]))

    @cached_property
    def owners(self) -> np.typing.NDArray[np.intp]:
        """The item of each item parameter."""
        return np.repeat(np.arange(len(self.items)), [len(each) for each in self.items])

    @cached_property
    def centred(self) -> FloatArray:
        return np.asarray(self.features - (self.features @ self.shares)[:, None])

    def of_totals(self, members: BoolArray) -> FloatArray:
        """(totals, parameters): the derivatives of sums of shares, given as (totals, states)."""
        return np.hstack(
            [np.zeros((len(members), len(self.owners))), members @ (self.centred * self.shares).T]
        )

    def gradient(self, patterns: Patterns) -> FloatArray:
        expected = expect(patterns, self.success, self.shares)
        slopes = expected.right / self.success - expected.wrong / (1 - self.success)
        items = [item @ slope for item, slope in zip(self.items, slopes, strict=True)]
        return np.concatenate([*items, self.centred @ expected.students])

    @property
    def size(self) -> int:
        return len(self.owners) + len(self.features)

    def scores(self, answers: NDArray[np.int8], posterior: FloatArray) -> FloatArray:
        return np.hstack([self._in_items(answers, posterior), posterior @ self.centred.T])

    @cached_property
    def _in_items(self) -> ItemScores:
        return ItemScores(self.items, self.success, self.success)


def free_features(states: BoolArray, shares: FloatArray) -> FloatArray:
    """The attributes, and each of the commonest states."""
    commonest = np.argsort(-shares, kind="stable")[:MOST_SHARES]
    return np.vstack([states.T, commonest[:, None] == np.arange(len(states))]).astype(float)
