"""Measures reliability, and chooses each item's model by Wald tests."""

import json
from itertools import compress
from typing import Annotated, Literal

import numpy as np
import polars as pl

from cdm_engine import Posterior
from cdm_engine.statistics import (
    Margins,
    added_values,
    classical_statistics,
    covariance,
    item_probabilities,
    oriented,
    select_models,
    wald_tests,
)
from cdm_engine.statistics.classical import NO_ALPHA
from cdm_engine.statistics.findings import reliability_findings, wald_findings
from tasks.analysis.models.fits import POSTERIOR, SATURATED, AbilityFit, FirstFits
from tasks.analysis.models.mastery import Census, cohort_census
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import CohortMarks, Pooled
from tasks.runtime.steps import Artifact, Outputs, ReportProgress, Setting, step
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.item_tests import SATURATED_PROBABILITIES, WALD_CHOICES, WALD_TESTS
from warehouse.schema.statistics import ATTRIBUTE_RELIABILITY, ITEM_STATISTICS, RELIABILITY

SCORE_RELIABILITY = Artifact[float | None]("alpha.json", lambda alpha: json.dumps(alpha).encode(), json.loads)


def observed_margins(patterns: Pooled, sampling: SurveyDesign) -> Margins:
    return Margins.of(patterns, sampling)


ObservedMargins = Annotated[Margins, observed_margins]


@step("Measuring the items and the total score", ITEM_STATISTICS, SCORE_RELIABILITY)
def describe_scores(marks: CohortMarks) -> Outputs:
    items = list(marks.symbols)
    table = np.array([marks.of(item).astype(np.float32) for item in items]).T
    found = classical_statistics(table, marks.weights, marks.students, items, marks.passages)
    shares = [min(max(each.mean_mark, 0) / (marks.maxima[each.item] or 1), 1) for each in found.items]
    yield (
        ITEM_STATISTICS,
        [vars(each) | {"share_correct": share} for each, share in zip(found.items, shares, strict=True)],
    )
    yield SCORE_RELIABILITY, found.alpha


@step("Measuring reliability", RELIABILITY, ATTRIBUTE_RELIABILITY)
def measure_reliability(
    patterns: Pooled,
    alpha: Annotated[float | None, SCORE_RELIABILITY],
    ability: AbilityFit,
    posterior: Annotated[Posterior | None, POSTERIOR] = None,
    census: Annotated[Census | None, cohort_census] = None,
    mastery: Annotated[pl.DataFrame | None, ATTRIBUTE_MASTERY] = None,
) -> Outputs:
    """Reading `mastery` makes it wait until the census is taken, so that it holds no thread meanwhile."""
    found = census and census.reliability
    row = {
        "cronbach_alpha": alpha,
        "state_accuracy": found and found.state_accuracy,
        "state_consistency": found and found.state_consistency,
        "reason": [NO_ALPHA if alpha is None else None, found and found.reason],
    }
    yield RELIABILITY, [row]
    pairs = (
        zip(found.attributes, added_values(patterns, posterior, ability), strict=True)
        if found and posterior
        else ()
    )
    yield ATTRIBUTE_RELIABILITY, [vars(each) | vars(added) for each, added in pairs]
    judged = compress(found.attributes, mastery["is_determined"]) if found and mastery is not None else ()
    yield from reliability_findings(alpha, judged)


@step("Testing each item's reduced models", SATURATED_PROBABILITIES, WALD_TESTS, WALD_CHOICES)
def select_item_models(
    patterns: Pooled,
    fits: FirstFits,
    sampling: SurveyDesign,
    information: Annotated[Literal["complete", "items"], Setting("statistics.information")],
    level: Annotated[float, Setting("statistics.wald_level")],
    prefer_dina_dino: Annotated[bool, Setting("statistics.prefer_dina_dino")],
    progress: ReportProgress,
) -> Outputs:
    fit = oriented(fits[SATURATED])
    errors = covariance(patterns, fit, information, sampling, progress)
    tests = wald_tests(fit, errors)
    chosen = select_models(fit.qmatrix.items, tests, level, prefer_dina_dino)
    p_values = {(test.item, test.step, test.model): test.p_value for test in tests}
    choices = []
    for (item, number), required in zip(
        fit.item_steps.labels, fit.required.sum(axis=1).tolist(), strict=True
    ):
        model = own if isinstance(own := chosen[item], str) else own[number - 1]
        choices.append(
            {
                "item": item,
                "step": number,
                "n_attributes": required,
                "model": model,
                "p_value": p_values.get((item, number, model)),
            }
        )
    yield SATURATED_PROBABILITIES, item_probabilities(fit, errors)
    yield WALD_TESTS, tests
    yield WALD_CHOICES, choices
    yield from wald_findings(tests, level)
