"""Tiny, patchy and oddly weighted cohorts give every statistic or its reason, and never a NaN."""

import numpy as np
import pytest

from cdm_engine import QMatrix
from cdm_engine import statistics as stats
from cdm_engine.data.states import all_states
from cdm_engine.model.items import MODELS


def awkward(seed):
    """Responses, a Q-matrix, weights, and options for the fit."""
    rng = np.random.default_rng(seed)
    students, items, attributes = rng.choice([2, 5, 30, 200]), rng.choice([1, 2, 6, 15]), rng.integers(1, 5)
    entries = rng.random((items, attributes)) < 0.4
    entries[np.arange(items), rng.integers(attributes, size=items)] = True
    responses = (rng.random((students, items)) < rng.choice([0, 0.5, 0.9, 1], items)).astype(float)
    responses[1:][rng.random((students - 1, items)) < rng.choice([0, 0.6])] = np.nan
    responses *= rng.integers(1, 4, responses.shape) if seed >= 40 else 1
    states = all_states(attributes)
    is_permitted = (rng.random(len(states)) < rng.choice([0.3, 1])) | (np.arange(len(states)) < 2)
    options = {"states": states[is_permitted], "structure": rng.choice(["free", "higher-order"])}
    weights = rng.lognormal(0, 2, students) if seed % 2 else None
    return responses, QMatrix.of(entries.astype(int)), weights, options | {"max_steps": 60}


def assert_numbers_or_reason(results):
    for result in results:
        values = [value for name, value in vars(result).items() if name not in ("reason", "step")]
        assert all(np.isfinite(value) for value in values if isinstance(value, float)), result
        assert any(value is None for value in values) == bool(result.reason), result


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(70))
def test_each_statistic_is_a_number_or_has_a_reason(analyse, seed):
    responses, qmatrix, weights, options = awkward(seed)
    saturated = analyse(responses, qmatrix, weights, **options).fit
    exam = analyse(responses, qmatrix, weights, model=MODELS[seed % len(MODELS)], monotone=True, **options)
    patterns, fit = exam.patterns, exam.fit
    sampling = stats.Sampling.of(patterns, weights, np.arange(len(responses)) % 7 if seed % 3 == 0 else None)
    margins, reliability = stats.Margins.of(patterns, sampling), stats.reliability(patterns, fit)
    assert_numbers_or_reason(
        stats.wald_tests(saturated, stats.covariance(patterns, saturated, sampling=sampling))
    )
    assert_numbers_or_reason(
        stats.item_probabilities(fit, stats.covariance(patterns, fit, sampling=sampling))
    )
    assert_numbers_or_reason([stats.M2Test(margins)(fit), reliability, *reliability.attributes])
    assert_numbers_or_reason(stats.classical_statistics(responses, weights).items)
    assert_numbers_or_reason(stats.suggest_qmatrix(patterns, saturated, margins))
    pairs, by_item = stats.pair_residuals(margins, fit), stats.item_fit(patterns, fit, margins)
    assert np.array_equal(np.isfinite(pairs.adjusted_p), [reason is None for reason in pairs.reason])
    assert np.isfinite([*pairs.expected, *by_item.rmsea, *by_item.chance_rmsea]).all()
