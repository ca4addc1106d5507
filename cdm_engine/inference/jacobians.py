"""A latent class model near one point: how its probabilities move with its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.steps import ItemSteps
from cdm_engine.inference.scores import ItemScores
from cdm_engine.model.derivatives import item_jacobian, item_models
from cdm_engine.model.fit import Fit

MARGIN = 0.005  # a probability estimated on its bound is not known exactly
MOST_SHARES = 500  # states beyond these move only with their attributes


@dataclass(frozen=True, eq=False)
class Jacobians:
    """A model at one point, with the derivatives of its probabilities. Items' parameters come first."""

    item_steps: ItemSteps
    success: FloatArray  # (steps, states)
    shares: FloatArray  # (states,)
    items: Sequence[FloatArray]  # per item, (parameters, its steps, states)
    features: FloatArray  # (parameters, states): the log shares are linear in them

    @classmethod
    def of(cls, fit: Fit, items: Sequence[str]) -> Self:
        models, success = item_models(fit), fit.success.clip(MARGIN, 1 - MARGIN)
        slopes = []
        for rows in (fit.item_steps.spans[item] for item in items):
            own = linalg.block_diag(
                *(item_jacobian(models[h], success[h])[models[h].of_state].T for h in rows)
            )
            slopes.append(own.reshape(len(own), len(rows), -1))
        steps, features = ItemSteps.of(fit.categories_of(items)), free_features(fit.states, fit.shares)
        return cls(steps, success[fit.item_steps.rows(items)], fit.shares, slopes, features)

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

    @property
    def size(self) -> int:
        return len(self.owners) + len(self.features)

    def scores(self, answers: NDArray[np.int8], posterior: FloatArray) -> FloatArray:
        by_step, owners = self._by_step
        return np.hstack([by_step(answers, posterior) @ owners, posterior @ self.centred.T])

    @cached_property
    def _by_step(self) -> tuple[ItemScores, sparse.csc_array]:
        """Each step's part in the scores of the parameters that move it, and the matrix that adds them up."""
        slopes, moved = [], []
        for j, item in enumerate(self.items):
            for step in np.moveaxis(item, 1, 0):
                slopes.append(step[step.any(axis=1)])
                moved.append(np.flatnonzero(self.owners == j)[step.any(axis=1)])
        parameters = np.concatenate(moved)
        cells = np.ones(len(parameters)), (np.arange(len(parameters)), parameters)
        owners = sparse.csc_array(cells, (len(parameters), len(self.owners)))
        return ItemScores(self.item_steps, slopes, self.success), owners


def free_features(states: BoolArray, shares: FloatArray) -> FloatArray:
    """The attributes, and each of the commonest states."""
    commonest = np.argsort(-shares, kind="stable")[:MOST_SHARES]
    return np.vstack([states.T, commonest[:, None] == np.arange(len(states))]).astype(float)
