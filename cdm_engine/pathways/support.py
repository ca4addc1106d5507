"""How firmly the answers fix the dominant path: its shape in each draw of the posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, Tabular
from cdm_engine.data.patterns import Patterns
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.sampling import posterior_of
from cdm_engine.model.fit import Fit
from cdm_engine.pathways.network import Network

TOSS_UP = 0.5  # the most support that anything gets if it rests on an undetermined attribute
TAIL = 0.025  # of the draws, left out at each end of a range of places


@dataclass(frozen=True, eq=False)
class Stability:
    network: Network
    attributes: tuple[str, ...]
    is_determined: BoolArray  # (attributes,)
    paths: IntArray  # (draws, attributes + 1): the dominant path of each draw

    @property
    def order(self) -> IntArray:
        """The determined attributes, as the dominant path gains them."""
        return self.network.order.compress(self.is_determined[self.network.order])

    @property
    def precedence(self) -> FloatArray:
        """[k, l]: the share of draws that gain attribute k before l."""
        return np.asarray((self._places[:, :, None] < self._places[:, None, :]).mean(axis=0))

    @cached_property
    def places(self) -> IntArray:
        """(attributes, 2): the first and last step, from 1, that could gain each."""
        first, last = np.quantile(self._places, [TAIL, 1 - TAIL], axis=0, method="nearest")
        own = np.argsort(self.network.order)
        return np.asarray(np.column_stack([np.minimum(first, own), np.maximum(last, own)]) + 1)

    def step_support(self, route: IntArray) -> FloatArray:
        """(steps,): the share of draws whose dominant path takes the same step."""
        visits, doubts = self.paths == route, list(self.doubts(route))
        support: FloatArray = (visits[:, :-1] & visits[:, 1:]).mean(axis=0)
        support[doubts] = support[doubts].clip(max=TOSS_UP)
        return support

    def path_support(self, route: IntArray) -> float:
        return min(float((self.paths == route).all(axis=1).mean()), TOSS_UP if self.doubts(route) else 1)

    def doubts(self, route: IntArray) -> dict[int, str]:
        """The steps, from 0, that gain an undetermined attribute or lie within its range, with its name."""
        if self.network.runner_up is None:  # a hierarchy permits no other path
            return {}
        own = np.argsort(self.network.lattice.gained(route))
        first, last = np.minimum(self.places[:, 0] - 1, own), np.maximum(self.places[:, 1] - 1, own)
        open_ = np.flatnonzero(~self.is_determined)
        within = {step: self.attributes[k] for k in open_ for step in range(first[k], last[k] + 1)}
        return within | {int(own[k]): self.attributes[k] for k in open_}

    @cached_property
    def _places(self) -> IntArray:
        """(draws, attributes): the step, from 0, that gains each."""
        return np.asarray((~self.network.states[self.paths]).sum(axis=1) - 1)


def stability(responses: Tabular | Patterns, fit: Fit | Posterior, network: Network) -> Stability:
    """The support for a network that was traced from `fit`. For a point, its model's posterior is drawn."""
    posterior = posterior_of(responses, fit)
    bridges = (0, len(network.states) - len(posterior.shares))
    paths = np.array([network.lattice.heaviest(np.pad(draw, bridges)) for draw in posterior.state_draws()])
    return Stability(network, posterior.fit.qmatrix.attributes, posterior.is_determined, paths)
