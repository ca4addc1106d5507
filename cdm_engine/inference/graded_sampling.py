"""Draws from the posterior of the graded model: with the Q-matrix's skills, or with one ability.

The exam's size decides the work, never the clock. The constants trade time against Monte Carlo error, and
`python -m benchmarks diagnosis` measures the calibration that they leave.
"""

import math

import numpy as np
from scipy.special import softmax

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.survey import Sampled
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.chain import Chain
from cdm_engine.kernel.averaging import Draws
from cdm_engine.kernel.estep import expect, own_cells
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.graded import GradedDraws, GradedItems, Nodes
from cdm_engine.model.graded_likelihood import GradedLikelihood, GradedPrior

STEPS, DRAWS = 500, 64
WORK = 2.5e8  # of one step of the chain, in students x nodes x steps that each answered
FEWEST_STUDENTS, MOST_STUDENTS = 2000, 50_000  # of the sample that WORK leaves
FEWEST_NODES, MOST_NODES = 128, 1024  # of the chain
TABLE_CELLS = 2**18  # steps x nodes of the chain
# Students are scored on so many points that each one's posterior rests on about this many of them. With
# many states it takes more to tell the likeliest, so they double with every two skills past six.
EFFECTIVE_POINTS, SCORING_WORK = 100, 2**30  # the work is in rows x points
FEWEST_POINTS, MOST_POINTS, MOST_SCORING_CELLS = 2048, 2**16, 2**23  # the cells are steps x points

_GRID = np.linspace(-4, 4, 32, dtype=np.float32)
ABILITIES = Nodes(np.array([_GRID, 0 * _GRID]), softmax(-(_GRID.astype(float) ** 2) / 2))


def calibrating(students: Sampled, required: BoolArray, seed: int = 0) -> Sampled:
    """The students who calibrate graded models, and on whom models are compared: of many, a sample."""
    patterns = students.patterns
    length = patterns.answered @ patterns.item_steps.counts / patterns.weights.sum()
    return students.thinned(
        np.clip(WORK / length / chain_nodes(required), FEWEST_STUDENTS, MOST_STUDENTS), seed
    )


def chain_nodes(required: BoolArray) -> int:
    """They double with every two skills."""
    steps, skills = required.shape
    return power_of_two(min(2 ** (6.5 + skills / 2), TABLE_CELLS / steps), FEWEST_NODES, MOST_NODES)


def power_of_two(wanted: float, least: int, most: int) -> int:
    """The largest that does not exceed what is wanted, within these limits."""
    return int(2 ** math.floor(math.log2(max(min(wanted, most), least))))


def draw_graded(
    students: Sampled,
    required: BoolArray,
    seed: int = 0,
    progress: ProgressCallback | None = None,
    prior: GradedPrior | None = None,
) -> GradedDraws:
    """`required` is (steps, skills). Without a `prior`, these students set the scale."""
    sample, items = calibrating(students, required, seed), GradedItems(required)
    nodes = Nodes.sobol(required.shape[1], chain_nodes(required))
    likelihood = GradedLikelihood(sample.patterns, sample.power, items, prior or GradedPrior.of(items), nodes)
    coefficients = _coefficients(likelihood, seed, progress)
    draws = [likelihood.parameters(u) for u in coefficients]
    found = expect(sample.patterns, items.success(draws[-1], draws[-1].skills(nodes.points)), nodes.weights)
    effective_nodes = found.students.sum() / found.squares.sum()  # of a student, by Kish's formula
    points = _scoring_points(required, len(students.patterns.weights), effective_nodes / len(nodes.weights))
    vectors = np.array([each.vector for each in draws])
    return GradedDraws(
        items, vectors, Nodes.sobol(required.shape[1], points), likelihood.passages.estimated(coefficients)
    )


def _scoring_points(required: BoolArray, rows: int, effective_share: float) -> int:
    """How many, if a student's posterior rests on this share of them."""
    steps, skills = required.shape
    for_skills = math.sqrt(2) * EFFECTIVE_POINTS / effective_share  # √2 rounds to the nearest power of two
    for_states = min(for_skills * 2 ** (skills / 2 - 3), SCORING_WORK / rows)
    return power_of_two(
        min(max(for_skills, for_states), MOST_SCORING_CELLS / steps), FEWEST_POINTS, MOST_POINTS
    )


def draw_unidimensional(
    students: Sampled, required: BoolArray, seed: int = 0, progress: ProgressCallback | None = None
) -> Draws:
    """The model that the skills must beat, fitted to the students who would calibrate them.

    Its ability may be skewed or two-humped, so that such a cohort is not taken for one with several skills.
    """
    sample, items = calibrating(students, required, seed), GradedItems(np.ones((len(required), 1), bool))
    likelihood = GradedLikelihood(
        sample.patterns, sample.power, items, GradedPrior.of(items), ABILITIES, False
    )
    draws = _coefficients(likelihood, seed, progress)
    success = np.array(
        [items.success(p, p.skills(ABILITIES.points)) for p in map(likelihood.parameters, draws)]
    )
    weights = np.array([likelihood.weights(u) for u in draws])
    testlets = likelihood.passages.estimated(draws).on(sample.patterns.items)
    return Draws(own_cells(success[0]), success.reshape(len(draws), -1), weights, testlets)


def _coefficients(
    likelihood: GradedLikelihood, seed: int, progress: ProgressCallback | None
) -> list[FloatArray]:
    chain = Chain(likelihood, np.random.default_rng(seed), progress)
    with single_threaded_blas():
        chain.sample(STEPS)
    return chain.coefficients(DRAWS)
