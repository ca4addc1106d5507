"""Cognitive diagnosis on arrays: fit a model, then classify students. See docs/reference.md#python."""

from cdm_engine.classification import BANDS, Classification, bands, classify
from cdm_engine.data.categories import Categories
from cdm_engine.data.patterns import Patterns, pool
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.estimation.fitting import at_least_as_good, fit, refit
from cdm_engine.estimation.irt import fit_2pl
from cdm_engine.evidence.skills import SkillEvidence, skill_evidence
from cdm_engine.inference.diagnosis import fit_posterior
from cdm_engine.inference.posterior import Posterior
from cdm_engine.kernel.averaging import map_posteriors, posteriors
from cdm_engine.kernel.estep import expect
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit
from cdm_engine.model.simulation import Truth, random_truth, simulate
from cdm_engine.storage import load_calibration

__all__ = [
    "BANDS",
    "Categories",
    "Classification",
    "Fit",
    "Fit2PL",
    "Patterns",
    "Posterior",
    "QMatrix",
    "SkillEvidence",
    "Truth",
    "at_least_as_good",
    "bands",
    "classify",
    "expect",
    "fit",
    "fit_2pl",
    "fit_posterior",
    "load_calibration",
    "map_posteriors",
    "pool",
    "posteriors",
    "random_truth",
    "refit",
    "simulate",
    "skill_evidence",
]
