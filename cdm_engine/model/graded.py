"""Skills that are held by degrees: a partial-mastery model, after Shang, Erosheva and Xu (2021).

A student's skills z are normal, and they hold h_k = logistic(τ (z_k + μ_k)) of skill k. A step takes the
weighted mean H of what they hold of its skills, and is passed with probability
    g + (1 - g) t logistic(a logit H + b).
A step of one skill thus has a four-parameter logistic curve. As the sharpness τ grows, students come to
hold a skill or lack it, as in the discrete model. With a single skill it is a model of one ability.

The skills are z = m + L ε, with ε standard normal. Row k of L is (sinh γ_k, row k of I + B), scaled to the
length s_k. So tanh γ_k is about skill k's correlation with a general ability, and the symmetric B lets two
skills go together beyond that. The cohort that sets the standard has m = 0 and s = 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri, softmax

from cdm_engine.arrays import BoolArray, FloatArray, IntArray, resampled
from cdm_engine.data.passages import Passages
from cdm_engine.model.items import HIGHEST, LOWEST

Floats = NDArray[Any]  # single or double

LARGEST_LOGIT = 30  # of what is held, so that single precision neither overflows nor becomes subnormal
# The general ability's nodes are spread this much wider than it is, and weigh less far out (importance
# sampling). The weakest and the strongest students then have about as many nodes near them as the others.
STRETCH = 1.4


class Nodes(NamedTuple):
    """A quadrature rule for ε."""

    points: FloatArray  # (1 + skills, nodes): the general ability comes first
    weights: FloatArray  # (nodes,), sums to one

    @classmethod
    def of(cls, points: FloatArray) -> Self:
        """With the weights that make these stretched points normal."""
        return cls(points, softmax((1 / STRETCH**2 - 1) * points[0].astype(float) ** 2 / 2))

    @classmethod
    def sobol(cls, skills: int, count: int) -> Self:
        """Sobol's (1967) sequence, scrambled. Each run of it whose length is a power of two is balanced."""
        from scipy.stats import qmc  # slow to import, and scoring a class does without it

        points = ndtri(qmc.Sobol(1 + skills, seed=skills).random(count).T.clip(1e-9))
        points[0] *= STRETCH
        return cls.of(np.ascontiguousarray(points, np.float32))

    def first(self, count: int) -> Self:
        return self.of(self.points[:, :count])

    @staticmethod
    def log_density(points: FloatArray) -> FloatArray:
        """Of the distribution from which nodes are drawn, up to a constant."""
        return np.asarray(-((points[0] / STRETCH) ** 2 + (points[1:] ** 2).sum(axis=0)) / 2)


class Parameters(NamedTuple):
    """Each on the scale on which its prior is normal. A pair is a step with one of its skills."""

    guess: FloatArray  # (steps,) logit g
    top: FloatArray  # (steps,) logit t
    slope: FloatArray  # (steps,) log a
    intercept: FloatArray  # (steps,) b
    weight: FloatArray  # (pairs,) the logarithm of the skill's weight in H
    sharpness: FloatArray  # (1,) log τ
    location: FloatArray  # (skills,) μ
    mean: FloatArray  # (skills,) m
    spread: FloatArray  # (skills,) log s
    general: FloatArray  # (skills,) γ
    coupling: FloatArray  # B above its diagonal, row by row

    @property
    def vector(self) -> FloatArray:
        return np.concatenate(self, axis=-1)

    @property
    def root(self) -> FloatArray:
        """(skills, 1 + skills): L."""
        rows = self._unscaled_root
        return np.asarray(rows * (np.exp(self.spread) / np.linalg.norm(rows, axis=1))[:, None])

    @property
    def covariance(self) -> FloatArray:
        return self.root @ self.root.T

    def skills(self, points: FloatArray) -> FloatArray:
        """(skills, nodes): z at these values of ε, in their precision."""
        return np.asarray((self.mean[:, None] + self.root @ points).astype(points.dtype))

    def shifted(self, by: FloatArray) -> Self:
        """The same model, on a scale on which every student's skills are so much higher."""
        return self._replace(mean=self.mean + by, location=self.location - by)

    def skills_gradient(self, moments: FloatArray) -> list[FloatArray]:
        """The gradients from `sharpness` on. `moments` is (..., skills, 2 + skills): Σ (∂/∂z) (1, ε)."""
        in_mean, in_root, root, rows = moments[..., 0], moments[..., 1:], self.root, self._unscaled_root
        in_spread, lengths = np.vecdot(in_root, root), np.linalg.norm(rows, axis=1, keepdims=True)
        in_rows = (in_root * np.exp(self.spread)[:, None] - in_spread[..., None] * rows / lengths) / lengths
        in_sharpness = (in_mean * (self.mean + self.location) + in_spread).sum(axis=-1, keepdims=True)
        in_coupling = (in_rows[..., 1:] + in_rows[..., 1:].mT)[..., self._above_diagonal]
        return [
            in_sharpness,
            in_mean,
            in_mean,
            in_spread,
            in_rows[..., 0] * np.cosh(self.general),
            in_coupling,
        ]

    @property
    def _above_diagonal(self) -> BoolArray:
        return ~np.tri(len(self.mean), dtype=bool)

    @property
    def _unscaled_root(self) -> FloatArray:
        upper = np.eye(len(self.mean)) / 2
        upper[self._above_diagonal] = self.coupling
        return np.column_stack([np.sinh(self.general), upper + upper.T])


