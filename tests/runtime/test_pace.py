from itertools import count

from cdm_engine.estimation.optimiser import Progress
from tasks.runtime.pace import Pace


def said(ticks):
    """With a second between ticks."""
    lines = []
    pace = Pace(lines.append, count().__next__)
    for progress in ticks:
        pace.tick(progress)
    return lines


def test_a_chain_says_how_long_it_has_to_go():
    assert said(Progress(step, 0.0, 25) for step in range(1, 26)) == [
        "10 of 25 iterations, about 15 s to go",
        "20 of 25 iterations, about 5 s to go",
    ]


def test_a_search_says_how_far_it_has_come():
    assert said(Progress(1 + step % 4, 0.0) for step in range(12)) == ["10 iterations in 10 s"]


def test_a_short_step_says_nothing():
    assert said([None] * 9) == []
