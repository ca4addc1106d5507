"""The posterior that diagnoses: the graded model's, unless the discrete one predicts clearly better."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from cdm_engine.arrays import BoolArray, FloatArray, Tabular
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.estimation.fitting import fit
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.inference.cuts import with_cuts
from cdm_engine.inference.graded_sampling import calibrating, draw_graded
from cdm_engine.inference.held_out import Comparison
from cdm_engine.inference.posterior import Posterior
from cdm_engine.inference.review import review_qmatrix
from cdm_engine.inference.sampling import DRAWS, draw_discrete
from cdm_engine.model.fit import Fit
from cdm_engine.model.graded import GradedDraws
from cdm_engine.model.structure import Structure

CLEARLY_BETTER = 1.0  # standard errors: the one-standard-error rule of Breiman and others (1984)

# One step of the maximum-likelihood fit checks the arguments, and specifies the model.
specified = partial(fit, starts=1, max_steps=1)


def fit_posterior(
    responses: Tabular | Patterns,
    qmatrix: Tabular | QMatrix,
    model: str | Sequence[str] | Mapping[str, str] = "GDINA",
    *,
    weights: ArrayLike | None = None,
    sampling: Sampling | None = None,
    states: BoolArray | Sequence[str] | None = None,
    structure: Structure = "free",
    passages: Mapping[str, str] | None = None,
    borderline_marks: float | None = None,
    draws: int = DRAWS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Posterior:
    """The Bayesian fit, with priors learnt from the exam.

    Rows that the answers contradict are in `fit.qmatrix.mended`. Arguments are as in `fit`, and:

    model: leave it, unless a reduced model is an assumption. The prior already draws items towards them.
    sampling: the students' weights and clusters, for `Patterns` that hold the Q-matrix's items in its order.
    passages: by item, the name of any passage or stem that it shares with others.
    borderline_marks: the share of a skill's marks that a borderline master earns, if a board has set one.
    draws: how many to keep: at least 64, but fewer of very many states.
    progress: called after each step of a chain; it stops the fit by raising.
    """
    if draws < 1:
        raise ValueError("A posterior needs at least one draw.")
    if borderline_marks is not None and not 0 < borderline_marks < 1:
        raise ValueError("`borderline_marks` is a share, between 0 and 1.")
    specification = specified(responses, qmatrix, model, weights=weights, states=states, structure=structure)
    patterns = pool(
        responses, weights, items=specification.items, categories=specification.categories, passages=passages
    )
    students = Sampled(patterns, sampling or Sampling.of(patterns, weights))
    if len(students.sampling.squares) != len(patterns.weights):
        raise ValueError("The sampling is of other rows. Pool the responses with `items=qmatrix.items`.")
    specification = replace(specification, qmatrix=review_qmatrix(students, specification.qmatrix).qmatrix)
    discrete = draw_discrete(students, specification, draws, seed, progress)
    return diagnosing(students, discrete, borderline_marks, seed, progress)


def may_be_graded(specification: Fit) -> bool:
    """A hierarchy or a reduced model is a statement about students who have a skill or lack it."""
    is_saturated = set(specification.models) <= {"GDINA", "LCDM"}
    return is_saturated and len(specification.states) == 2 ** specification.states.shape[1]


def diagnosing(
    students: Sampled,
    discrete: Posterior,
    borderline_marks: float | None = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
    graded: GradedDraws | None = None,
    mastery: FloatArray | None = None,
) -> Posterior:
    """Chooses between the two models. Graded cuts leave the discrete model's mastery, unless one is given.

    graded: from `draw_graded`, if that has been run already.
    """
    if not may_be_graded(discrete.fit):
        if borderline_marks is not None:
            raise ValueError("A borderline master needs graded skills: state no hierarchy or reduced model.")
        return discrete
    graded = graded or draw_graded(students, discrete.fit.required, seed, progress)
    sample = calibrating(students, discrete.fit.required, seed)
    if borderline_marks is None and Comparison.of(sample, discrete, graded).gain > CLEARLY_BETTER:
        return discrete
    return with_cuts(
        graded, discrete, students, discrete.mastery if mastery is None else mastery, borderline_marks
    )
