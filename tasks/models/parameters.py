"""Fitted parameters as table rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from cdm_engine import Fit, Fit2PL
from cdm_engine.monotonicity import bent_items
from cdm_engine.results import Estimate
from tasks.inputs import patterns
from tasks.models.findings import convergence_findings
from tasks.run import Run
from warehouse.schema.models import (
    ABILITY_FIT,
    ABILITY_ITEMS,
    ATTRIBUTE_CURVES,
    FIT_COLUMNS,
    ITEM_EFFECTS,
    ITEM_FITS,
    ITEM_PROBABILITIES,
)


def fit_row(fit: Estimate) -> dict[str, object]:
    return {column.name: getattr(fit, column.name) for column in FIT_COLUMNS}


def write_items(run: Run, diagnostic: Fit, saturated: Fit) -> dict[str, float]:
    """Returns the items that monotonicity bent."""
    items, bent = diagnostic.qmatrix.items, bent_items(patterns(run), diagnostic)
    run.write(
        ITEM_FITS,
        {
            "item": items,
            "model": diagnostic.models,
            "guess": diagnostic.success.min(axis=1),
            "slip": 1 - diagnostic.success.max(axis=1),
            "is_bent": [item in bent for item in items],
        },
    )
    run.write(ITEM_PROBABILITIES, [row for item in items for row in _probabilities(diagnostic, item)])
    lcdm = replace(saturated, models=tuple("LCDM" for _ in items))
    effects = [
        {"item": item, "effect": " * ".join(names) or "intercept", "degree": len(names), "logit": value}
        for item in items
        for names, value in lcdm.effects(item)
    ]
    run.write(ITEM_EFFECTS, effects)
    return bent


def write_structure(run: Run, fit: Fit) -> None:
    if fit.structure == "higher-order":
        slopes, intercepts = fit.attribute_curves
        run.write(
            ATTRIBUTE_CURVES, {"attribute": fit.qmatrix.attributes, "slope": slopes, "intercept": intercepts}
        )


def write_2pl(run: Run, fit: Fit2PL) -> None:
    varies = patterns(run).totals.all(axis=0)
    parameters = {
        name: pl.Series(np.where(varies, getattr(fit, name), np.nan), nan_to_null=True)
        for name in ("discrimination", "difficulty")
    }
    run.write(ABILITY_FIT, [fit_row(fit)])
    run.write(ABILITY_ITEMS, {"item": fit.items, **parameters})
    run.note("ability", convergence_findings({"2PL": fit}))


def _probabilities(fit: Fit, item: str) -> list[dict[str, object]]:
    students = fit.combinations(item).totals(fit.shares * fit.n_students)
    return [
        {"item": item, "held": held, "probability": probability, "expected_students": size}
        for (held, probability), size in zip(fit.probabilities(item).items(), students, strict=True)
    ]
