"""Chooses a model for each item."""

from cdm_engine.models import Model
from cdm_engine.statistics import oriented, select_models, wald_tests
from cdm_engine.statistics.findings import wald_findings
from tasks.fits import stored_fit
from tasks.run import Run
from tasks.statistics.errors import write_errors
from tasks.steps import step
from warehouse.schema.item_tests import SATURATED_PROBABILITIES, WALD_CHOICES, WALD_TESTS


@step("Testing each item's reduced models")
def select_item_models(run: Run) -> dict[str, Model]:
    fit, settings = oriented(stored_fit(run, "GDINA")), run.study.statistics
    tests = wald_tests(fit, write_errors(run, SATURATED_PROBABILITIES, fit))
    chosen = select_models(fit.qmatrix.items, tests, settings.wald_level, settings.prefer_dina_dino)
    p_values = {(test.item, test.model): test.p_value for test in tests}
    run.write(WALD_TESTS, tests)
    run.note("wald", wald_findings(tests, settings.wald_level))
    run.write(
        WALD_CHOICES,
        {
            "item": list(chosen),
            "n_attributes": fit.qmatrix.entries.sum(axis=1),
            "model": list(chosen.values()),
            "p_value": [p_values.get(choice) for choice in chosen.items()],
        },
    )
    return chosen
