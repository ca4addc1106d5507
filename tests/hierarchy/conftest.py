import pytest

from cdm_engine import QMatrix
from cdm_engine.hierarchy import Hierarchy


@pytest.fixture(scope="session")
def algebra():
    """The ratios-and-algebra hierarchy of Gierl, Wang and Zhou (2008)."""
    links = ["12", "14", "23", "45", "47", "49", "56", "78"]
    return Hierarchy.from_edges([f"A{k}" for k in range(1, 10)], [(f"A{a}", f"A{b}") for a, b in links])


@pytest.fixture(scope="session")
def algebra_form(algebra):
    """One item for each attribute with its prerequisites."""
    return QMatrix.of(algebra.reachability.T)
