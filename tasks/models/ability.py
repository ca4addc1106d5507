"""Fits the model of one continuous ability."""

from typing import Annotated

import numpy as np
import polars as pl

import cdm_engine
from tasks.intake.scores import Pooled
from tasks.models.findings import convergence_findings
from tasks.models.fits import ABILITY
from tasks.models.parameters import fit_row
from tasks.runtime.sources import Progress, Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.models import ABILITY_FIT, ABILITY_ITEMS


@step("Fitting the 2PL", ABILITY, ABILITY_FIT, ABILITY_ITEMS)
def fit_ability(
    patterns: Pooled, limit: Annotated[int, Setting("models.max_steps")], progress: Progress
) -> Outputs:
    fit = cdm_engine.fit_2pl(patterns, max_steps=limit, progress=progress)
    varies = patterns.totals.all(axis=0)
    parameters = {
        name: pl.Series(np.where(varies, getattr(fit, name), np.nan), nan_to_null=True)
        for name in ("discrimination", "difficulty")
    }
    yield ABILITY, fit
    yield ABILITY_FIT, [fit_row(fit)]
    yield ABILITY_ITEMS, {"item": fit.items, **parameters}
    yield from convergence_findings({"2PL": fit})
