"""Fits the candidates by maximum likelihood, and selects one by BIC."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Any

import polars as pl

import cdm_engine
from cdm_engine import Fit, Patterns, QMatrix
from cdm_engine.arrays import BoolArray
from cdm_engine.statistics import oriented
from tasks.analysis.models.fits import (
    CANDIDATE,
    CANDIDATES,
    FIRST_FITS,
    MIXED,
    SATURATED,
    Candidates,
    FirstFits,
)
from tasks.analysis.models.parameters import convergence_findings, fit_row
from tasks.intake.hierarchy import PermittedStates
from tasks.intake.scores import AnalysedQMatrix, Pooled
from tasks.runtime.steps import EACH, Every, Outputs, ReportProgress, Setting, step
from tasks.study import Study
from warehouse.schema.item_tests import WALD_CHOICES
from warehouse.schema.models import MODEL_FITS

CandidateNames = Annotated[Sequence[str], Setting("models.candidates")]


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits models to one cohort, as the study says."""

    patterns: Patterns
    qmatrix: QMatrix
    states: BoolArray | None
    settings: dict[str, Any]

    def fit(self, model: str | Sequence[str] | Mapping[str, str], **options: Any) -> Fit:
        return cdm_engine.fit(
            self.patterns, self.qmatrix, model, states=self.states, **self.settings | options
        )

    def improved(self, fit: Fit, special_cases: Sequence[Fit]) -> Fit:
        """The fit, restarted from any special case that beats it, which shows a local maximum."""
        limits = {name: self.settings[name] for name in ("max_steps", "progress")}
        return cdm_engine.at_least_as_good(self.patterns, fit, special_cases, **limits)


def fitter(
    patterns: Pooled,
    qmatrix: AnalysedQMatrix,
    states: PermittedStates,
    structure: Annotated[str, Setting("models.structure")],
    max_steps: Annotated[int, Setting("models.max_steps")],
    seed: Annotated[int, Setting("models.seed")],
    progress: ReportProgress,
) -> Fitter:
    settings = {"structure": structure, "max_steps": max_steps, "seed": seed, "progress": progress}
    return Fitter(patterns, qmatrix, states, settings)


ModelFitter = Annotated[Fitter, fitter]


def _uniform_models(study: Study) -> list[str]:
    """The candidates that give every item the same model.

    G-DINA is always one, as the Wald tests and the Q-matrix validation need it.
    """
    return [
        name for name in dict.fromkeys([SATURATED, *study.models.candidates]) if name not in ("LCDM", "mixed")
    ]


@step("Fitting {}", CANDIDATE, each=_uniform_models)
def fit_model(
    model: Annotated[str, EACH], starts: Annotated[int | None, Setting("models.starts")], fitter: ModelFitter
) -> Outputs:
    yield CANDIDATE, fitter.fit(model, starts=starts)


@step("Checking G-DINA against its special cases", FIRST_FITS)
def compare_nested(fits: Annotated[list[Fit], Every(CANDIDATE)], fitter: ModelFitter) -> Outputs:
    yield FIRST_FITS, {fit.model: fit for fit in fits} | {SATURATED: fitter.improved(fits[0], fits)}


@step("Fitting the mixed model", MIXED, when=lambda study: "mixed" in study.models.candidates)
def fit_mixed_model(
    choices: Annotated[pl.DataFrame, WALD_CHOICES], fits: FirstFits, fitter: ModelFitter
) -> Outputs:
    saturated = fits[SATURATED]
    item_models = choices["model"].to_list()  # one per step
    chosen = set(compress(item_models, saturated.required.sum(axis=1) > 1)) or {SATURATED}
    if len(chosen) == 1 and chosen <= fits.keys():  # the mix is a model already fitted
        yield MIXED, fits[chosen.pop()]
    else:
        yield MIXED, fitter.fit(item_models, start=[oriented(saturated)], starts=2)


@step("Selecting a model", CANDIDATES, MODEL_FITS)
def select_model(
    first: FirstFits, names: CandidateNames, fitter: ModelFitter, mixed: Annotated[Fit | None, MIXED] = None
) -> Outputs:
    fits = dict(first) | (
        {"mixed": mixed, SATURATED: fitter.improved(first[SATURATED], [mixed])} if mixed else {}
    )
    candidates = {name: fits[SATURATED if name == "LCDM" else name] for name in names}  # G-DINA in logits
    selected = min(candidates, key=lambda name: candidates[name].bic)
    yield CANDIDATES, candidates | {SATURATED: fits[SATURATED]}
    yield (
        MODEL_FITS,
        [fit_row(fit) | {"model": n, "is_selected": n == selected} for n, fit in candidates.items()],
    )
    yield from convergence_findings(candidates)


def selected_fit(candidates: Candidates, rows: Annotated[pl.DataFrame, MODEL_FITS]) -> Fit:
    return candidates[rows.filter("is_selected")["model"].item()]


SelectedFit = Annotated[Fit, selected_fit]
