"""The steps that judge a run's models, once one has been selected."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from cdm_engine.statistics import (
    Margins,
    Suggestion,
    covariance,
    cronbach_alpha,
    item_probabilities,
    item_statistics,
    oriented,
    reliability,
    suggest_qmatrix,
)
from cdm_engine.statistics.classical import NO_ALPHA
from cdm_engine.statistics.findings import qmatrix_findings, reliability_findings
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import Pooled
from tasks.models.fits import SATURATED, Candidates, DiagnosticFit
from tasks.runtime.sources import Progress, Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.item_tests import ITEM_STANDARD_ERRORS, QMATRIX_SUGGESTIONS
from warehouse.schema.statistics import ATTRIBUTE_RELIABILITY, ITEM_STATISTICS, RELIABILITY


def observed_margins(patterns: Pooled, sampling: SurveyDesign) -> Margins:
    return Margins.of(patterns, sampling)


ObservedMargins = Annotated[Margins, observed_margins]
Information = Annotated[Literal["complete", "items"], Setting("statistics.information")]


@step("Finding the standard errors", ITEM_STANDARD_ERRORS)
def estimate_errors(
    patterns: Pooled, fit: DiagnosticFit, sampling: SurveyDesign, information: Information, progress: Progress
) -> Outputs:
    yield (
        ITEM_STANDARD_ERRORS,
        item_probabilities(fit, covariance(patterns, fit, information, sampling, progress)),
    )


@step("Measuring reliability", RELIABILITY, ATTRIBUTE_RELIABILITY, ITEM_STATISTICS)
def measure_reliability(patterns: Pooled, fit: DiagnosticFit, margins: ObservedMargins) -> Outputs:
    alpha, found = cronbach_alpha(margins), reliability(patterns, fit)
    row = {
        "cronbach_alpha": alpha,
        "state_accuracy": found.state_accuracy,
        "state_consistency": found.state_consistency,
        "reason": [NO_ALPHA if alpha is None else None, found.reason],
    }
    yield RELIABILITY, [row]
    yield ATTRIBUTE_RELIABILITY, list(found.attributes)
    yield ITEM_STATISTICS, item_statistics(patterns, margins)
    yield from reliability_findings(alpha, found)


@step("Validating the Q-matrix", QMATRIX_SUGGESTIONS)
def validate_qmatrix(
    patterns: Pooled,
    candidates: Candidates,
    margins: ObservedMargins,
    cutoff: Annotated[float, Setting("statistics.pvaf_cutoff")],
) -> Outputs:
    fit = oriented(candidates[SATURATED])
    suggestions = suggest_qmatrix(patterns, fit, margins, cutoff)
    yield QMATRIX_SUGGESTIONS, [_suggestion_row(each, fit.qmatrix.attributes) for each in suggestions]
    yield from qmatrix_findings(suggestions)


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
