"""How firmly the data fix the dominant path."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from cdm_engine import fitting
from cdm_engine.arrays import FloatArray, IntArray, Tabular
from cdm_engine.design import AttributeDesign, check_design
from cdm_engine.estimation.descent import Watcher
from cdm_engine.inference.survey import Sampling
from cdm_engine.kernel.estep import map_posteriors
from cdm_engine.pathways.network import Network
from cdm_engine.pathways.resampling import resample_shares
from cdm_engine.pathways.routes import find_states
from cdm_engine.patterns import Patterns, pool
from cdm_engine.results import Fit

TOSS_UP = 0.5  # the most support that anything gets if it rests on what the design cannot determine


@dataclass(frozen=True, eq=False)
class Stability:
    network: Network
    design: list[AttributeDesign]
    paths: IntArray  # (resamples, attributes + 1): the dominant path of each resample
    unsettled: Collection[str] = ()  # attributes that students might hold long before the path gains them

    def step_support(self, route: IntArray) -> FloatArray:
        """(steps,): the share of resamples whose dominant path takes the same step."""
        visits, doubts = self.paths == route, list(self.doubts(route))
        support: FloatArray = (visits[:, :-1] & visits[:, 1:]).mean(axis=0)
        support[doubts] = support[doubts].clip(max=TOSS_UP)
        return support

    def path_support(self, route: IntArray) -> float:
        return min(float((self.paths == route).all(axis=1).mean()), TOSS_UP if self.doubts(route) else 1)

    def doubts(self, route: IntArray) -> dict[int, str]:
        """The steps, from 0, that rest on an attribute that the design cannot determine there."""
        gained, names = self.network.lattice.gained(route), [each.attribute for each in self.design]
        blind = {
            step: names[k]
            for step, k in enumerate(gained)
            if names[k] in self.unsettled
            or not self.design[k].is_determined_with({names[held] for held in gained[:step]})
        }
        return {other: name for step, name in blind.items() for other in self._swappable(route, step)} | blind

    def _swappable(self, route: IntArray, step: int) -> Iterator[int]:
        """The steps beside this one that would change places with it, were its attribute misjudged."""
        network, gained = self.network, self.network.lattice.gained(route)
        flips = np.eye(len(gained), dtype=bool)[gained]
        for other in {step - 1, step + 1} - {-1, len(gained)}:
            between = route[max(step, other)]
            twin = network.states[between] ^ flips[other]
            rivals = find_states(np.array([twin ^ flips[step], twin]), network.states)
            sure = network.students[between] if other < step else -1  # a later state may hold nobody at all
            if rivals[0] >= 0 and network.students[rivals[rivals >= 0]].sum() > sure:
                yield other


def stability(
    responses: Tabular | Patterns,
    fit: Fit,
    network: Network,
    sampling: Sampling | None = None,
    resamples: int = 200,
    seed: int = 0,
    unsettled: Collection[str] = (),
) -> Stability:
    """Resample the network that was traced from this fit. The answers leave `unsettled` attributes open."""
    patterns, shares = pool(responses, items=fit.qmatrix.items), np.zeros(len(network.states))
    shares[: len(fit.states)] = fit.shares
    watched = np.isin(np.arange(len(fit.states)), np.concatenate(network.major_pathways))
    students = patterns.n_students / (_design_effect(patterns, fit, network, sampling) if sampling else 1)
    varied, draws = resample_shares(patterns, fit, watched, resamples, students, seed)
    paths = []
    for draw in draws:
        shares[varied] = draw
        paths.append(network.lattice.heaviest(shares))
    return Stability(network, check_design(fit.qmatrix, fit.states), np.array(paths), unsettled)


def _design_effect(patterns: Patterns, fit: Fit, network: Network, sampling: Sampling) -> float:
    """Of the dominant path's lead over the other major pathways."""
    on_route = np.array(
        [np.isin(np.arange(len(fit.states)), route) for route in network.major_pathways], float
    )
    leads = (on_route[0] - on_route[1:]).T
    chunks = map_posteriors(lambda _, posterior: posterior @ leads, patterns, fit.success, fit.shares)
    return sampling.design_effect(patterns, np.concatenate(list(chunks)))


def split_half(
    responses: Tabular | Patterns,
    fit: Fit,
    sampling: Sampling | None = None,
    seed: int = 0,
    progress: Watcher | None = None,
) -> list[Fit]:
    """The model fitted anew to two random halves of the students, or of their clusters."""
    patterns, rng = pool(responses, items=fit.qmatrix.items), np.random.default_rng(seed)
    if sampling and sampling.clusters is not None:
        side = rng.permutation(sampling.clusters.shape[0]) % 2
        counts = np.eye(2)[:, side] @ sampling.clusters * patterns.counts / patterns.weights
    else:
        first = rng.multivariate_hypergeometric(patterns.counts.astype(int), patterns.n_students // 2)
        counts = np.array([first, patterns.counts - first])
    return [_fit_anew(patterns.recount(half), fit, progress) for half in counts]


def _fit_anew(half: Patterns, like: Fit, progress: Watcher | None) -> Fit:
    """Started from `like`, a half would stay beside it wherever the likelihood is flat, and seem to agree."""
    is_answered = half.totals.sum(axis=0) > 0
    return fitting.fit(
        half,
        like.qmatrix.select(list(compress(half.items, is_answered))),
        list(compress(like.models, is_answered)),
        states=like.states,
        monotone=like.monotone,
        structure=like.structure,
        starts=1,
        progress=progress,
    )
