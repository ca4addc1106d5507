"""How accurate the parts of the hierarchy method are."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import SHARED, Measurement
from cdm_engine import QMatrix, Truth, classify, fit, pool, simulate
from cdm_engine.hierarchy import (
    Hierarchy,
    assess_hierarchy,
    propose_hierarchy,
    train_on_expected,
    train_on_noisy,
)
from tasks.intake.hierarchy import load_hierarchy

COHORTS = 100


def measure() -> Iterator[Measurement]:
    algebra = load_hierarchy(
        SHARED / "data/algebra-hierarchy/hierarchy.csv", tuple(f"A{k}" for k in range(1, 10))
    )
    for copies, slip, guess in ((1, 0.05, 0.05), (1, 0.1, 0.2), (3, 0.1, 0.2), (3, 0.2, 0.3)):
        yield _accuracy(algebra, _exam(algebra, copies, slip, guess), f"slip {slip}, guess {guess}")
    yield _recovery()


def _exam(
    hierarchy: Hierarchy, copies: int, slip: float, guess: float, rows: np.ndarray | None = None
) -> Truth:
    """Copies of the smallest sufficient form, or of `rows`, sat by equally common states."""
    qmatrix = QMatrix.of(np.tile(hierarchy.reachability.T if rows is None else rows, (copies, 1)))
    success = np.where(hierarchy.expected_responses(qmatrix).T, 1 - slip, guess)
    return Truth(qmatrix, hierarchy.states, np.full(success.shape[1], 1 / success.shape[1]), success)


def _accuracy(hierarchy: Hierarchy, true: Truth, noise: str) -> Measurement:
    """The model is fitted to 5,000 students, and all three methods are judged on 20,000 others."""
    fitted = fit(simulate(true, 5000, 1).responses, true.qmatrix, "DINA", states=true.states, monotone=True)
    responses, state = simulate(true, 20_000, 2)
    methods = {
        "expected": train_on_expected(hierarchy, true.qmatrix).probabilities(responses),
        "noisy": train_on_noisy(fitted).probabilities(responses),
        "posterior": classify(responses, fitted).mastery,
    }
    held = true.states[state]
    figures = (
        f"{name} {((p > 0.5) == held).mean():.3f} ({((p - held) ** 2).mean():.3f})"
        for name, p in methods.items()
    )
    return Measurement(f"Accuracy (Brier), {len(true.success)} items, {noise}", result=", ".join(figures))


def _recovery() -> Measurement:
    """Cohorts of 2,000 under a divergent hierarchy of five attributes, with four items on each alone."""
    names = [f"A{k}" for k in range(1, 6)]
    planted, wrong, outcomes = Hierarchy.divergent(names), Hierarchy.convergent(names), []
    true = _exam(planted, 4, 0.1, 0.2, np.eye(5))
    for seed in range(COHORTS):
        patterns = pool(simulate(true, 2000, seed).responses)
        free = fit(patterns, true.qmatrix, monotone=True, starts=1)
        proposal = propose_hierarchy(patterns, free)
        passes = [assess_hierarchy(patterns, free, each).is_supported for each in (planted, wrong)]
        outcomes.append([proposal is not None and proposal.hierarchy.edges == planted.edges, *passes])
    result = "proposed exactly {}, true one passes {}, wrong one passes {}".format(*np.sum(outcomes, axis=0))
    return Measurement(f"Hierarchies in {COHORTS} cohorts", result=result)
