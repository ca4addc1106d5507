"""Intervals for a cohort's mastery."""

from cdm_engine.arrays import Tabular
from cdm_engine.data.patterns import Patterns
from cdm_engine.inference.posterior import Intervals, Posterior
from cdm_engine.inference.sampling import posterior_of
from cdm_engine.model.fit import Fit

__all__ = ["Intervals", "mastery_intervals"]


def mastery_intervals(
    patterns: Tabular | Patterns, fit: Fit | Posterior, *, level: float = 0.95
) -> Intervals:
    """From the posterior; given a point, from the posterior of its model."""
    return posterior_of(patterns, fit).intervals(level)
