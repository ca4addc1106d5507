"""Fits the candidates, selects one by BIC, and refits it under monotonicity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import cdm_engine
from cdm_engine import Fit, Fit2PL
from cdm_engine.fitting import STARTS
from cdm_engine.statistics import oriented
from tasks.fits import ABILITY, DIAGNOSTIC, cached_fit, store, stored_fit
from tasks.hierarchy.staging import permitted_states
from tasks.inputs import patterns, qmatrix
from tasks.models.findings import fit_findings
from tasks.models.parameters import fit_row, write_2pl, write_items, write_structure
from tasks.run import Run
from tasks.steps import spread, step
from warehouse.schema.models import DIAGNOSTIC_FIT, MODEL_FITS

SATURATED = "GDINA"


@dataclass(frozen=True)
class Starts:
    """Some of a model's starts. They race each other in one task, and each task can have its own worker."""

    model: str
    first: int
    count: int

    def __str__(self) -> str:
        return self.model + (
            f" from starts {self.first + 1} to {self.first + self.count}" if self.first else ""
        )


@step("Fitting the models")
def fit_models(run: Run) -> None:
    """G-DINA is always fitted: the Wald tests and the Q-matrix validation rest on it."""
    reduced = [name for name in _candidates(run) if name not in (SATURATED, "LCDM", "mixed")]
    total = run.study.models.starts
    batches = [
        Starts(model, first, min(STARTS, total - first))
        for model in (SATURATED, *reduced)
        for first in range(0, total, STARTS)
    ]
    fits = spread(fit_model, run, batches)
    for model in (SATURATED, *reduced):
        store(run, model, min((fit for fit in fits if fit.model == model), key=lambda fit: fit.deviance))
    _improve(run, SATURATED, fits)


@step("Fitting {starts}")
def fit_model(run: Run, starts: Starts) -> Fit:
    return _fit(run, starts.model, starts=starts.count, seed=run.study.models.seed + starts.first)


@step("Fitting the mixed model")
def fit_mixed_model(run: Run, item_models: Mapping[str, str]) -> None:
    if "mixed" not in _candidates(run):
        return
    saturated = stored_fit(run, SATURATED)
    compound = compress(saturated.qmatrix.items, saturated.qmatrix.entries.sum(axis=1) > 1)
    chosen = {item_models.get(item, SATURATED) for item in compound} or {SATURATED}
    if len(chosen) == 1 and chosen <= {SATURATED, *_candidates(run)}:  # the mix is a model already fitted
        mixed = stored_fit(run, chosen.pop())
    else:
        mixed = _fit(run, item_models, start=[oriented(saturated)], starts=2)
    store(run, "mixed", mixed)
    _improve(run, SATURATED, [mixed])


@step("Selecting a model and refitting it under monotonicity")
def select_model(run: Run) -> None:
    selected = min(_candidates(run), key=lambda name: stored_fit(run, name).bic)
    unconstrained = stored_fit(run, selected)
    diagnostic = _fit(run, unconstrained.models, monotone=True, start=[oriented(unconstrained)])
    store(run, DIAGNOSTIC, diagnostic)
    for name in dict.fromkeys([SATURATED if selected == "LCDM" else selected, SATURATED]):
        _improve(run, name, [diagnostic, stored_fit(run, selected)])
    fits = {name: stored_fit(run, name) for name in _candidates(run)}
    run.write(
        MODEL_FITS, [fit_row(fit) | {"model": n, "is_selected": n == selected} for n, fit in fits.items()]
    )
    run.write(DIAGNOSTIC_FIT, [fit_row(diagnostic) | {"model": selected}])
    write_structure(run, diagnostic)
    bent = write_items(run, diagnostic, stored_fit(run, SATURATED))
    run.note("models", fit_findings(fits, diagnostic, bent))


@step("Fitting the 2PL")
def fit_ability(run: Run) -> None:
    limit = run.study.models.max_steps
    fit = cached_fit(
        run,
        Fit2PL,
        limit,
        lambda: cdm_engine.fit_2pl(patterns(run), max_steps=limit, progress=run.checkpoint),
    )
    store(run, ABILITY, fit)
    write_2pl(run, fit)


def interval_fit(run: Run) -> Fit:
    """The monotone G-DINA, so that intervals do not rest on the selected model being the true one.

    A study that lists only reduced candidates has stated that assumption, and gets the diagnostic fit.
    """
    diagnostic = stored_fit(run)
    if diagnostic.model in (SATURATED, "LCDM") or not {SATURATED, "LCDM", "mixed"} & set(_candidates(run)):
        return diagnostic
    starts = [diagnostic, oriented(stored_fit(run, SATURATED))]
    return _fit(run, SATURATED, monotone=True, start=starts, starts=len(starts))


def _candidates(run: Run) -> list[str]:
    return list(dict.fromkeys(run.study.models.candidates))


def _fit(run: Run, model: str | Sequence[str] | Mapping[str, str], **options: Any) -> Fit:
    arguments = run.study.models.model_dump(exclude={"candidates"})
    arguments.update(options, qmatrix=qmatrix(run), model=model, states=permitted_states(run))
    return cached_fit(
        run, Fit, arguments, lambda: cdm_engine.fit(patterns(run), progress=run.checkpoint, **arguments)
    )


def _improve(run: Run, name: str, special_cases: Sequence[Fit]) -> None:
    """A model that one of its special cases beats has stopped at a local maximum."""
    limits = {"max_steps": run.study.models.max_steps, "progress": run.checkpoint}
    store(
        run, name, cdm_engine.at_least_as_good(patterns(run), stored_fit(run, name), special_cases, **limits)
    )
