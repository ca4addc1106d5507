"""Fits diagnostic models."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cdm_engine.arrays import BoolArray, FloatArray, Tabular, column_names
from cdm_engine.data.cohorts import pool_cohorts, require_answers
from cdm_engine.data.patterns import LABEL_COLUMN, Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import all_states, checked_states
from cdm_engine.data.steps import ItemSteps
from cdm_engine.estimation.optimiser import ProgressCallback
from cdm_engine.estimation.problem import Problem
from cdm_engine.estimation.search import Search
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.model.fit import Fit
from cdm_engine.model.items import MODELS, Model
from cdm_engine.model.structure import STRUCTURES, Structure

MAX_STEPS = 5000  # E-steps per start: a guard, far beyond what a fit takes
MAX_GROUPS = 2**12  # combinations of required attributes, per step: its monotone pairs grow with their square

Choice = str | Sequence[str]  # one model, or one per step


def fit(
    responses: Tabular | Patterns | Sequence[Patterns],
    qmatrix: Tabular | QMatrix,
    model: str | Sequence[Choice] | Mapping[str, Choice] = "GDINA",
    *,
    weights: ArrayLike | None = None,
    states: BoolArray | Sequence[str] | None = None,
    monotone: bool = False,
    structure: Structure = "free",
    starts: int | None = None,
    start: Fit | Sequence[Fit] = (),
    fixed: Collection[str] = (),
    max_steps: int = MAX_STEPS,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Fit:
    """Fit a diagnostic model by marginal maximum likelihood.

    responses: students by items, of marks and NaN; or one `Patterns` per cohort, where items of the
        same name share parameters and each cohort has its own state shares.
    model: one for all, one per item or per step, or a mapping from item names (G-DINA for the others).
    states: the permitted knowledge states; all of them by default.
    monotone: gaining an attribute never lowers a success probability. Diagnose with such a fit.
    starts: how many starts in all, `start` included. By default only those in `start`; without any,
        five, or on a small exam as many as it takes for the best maximum to recur.
    start: earlier fits to start from, matched by item and state.
    fixed: items that keep the categories and probabilities of the first `start`.
    progress: called after each E-step; it stops the fit by raising.
    """
    q = QMatrix.of(qmatrix, _item_columns(responses))
    warm = [start] if isinstance(start, Fit) else list(start)
    held = warm[0].categories_of(fixed) if warm else {}
    permitted = all_states(len(q.attributes)) if states is None else checked_states(states, len(q.attributes))
    cohorts = pool_cohorts(responses, weights, q.items, held)
    problem = Problem(cohorts, q, (), permitted, monotone, structure, {}, held)
    _check(problem, fixed)
    problem = replace(
        problem, models=_step_models(model, problem.item_steps), fixed=_fixed_rows(problem, fixed, warm)
    )
    n_fresh = (0 if warm else None) if starts is None else starts - len(warm)
    if not warm and n_fresh is not None and n_fresh < 1:
        raise ValueError("A fit needs at least one start.")
    with single_threaded_blas():
        return Search(problem, seed, max_steps, progress).best_fit([*map(problem.warm, warm)], n_fresh)


def refit(patterns: Patterns, start: Fit, **changes: Any) -> Fit:
    """`start`'s model, started from it, with any of `fit`'s arguments changed. Unanswered items drop out."""
    patterns = start.pooled(
        pool(patterns, items=[item for item in patterns.items if item in start.categories])
    )
    answered = set(compress(patterns.items, patterns.answered))
    models = start.models_of(item for item in start.items if item in answered)
    same: dict[str, Any] = {
        "model": models,
        "states": start.states,
        "monotone": start.monotone,
        "structure": start.structure,
    }
    return fit(patterns, start.qmatrix.select(list(models)), start=start, **same | changes)


def at_least_as_good(patterns: Patterns, general: Fit, special: Iterable[Fit], **options: Any) -> Fit:
    """`general`, restarted from the best of its `special` cases if that one beats it."""
    best = min([general, *special], key=lambda each: each.deviance)
    if best is general:
        return general
    again = refit(
        patterns, replace(general, success=best.success, cohort_shares=best.cohort_shares), **options
    )
    if again.deviance > best.deviance:  # the special case is the general maximum, to within the tolerance
        again = replace(again, deviance=best.deviance, success=best.success, cohort_shares=best.cohort_shares)
    return replace(again, steps=general.steps + again.steps)


def _item_columns(responses: Tabular) -> Sequence[str] | None:
    """The names that the responses lend to a Q-matrix without any."""
    if isinstance(responses, Patterns):
        return responses.items
    return [name for name in column_names(responses) or () if name != LABEL_COLUMN] or None


def _step_models(model: str | Sequence[Choice] | Mapping[str, Choice], steps: ItemSteps) -> tuple[Model, ...]:
    if isinstance(model, Mapping):
        if absent := [item for item in model if item not in steps.spans]:
            raise ValueError(f"The Q-matrix has no row for {', '.join(absent)}.")
        model = [model.get(item, "GDINA") for item in steps.items]
    choices = [model] * len(steps.items) if isinstance(model, str) else model
    if len(choices) not in (len(steps.items), len(steps)):
        raise ValueError(f"There are {len(choices)} models for {len(steps.items)} items.")
    counts = steps.counts.tolist() if len(choices) == len(steps.items) else [1] * len(steps)
    names = [name for choice, count in zip(choices, counts, strict=True) for name in _padded(choice, count)]
    models = tuple(name.upper().replace("-", "") for name in names)
    if unknown := sorted(set(models) - set(MODELS)):
        raise ValueError(f"There is no model {', '.join(unknown)}. Choose from {', '.join(MODELS)}.")
    return cast(tuple[Model, ...], models)


def _padded(choice: Choice, steps: int) -> list[str]:
    """Steps past the end of a list get G-DINA."""
    if isinstance(choice, str):
        return [choice] * steps
    if len(choice) > steps:
        raise ValueError(f"There are {len(choice)} models for an item of {steps} steps.")
    return [*choice, *["GDINA"] * (steps - len(choice))]


def _check(problem: Problem, fixed: Collection[str]) -> None:
    steps = problem.item_steps
    if problem.structure not in STRUCTURES:
        raise ValueError(f"There is no structure {problem.structure}. Choose from {', '.join(STRUCTURES)}.")
    for (item, step), required in zip(steps.labels, problem.required.sum(axis=1).tolist(), strict=True):
        if not required:
            name = f"Step {step} of {item}" if item in problem.qmatrix.by_step else item
            raise ValueError(f"{name} requires no attribute. Give it one, or leave it out.")
        if min(2**required, len(problem.states)) > MAX_GROUPS:
            raise ValueError(f"{item} requires {required} attributes; the most for one item is 12.")
    require_answers(steps, problem.patterns, excused=fixed)


def _fixed_rows(problem: Problem, fixed: Collection[str], warm: Sequence[Fit]) -> dict[int, FloatArray]:
    if not fixed:
        return {}
    if not warm or not np.array_equal(warm[0].states, problem.states):
        raise ValueError("Fixed items take their probabilities from a `start` with the same states.")
    for q in (warm[0].qmatrix, problem.qmatrix):
        q.select(list(fixed))
    success, _ = problem.warm(warm[0])
    return {row: success[row] for row, (item, _) in enumerate(problem.item_steps.labels) if item in fixed}
