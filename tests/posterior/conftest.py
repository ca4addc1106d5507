from typing import NamedTuple

import numpy as np
import pytest

from cdm_engine import Posterior, Truth, fit_posterior, pool, random_truth, simulate
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.inference.diagnosis import specified
from cdm_engine.inference.sampling import draw_discrete


class Exam(NamedTuple):
    truth: Truth
    responses: np.ndarray
    held: np.ndarray  # (students, attributes)
    posterior: Posterior


def discrete_posterior(responses, qmatrix, **options):
    """As `fit_posterior`, without the choice of the graded model."""
    patterns = pool(responses)
    return draw_discrete(Sampled(patterns, Sampling.of(patterns)), specified(patterns, qmatrix), **options)


@pytest.fixture(scope="session")
def diagnosed():
    def diagnose(truth, students, seed=0, fit_posterior=fit_posterior, **options):
        responses, state = simulate(truth, students, seed)
        return Exam(truth, responses, truth.states[state], fit_posterior(responses, truth.qmatrix, **options))

    return diagnose


@pytest.fixture(scope="session")
def truth():
    """Fifteen items on three attributes."""
    return random_truth(np.vstack([*[np.eye(3)] * 3, *[1 - np.eye(3)] * 2]))


@pytest.fixture(scope="session")
def exam(diagnosed, truth):
    return diagnosed(truth, 2000)
