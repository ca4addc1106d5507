"""Fitted parameters as table rows."""

from dataclasses import replace

from cdm_engine import Fit
from cdm_engine.monotonicity import bent_items
from cdm_engine.results import Estimate
from tasks.intake.scores import Pooled
from tasks.models.findings import fit_findings
from tasks.models.fits import SATURATED, Candidates, DiagnosticFit
from tasks.runtime.steps import Outputs, step
from warehouse.schema.models import ATTRIBUTE_CURVES, FIT_COLUMNS, ITEM_EFFECTS, ITEM_FITS, ITEM_PROBABILITIES


def fit_row(fit: Estimate) -> dict[str, object]:
    return {column.name: getattr(fit, column.name) for column in FIT_COLUMNS}


@step("Describing the items", ITEM_FITS, ITEM_PROBABILITIES, ITEM_EFFECTS)
def describe_items(patterns: Pooled, fit: DiagnosticFit, candidates: Candidates) -> Outputs:
    items, bent = fit.qmatrix.items, bent_items(patterns, fit)
    columns = {
        "item": items,
        "model": fit.models,
        "guess": fit.success.min(axis=1),
        "slip": 1 - fit.success.max(axis=1),
        "is_bent": [item in bent for item in items],
    }
    lcdm = replace(candidates[SATURATED], models=tuple("LCDM" for _ in items))
    effects = [
        {"item": item, "effect": " * ".join(names) or "intercept", "degree": len(names), "logit": value}
        for item in items
        for names, value in lcdm.effects(item)
    ]
    yield ITEM_FITS, columns
    yield ITEM_PROBABILITIES, [row for item in items for row in _probabilities(fit, item)]
    yield ITEM_EFFECTS, effects
    yield from fit_findings(fit, bent)


@step(
    "Describing the attributes' curves", ATTRIBUTE_CURVES, when=lambda study: study.models.structure != "free"
)
def describe_structure(fit: DiagnosticFit) -> Outputs:
    slopes, intercepts = fit.attribute_curves
    yield ATTRIBUTE_CURVES, {"attribute": fit.qmatrix.attributes, "slope": slopes, "intercept": intercepts}


def _probabilities(fit: Fit, item: str) -> list[dict[str, object]]:
    students = fit.combinations(item).totals(fit.shares * fit.n_students)
    return [
        {"item": item, "held": held, "probability": probability, "expected_students": size}
        for (held, probability), size in zip(fit.probabilities(item).items(), students, strict=True)
    ]
