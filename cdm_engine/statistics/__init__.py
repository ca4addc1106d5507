"""Standard errors, Wald tests, absolute fit, reliability and Q-matrix validation.

See docs/methods.md#candidate-models-and-fit.
"""

from cdm_engine.data.survey import Sampling
from cdm_engine.estimation.search import oriented
from cdm_engine.inference.covariance import Covariance, Information, covariance
from cdm_engine.statistics.added_value import AddedValue, added_values
from cdm_engine.statistics.classical import Classical, ItemStatistics, classical_statistics
from cdm_engine.statistics.m2 import M2, M2Test
from cdm_engine.statistics.margins import Margins
from cdm_engine.statistics.neighbours import undeclared_passages
from cdm_engine.statistics.probabilities import ItemProbability, item_probabilities
from cdm_engine.statistics.reliability import Reliability, reliability
from cdm_engine.statistics.residuals import ItemFit, PairResiduals, item_fit, pair_residuals
from cdm_engine.statistics.validation import Suggestion, suggest_qmatrix
from cdm_engine.statistics.wald import WaldTest, select_models, wald_tests

__all__ = [
    "M2",
    "AddedValue",
    "Classical",
    "Covariance",
    "Information",
    "ItemFit",
    "ItemProbability",
    "ItemStatistics",
    "M2Test",
    "Margins",
    "PairResiduals",
    "Reliability",
    "Sampling",
    "Suggestion",
    "WaldTest",
    "added_values",
    "classical_statistics",
    "covariance",
    "item_fit",
    "item_probabilities",
    "oriented",
    "pair_residuals",
    "reliability",
    "select_models",
    "suggest_qmatrix",
    "undeclared_passages",
    "wald_tests",
]
