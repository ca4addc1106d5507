from typing import NamedTuple

import numpy as np
import pytest

from cdm_engine import Posterior, Truth, fit_posterior, random_truth, simulate


class Exam(NamedTuple):
    truth: Truth
    responses: np.ndarray
    held: np.ndarray  # (students, attributes)
    posterior: Posterior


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
