"""Fits the model of one continuous ability."""

from typing import Annotated

import numpy as np
import polars as pl

import cdm_engine
from cdm_engine.linking import abilities_on_standard
from tasks.analysis.models.findings import convergence_findings
from tasks.analysis.models.fits import ABILITY, OWN_ABILITY
from tasks.analysis.models.parameters import fit_row
from tasks.analysis.models.standard import OwnCalibration, TheLink, TheStandard
from tasks.intake.scores import Pooled
from tasks.runtime.sources import Progress, Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.models import ABILITY_FIT, ABILITY_ITEMS


@step("Fitting the 2PL", OWN_ABILITY, ABILITY_FIT)
def fit_ability(
    patterns: Pooled, limit: Annotated[int, Setting("models.max_steps")], progress: Progress
) -> Outputs:
    fit = cdm_engine.fit_2pl(patterns, max_steps=limit, progress=progress)
    yield OWN_ABILITY, fit
    yield ABILITY_FIT, [fit_row(fit)]
    yield from convergence_findings({"2PL": fit})


@step("Setting the ability scale", ABILITY, ABILITY_ITEMS)
def set_ability_scale(patterns: Pooled, own: OwnCalibration, standard: TheStandard, link: TheLink) -> Outputs:
    fit = abilities_on_standard(standard.calibration, own, link) if standard and link else own.abilities
    steps, varies = fit.item_steps, patterns.totals.all(axis=0)
    columns = {
        "item": np.array(fit.items)[steps.owners],
        "step": steps.numbers,
        "discrimination": np.where(varies, fit.discrimination[steps.owners], np.nan),
        "difficulty": np.where(varies, fit.difficulty, np.nan),
    }
    yield ABILITY, fit
    yield ABILITY_ITEMS, pl.DataFrame(columns, nan_to_null=True)
