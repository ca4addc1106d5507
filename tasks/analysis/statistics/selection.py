"""Chooses a model for each item."""

from typing import Annotated, Literal

from cdm_engine.statistics import covariance, item_probabilities, oriented, select_models, wald_tests
from cdm_engine.statistics.findings import wald_findings
from tasks.analysis.models.fits import SATURATED, FirstFits
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import Pooled
from tasks.runtime.sources import Progress, Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.item_tests import SATURATED_PROBABILITIES, WALD_CHOICES, WALD_TESTS


@step("Testing each item's reduced models", SATURATED_PROBABILITIES, WALD_TESTS, WALD_CHOICES)
def select_item_models(
    patterns: Pooled,
    fits: FirstFits,
    sampling: SurveyDesign,
    information: Annotated[Literal["complete", "items"], Setting("statistics.information")],
    level: Annotated[float, Setting("statistics.wald_level")],
    prefer_dina_dino: Annotated[bool, Setting("statistics.prefer_dina_dino")],
    progress: Progress,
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
