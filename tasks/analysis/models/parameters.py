"""Writes fitted parameters as table rows, with findings on convergence and monotonicity."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from cdm_engine import Posterior
from cdm_engine.data.states import state_labels
from cdm_engine.findings import Finding, note, warning
from cdm_engine.model.fit import Estimate
from cdm_engine.statistics.probabilities import monotonicity_violations
from tasks.analysis.models.fits import SATURATED, Candidates, Diagnosis, Discrete
from tasks.intake.scores import Pooled
from tasks.runtime.steps import Outputs, step
from warehouse.schema.item_tests import ITEM_STANDARD_ERRORS
from warehouse.schema.models import ATTRIBUTE_CURVES, FIT_COLUMNS, ITEM_EFFECTS, ITEM_FITS, ITEM_PROBABILITIES

CLEAR_DROP = 3.0  # standard errors; three by convention, and not two, because many items are tested


def monotonicity_findings(violations: Mapping[str, float]) -> Iterator[Finding]:
    if clearly := [item for item, drop in violations.items() if drop > CLEAR_DROP]:
        yield warning("qmatrix.bent_clearly", "monotonicity", items=clearly)
    if slightly := [item for item in violations if item not in clearly]:
        yield note("qmatrix.bent_slightly", "monotonicity", items=slightly)


def convergence_findings(fits: Mapping[str, Estimate]) -> Iterator[Finding]:
    for name, fit in fits.items():
        if not fit.converged:
            yield warning("estimation.unconverged", name, model=name)


def fit_row(fit: Estimate) -> dict[str, object]:
    return {column.name: getattr(fit, column.name) for column in FIT_COLUMNS}


@step("Describing the items", ITEM_FITS, ITEM_PROBABILITIES, ITEM_STANDARD_ERRORS)
def describe_items(patterns: Pooled, posterior: Diagnosis, discrete: Discrete) -> Outputs:
    fit = posterior.fit
    violations = monotonicity_violations(patterns, discrete.fit)
    items, steps = zip(*fit.item_steps.labels, strict=True)
    columns = {
        "item": items,
        "step": steps,
        "model": fit.models,
        "guess": fit.success.min(axis=1),
        "slip": 1 - fit.success.max(axis=1),
        "is_bent": [item in violations for item in items],
        "required": state_labels(fit.required),
        "mark_from": [fit.categories[item].cuts[step - 1] for item, step in fit.item_steps.labels],
    }
    rows = [
        row
        for labels in zip(items, steps, fit.models, strict=True)
        for row in _probabilities(posterior, *labels)
    ]
    yield ITEM_FITS, columns
    yield (
        ITEM_PROBABILITIES,
        [{column.name: row[column.name] for column in ITEM_PROBABILITIES.columns} for row in rows],
    )
    yield (
        ITEM_STANDARD_ERRORS,
        [{name: row[name] for name in row.keys() - {"expected_students"}} for row in rows],
    )
    yield from monotonicity_findings(violations) if posterior.is_determined.any() else ()


@step("Writing G-DINA in its LCDM form", ITEM_EFFECTS)
def describe_effects(candidates: Candidates) -> Outputs:
    lcdm = replace(candidates[SATURATED], models=tuple("LCDM" for _ in candidates[SATURATED].models))
    effects = [
        {
            "item": item,
            "step": step,
            "effect": " * ".join(names) or "intercept",
            "degree": len(names),
            "logit": value,
        }
        for item, step in lcdm.item_steps.labels
        for names, value in lcdm.effects(item, step)
    ]
    yield ITEM_EFFECTS, effects


@step(
    "Describing the attributes' curves", ATTRIBUTE_CURVES, when=lambda study: study.models.structure != "free"
)
def describe_structure(posterior: Diagnosis, discrete: Discrete) -> Outputs:
    fit = (discrete if posterior.mastery_model == "graded" else posterior).fit
    slopes, intercepts = fit.attribute_curves
    yield ATTRIBUTE_CURVES, {"attribute": fit.qmatrix.attributes, "slope": slopes, "intercept": intercepts}


def _probabilities(posterior: Posterior, item: str, step: int, model: str) -> Iterator[dict[str, object]]:
    fit, deviations = posterior.fit, posterior.deviations(item, step)
    shares = fit.combinations(item, step).totals(fit.shares)
    for (held, probability), share in zip(fit.probabilities(item, step).items(), shares, strict=True):
        yield {
            "item": item,
            "step": step,
            "model": model,
            "held": held,
            "share": share,
            "expected_students": share * fit.n_students,
            "probability": probability,
            "standard_error": deviations[held],
            "reason": None,
        }
