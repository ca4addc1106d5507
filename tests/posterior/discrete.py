"""The discrete model's posterior alone."""

from cdm_engine import pool
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.inference.diagnosis import specified
from cdm_engine.inference.sampling import draw_discrete


def discrete_posterior(responses, qmatrix, **options):
    """As `fit_posterior`, without the choice of the graded model."""
    patterns = pool(responses)
    return draw_discrete(Sampled(patterns, Sampling.of(patterns)), specified(patterns, qmatrix), **options)
