"""A simulated exam whose items follow known models, and the real exams with their fits."""

import json
from functools import cache
from types import SimpleNamespace

import polars as pl
import pytest

import cdm_engine
from cdm_engine.statistics import Margins, oriented
from tests.statistics.designs import mixed_truth


def fitted(responses, qmatrix, weights=None, **options):
    patterns = cdm_engine.pool(responses, weights, items=qmatrix.items)
    fit = oriented(cdm_engine.fit(patterns, qmatrix, **{"starts": 1} | options))
    return SimpleNamespace(patterns=patterns, fit=fit, margins=Margins.of(patterns), responses=responses)


@pytest.fixture(scope="session")
def analyse():
    """`analyse(responses, qmatrix, weights=None, **fit options)`: patterns, fit and margins."""
    return fitted


@pytest.fixture(scope="session")
def simulated():
    truth, models = mixed_truth(3)
    exam = fitted(cdm_engine.simulate(truth, 20_000, 1).responses, truth.qmatrix)
    return SimpleNamespace(truth=truth, models=models, **vars(exam))


@pytest.fixture(scope="session")
def real(shared_data):
    """`real(name)`: a real exam under G-DINA, with its reference values."""

    @cache
    def load(name):
        folder = shared_data / name
        responses = pl.read_csv(folder / "responses.csv", infer_schema_length=None)
        exam = fitted(responses, cdm_engine.QMatrix.of(pl.read_csv(folder / "qmatrix.csv")), starts=5)
        return SimpleNamespace(reference=json.loads((folder / "reference.json").read_text()), **vars(exam))

    return load
