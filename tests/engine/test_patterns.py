import numpy as np
import pytest

from cdm_engine import pool


@pytest.mark.parametrize("seed", range(20))
def test_pooling_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([0, 1, np.nan], (rng.integers(1, 30), rng.integers(1, 70)), p=[0.49, 0.49, 0.02])
    responses = rows[rng.integers(len(rows), size=200)]
    weights = rng.uniform(1, 9, 200)
    patterns = pool(responses, weights)
    assert np.array_equal(patterns.answers[patterns.index], np.nan_to_num(responses, nan=-1))
    assert len(np.unique(patterns.answers, axis=0)) == len(patterns.answers)
    assert patterns.weights == pytest.approx(np.bincount(patterns.index, weights) / weights.mean())
    assert patterns.n_students == 200


def test_choosing_items_pools_again_and_keeps_the_input_rows():
    responses = np.random.default_rng(0).integers(2, size=(100, 6))
    chosen = pool(pool(responses), items=["item5", "item2"])
    assert len(chosen.answers) == 4
    assert np.array_equal(chosen.answers[chosen.index], responses[:, [4, 1]])