class Derivatives(NamedTuple):
    """Of a step's success at each node."""

    in_items: Floats  # (4 x steps + pairs, nodes): in the parameters before `sharpness`
    in_skills: Floats  # (pairs, nodes): in the pair's z


@dataclass(frozen=True, eq=False)
class GradedItems:
    required: BoolArray  # (steps, skills)

    @cached_property
    def pairs(self) -> tuple[IntArray, IntArray]:
        """The step and the skill of each pair."""
        steps, skills = np.nonzero(self.required)
        return steps, skills

    @cached_property
    def owners(self) -> IntArray:
        """The step of each parameter before `sharpness`."""
        return np.append(np.tile(np.arange(len(self.required)), 4), self.pairs[0])

    @cached_property
    def sizes(self) -> list[int]:
        """The length of each field of `Parameters`."""
        steps, k = self.required.shape
        return [*[steps] * 4, len(self.pairs[0]), 1, *[k] * 4, k * (k - 1) // 2]

    @property
    def n_parameters(self) -> int:
        """Each step's curve and all but one of its weights; τ; and the skills' locations and correlations."""
        steps, k = self.required.shape
        return int(3 * steps + len(self.pairs[0]) + 1 + k * (k + 1) // 2)

    def split(self, vector: NDArray[Any]) -> Parameters:
        """The inverse of `Parameters.vector`."""
        return Parameters(*(vector[..., each] for each in self._fields))

    def success(self, parameters: Parameters, skills: Floats) -> FloatArray:
        """(steps, nodes), for these (skills, nodes) values of z."""
        return self.curves(parameters, skills)[0]

    def curves(self, p: Parameters, skills: Floats) -> tuple[FloatArray, Callable[[], Derivatives]]:
        """The success, and a function that gives its derivatives. They are as precise as `skills`."""

        def column(values: FloatArray) -> Floats:
            return values.astype(skills.dtype)[:, None]

        guess, top, slope = column(expit(p.guess)), column(expit(p.top)), column(np.exp(p.slope))
        sharpness, weights = column(np.exp(p.sharpness)), np.zeros(self.required.shape, skills.dtype)
        weights[self.required] = np.exp(p.weight)
        odds = np.exp((sharpness * (skills + column(p.location))).clip(-LARGEST_LOGIT, LARGEST_LOGIT))
        held, lacked = odds / (1 + odds), 1 / (1 + odds)
        above, below = weights @ held, weights @ lacked  # H and 1 - H, times the sum of the weights
        scaled = slope * np.log(above / below)
        height = 0.5 + 0.5 * np.tanh((scaled + column(p.intercept)) / 2)  # the logistic function
        rise = (HIGHEST - LOWEST) * (1 - guess) * top * height
        success = LOWEST + (HIGHEST - LOWEST) * guess + rise

        def derivatives() -> Derivatives:
            (step, skill), in_intercept = self.pairs, rise * (1 - height)
            weight, in_logit = weights[self.required][:, None], in_intercept * slope
            up, down = (in_logit / above)[step] * held[skill], (in_logit / below)[step] * lacked[skill]
            in_items = [guess * (HIGHEST - success), rise * (1 - top), in_intercept * scaled, in_intercept]
            in_skills = (up * lacked[skill] + down * held[skill]) * (weight * sharpness)
            return Derivatives(np.vstack([*in_items, weight * (up - down)]), in_skills)

        return success.astype(float), derivatives

    @cached_property
    def _fields(self) -> list[slice]:
        return [slice(end - size, end) for size, end in zip(self.sizes, np.cumsum(self.sizes), strict=True)]


@dataclass(frozen=True, eq=False)
class GradedDraws:
    """Draws from the model's posterior, and the nodes on which students are scored.

    Each draw takes its own run of the nodes. So a *point* is a joint draw of the parameters and of a
    student's skills, and one sum over the points averages over both.
    """

    items: GradedItems
    vectors: FloatArray  # (draws, parameters), in the order of the chain
    nodes: Nodes
    passages: Passages = field(default_factory=Passages)

    @cached_property
    def parameters(self) -> list[Parameters]:
        return [self.items.split(each) for each in self.vectors]

    def spaced(self, count: int) -> list[Parameters]:
        """So many draws, evenly spaced along the chain."""
        return [self.parameters[draw] for draw in resampled(np.arange(len(self.vectors)), count)]

    @cached_property
    def skills(self) -> FloatArray:
        """(skills, points)"""
        runs = np.hsplit(self.nodes.points, len(self.vectors))
        return np.hstack([p.skills(run) for p, run in zip(self.parameters, runs, strict=True)])

    @cached_property
    def success(self) -> FloatArray:
        """(steps, points)"""
        runs = np.hsplit(self.skills, len(self.vectors))
        return np.hstack([self.items.success(p, run) for p, run in zip(self.parameters, runs, strict=True)])

    def shifted(self, by: FloatArray) -> Self:
        """With the scale of the skills moved by (skills,), or each draw's by its row of (draws, skills)."""
        by = np.broadcast_to(by, (len(self.vectors), by.shape[-1]))
        moved = [p.shifted(own).vector for p, own in zip(self.parameters, by, strict=True)]
        return replace(self, vectors=np.array(moved))
