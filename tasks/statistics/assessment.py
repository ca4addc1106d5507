"""The steps that judge a run's models, once one has been selected."""

from collections.abc import Collection, Sequence

from cdm_engine.statistics import (
    Margins,
    Suggestion,
    cronbach_alpha,
    item_statistics,
    oriented,
    reliability,
    suggest_qmatrix,
)
from cdm_engine.statistics.classical import NO_ALPHA
from cdm_engine.statistics.findings import qmatrix_findings, reliability_findings
from tasks.fits import stored_fit
from tasks.groups.sampling import sampling
from tasks.inputs import patterns
from tasks.run import Run
from tasks.statistics.absolute_fit import write_absolute_fit
from tasks.statistics.errors import write_errors
from tasks.steps import step
from warehouse.schema.item_tests import ITEM_STANDARD_ERRORS, QMATRIX_SUGGESTIONS
from warehouse.schema.statistics import ATTRIBUTE_RELIABILITY, ITEM_STATISTICS, RELIABILITY


@step("Finding the standard errors")
def estimate_errors(run: Run) -> None:
    write_errors(run, ITEM_STANDARD_ERRORS, stored_fit(run))


@step("Measuring each model's fit")
def measure_fit(run: Run) -> None:
    write_absolute_fit(run, _margins(run))


@step("Measuring reliability")
def measure_reliability(run: Run) -> None:
    margins = _margins(run)
    alpha, found = cronbach_alpha(margins), reliability(patterns(run), stored_fit(run))
    row = {
        "cronbach_alpha": alpha,
        "state_accuracy": found.state_accuracy,
        "state_consistency": found.state_consistency,
        "reason": " ".join(filter(None, [NO_ALPHA if alpha is None else None, found.reason])) or None,
    }
    run.write(RELIABILITY, [row])
    run.write(ATTRIBUTE_RELIABILITY, list(found.attributes))
    run.write(ITEM_STATISTICS, item_statistics(patterns(run), margins))
    run.note("reliability", reliability_findings(alpha, found))


@step("Validating the Q-matrix")
def validate_qmatrix(run: Run) -> None:
    fit = oriented(stored_fit(run, "GDINA"))
    suggestions = suggest_qmatrix(patterns(run), fit, _margins(run), run.study.statistics.pvaf_cutoff)
    run.write(QMATRIX_SUGGESTIONS, [_suggestion_row(each, fit.qmatrix.attributes) for each in suggestions])
    run.note("suggestions", qmatrix_findings(suggestions))


def _margins(run: Run) -> Margins:
    return Margins.of(patterns(run), sampling(run))


def _suggestion_row(suggestion: Suggestion, attributes: Sequence[str]) -> dict[str, object]:
    def written(required: Collection[str]) -> str:
        return "".join("1" if name in required else "0" for name in attributes)

    return vars(suggestion) | {
        "stated": written(suggestion.stated),
        "suggested": written(suggestion.suggested),
        "is_changed": suggestion.is_changed,
        "added": ", ".join(suggestion.added) or None,
        "removed": ", ".join(suggestion.removed) or None,
    }
