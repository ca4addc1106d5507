import numpy as np
import pytest

from cdm_engine import QMatrix, pool, random_truth, simulate

ROWS = "100 010 001 110 100 011 010 101 001 100 110 010 001 011 101"


@pytest.fixture(autouse=True)
def one_replication(monkeypatch):
    monkeypatch.setattr("cdm_engine.planning.simulation.WORK", 1)


@pytest.fixture(scope="session")
def qmatrix():
    return QMatrix.of(np.array([[int(cell) for cell in row] for row in ROWS.split()]))


@pytest.fixture(scope="session")
def sit():
    return lambda truth, students, seed=0: pool(
        simulate(truth, students, seed).responses, items=truth.items, categories=truth.categories
    )


@pytest.fixture(scope="session")
def truth(qmatrix):
    return random_truth(qmatrix, seed=3)
