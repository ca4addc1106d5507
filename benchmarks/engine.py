"""The engine as a library. Each fit runs in a process of its own, for its peak memory."""

import sys
from collections.abc import Callable, Iterator

import numpy as np

import cdm_engine
from benchmarks.harness import FULL_COHORT, Measurement, baseline, cohort, command, timed, truth
from cdm_engine import Truth, random_truth, simulate
from cdm_engine.arrays import Tabular
from cdm_engine.data.states import all_states
from cdm_engine.model.fit import Estimate

COHORTS = {"reading-sim": FULL_COHORT, "long-form-sim": FULL_COHORT, "many-attributes-sim": 50_000}
# Shapes that nothing was tuned to: students, items, attributes, booklets.
SHAPES = {
    "a class": (30, 12, 4, 1),
    "a short quiz": (1_000_000, 10, 2, 1),
    "booklets": (200_000, 180, 6, 6),
    "a long test": (20_000, 400, 5, 1),
    "a very long test": (2_000, 1_500, 4, 1),
    "many attributes": (3_000, 56, 14, 1),
}


def measure() -> Iterator[Measurement]:
    for name, students in COHORTS.items():
        step = baseline(cohort(name, students))
        for work in WORK if name != "many-attributes-sim" else list(WORK)[:3]:
            yield apart(f"{name}: {work}", name, work, step)
    for name, (students, items, attributes, _) in SHAPES.items():
        title = f"{name} ({students:,} students, {items:,} items, {attributes} attributes): G-DINA fit"
        yield apart(title, name, "G-DINA fit", None)


def apart(title: str, name: str, work: str, step: float | None) -> Measurement:
    done = command(sys.executable, "-m", "benchmarks.engine", name, work)
    seconds, _, result = done.output.strip().partition(" ")
    return Measurement(title, float(seconds), step, done.peak_mb, result)


def _exam(name: str) -> tuple[Tabular, Truth]:
    if name in COHORTS:
        return simulate(truth(name), COHORTS[name], 2020).responses, truth(name)
    students, items, attributes, booklets = SHAPES[name]
    rng = np.random.default_rng(0)
    required = np.eye(attributes, dtype=bool)[np.arange(items) % attributes]
    required[attributes:] |= rng.random((items - attributes, attributes)) < 0.8 / attributes
    drawn = random_truth(required)
    is_given = rng.integers(booklets, size=(students, 1)) == np.arange(items) * booklets // items
    return np.where(is_given, simulate(drawn, students).responses, np.float32("nan")), drawn


def _e_step(responses: Tabular, drawn: Truth) -> tuple[float, str]:
    patterns, states = cdm_engine.pool(responses), len(all_states(len(drawn.qmatrix.attributes)))
    success = np.random.default_rng(0).uniform(0.2, 0.8, (len(patterns.items), states))
    seconds, _ = timed(lambda: cdm_engine.expect(patterns, success, np.full(states, 1 / states)), 15)
    return seconds, f"{len(patterns.weights):,} distinct rows"


def _e_step_with_gaps(responses: Tabular, drawn: Truth) -> tuple[float, str]:
    is_missing = np.random.default_rng(0).random(responses.shape, dtype=np.float32) < 0.2
    return _e_step(np.where(is_missing, np.float32("nan"), responses), drawn)


def _fit(work: Callable[[], Estimate], repeats: int = 1) -> tuple[float, str]:
    seconds, fit = timed(work, repeats)
    return (
        seconds,
        f"deviance {fit.deviance:,.1f}, {fit.steps} E-steps{'' if fit.converged else ', NOT converged'}",
    )


def _fit_and_score(responses: Tabular) -> Estimate:
    patterns = cdm_engine.pool(responses)
    fit = cdm_engine.fit_2pl(patterns)
    fit.abilities(patterns)
    return fit


WORK: dict[str, Callable[[Tabular, Truth], tuple[float, str]]] = {
    "one E-step": _e_step,
    "G-DINA fit": lambda responses, drawn: _fit(lambda: cdm_engine.fit(responses, drawn.qmatrix)),
    "higher-order fit": lambda responses, drawn: _fit(
        lambda: cdm_engine.fit(responses, drawn.qmatrix, structure="higher-order")
    ),
    "one E-step, 20% missing": _e_step_with_gaps,
    "2PL fit and scores": lambda responses, _: _fit(lambda: _fit_and_score(responses), 3),
}

if __name__ == "__main__":
    print(*WORK[sys.argv[2]](*_exam(sys.argv[1])))
