"""What the statistics mean for a reader. In a large cohort everything is significant, so size decides."""

from collections.abc import Iterator, Sequence

import numpy as np

from cdm_engine.findings import Finding
from cdm_engine.statistics.m2 import M2
from cdm_engine.statistics.reliability import Reliability
from cdm_engine.statistics.residuals import MISFIT, SIGNIFICANT, ItemFit, PairResiduals, is_misfit
from cdm_engine.statistics.validation import Suggestion
from cdm_engine.statistics.wald import SAME, WaldTest

LARGE_RESIDUAL = 0.1  # of a correlation
RELIABLE = 0.7
MOST_NAMED = 5


def wald_findings(tests: Sequence[WaldTest], level: float) -> Iterator[Finding]:
    reduced = {test.item for test in tests if test.accepts(level)}
    unsure = (test.item for test in tests if test.reason not in (None, SAME) or (test.p_value or 0) > level)
    if names := [item for item in dict.fromkeys(unsure) if item not in reduced]:
        yield Finding(
            "info",
            "Wald tests",
            f"The tests could neither reject a simpler model nor show that one fits for {_some(names)}. "
            "The mixed model keeps G-DINA there. See wald_tests.",
        )


def model_findings(m2: M2, pairs: PairResiduals) -> Iterator[Finding]:
    signs = []
    if pairs.srmsr and pairs.chance_srmsr and pairs.srmsr > np.hypot(MISFIT, pairs.chance_srmsr):
        signs.append(f"its SRMSR is {pairs.srmsr:.3f}, where chance gives about {pairs.chance_srmsr:.3f}")
    if m2.rmsea and m2.rmsea > MISFIT and (m2.p_value or 0) < SIGNIFICANT:
        signs.append(f"its RMSEA2 is {m2.rmsea:.3f}")
    if signs:
        yield Finding(
            "warning",
            "model fit",
            f"The model that diagnoses students fits poorly: {' and '.join(signs)}. A close fit stays under "
            f"{MISFIT}. Check the Q-matrix before relying on the diagnoses.",
        )


def pair_findings(items: Sequence[str], pairs: PairResiduals) -> Iterator[Finding]:
    residual = pairs.residual
    large = np.flatnonzero(pairs.is_significant & (np.abs(residual) > LARGE_RESIDUAL))
    names = [
        f"{items[pairs.first[n]]} with {items[pairs.second[n]]} ({residual[n]:+.2f})"
        for n in large[np.argsort(-np.abs(residual[large]))]
    ]
    if names:
        yield Finding(
            "warning",
            "item pairs",
            f"The model misses the correlation of {_some(names)}. Items that share a passage, or a skill "
            "that the Q-matrix lacks, do this, and make diagnoses look surer than they are. See item_pairs.",
        )


def item_findings(items: Sequence[str], fit: ItemFit) -> Iterator[Finding]:
    poor = [n for n in np.argsort(-fit.rmsea) if is_misfit(fit.rmsea[n], fit.chance_rmsea[n])]
    if names := [f"{items[n]} ({fit.rmsea[n]:.3f})" for n in poor]:
        yield Finding(
            "warning",
            "item fit",
            f"Success differs from what the model predicts, by an RMSEA over {MISFIT} and twice chance, "
            f"for {_some(names)}. See item_fit and qmatrix_suggestions.",
        )


def reliability_findings(alpha: float | None, reliability: Reliability) -> Iterator[Finding]:
    if alpha is not None and alpha < RELIABLE:
        message = f"Total scores are unreliable: Cronbach's alpha is {alpha:.2f}, under {RELIABLE}."
        yield Finding("warning", "reliability", message)
    for each in reliability.attributes:
        if each.reliability is not None and each.reliability < RELIABLE:
            yield Finding(
                "warning",
                each.attribute,
                f"{each.attribute} is not measured reliably: its reliability is {each.reliability:.2f}, "
                f"under {RELIABLE}, and about {1 - each.accuracy:.0%} of students are misjudged on it. "
                "Do not base a decision about one student on it.",
            )


def qmatrix_findings(suggestions: Sequence[Suggestion]) -> Iterator[Finding]:
    if material := [f"{each.item} ({_change(each)})" for each in suggestions if each.is_material]:
        yield Finding(
            "warning",
            "Q-matrix",
            f"Other attributes explain the answers clearly better for {_some(material)}. Nothing was "
            "changed: ask the item writers to review these rows. See qmatrix_suggestions.",
        )
    if slight := [f"{s.item} ({_change(s)})" for s in suggestions if s.is_changed and not s.is_material]:
        yield Finding(
            "info",
            "Q-matrix",
            f"Some suggested changes are slight or within chance, and need no action: {_some(slight)}. "
            "See qmatrix_suggestions.",
        )


def _change(suggestion: Suggestion) -> str:
    changes = {"add": suggestion.added, "drop": suggestion.removed}
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
