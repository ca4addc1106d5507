"""The analysis's limits, as the placeholders of the phrases that define each index."""

from cdm_engine.design.raters import FAIR_KAPPA
from cdm_engine.hierarchy.evidence import SIGNIFICANCE, STRENGTHS
from cdm_engine.statistics.findings import RELIABLE
from cdm_engine.statistics.residuals import MISFIT
from expectations.answer_profiles import DEAD

LIMITS = {
    "misfit": MISFIT,
    "reliable": RELIABLE,
    "dead": DEAD,
    "strength": min(STRENGTHS),
    "level": SIGNIFICANCE,
    "kappa": FAIR_KAPPA,
}
