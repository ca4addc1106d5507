"""The time that an ingest spends on statistics: every step, for all eight candidates and the final fit."""

from collections.abc import Iterator

import polars as pl

from benchmarks.harness import FULL_COHORT, SHARED, Measurement, timed, truth
from cdm_engine import Fit, Patterns, QMatrix, fit, pool, simulate
from cdm_engine import statistics as stats

FITS = 9
SIMULATED = (
    ("reading-sim", FULL_COHORT),
    ("reading-sim", 10 * FULL_COHORT),
    ("long-form-sim", FULL_COHORT),
    ("many-attributes-sim", 50_000),
)


def measure() -> Iterator[Measurement]:
    for name in ("ecpe", "timss2011-booklets"):
        qmatrix = QMatrix.of(pl.read_csv(SHARED / "data" / name / "qmatrix.csv"))
        responses = pl.read_csv(SHARED / "data" / name / "responses.csv", infer_schema_length=None)
        yield _measured(name, pool(responses, items=qmatrix.items), qmatrix)
    for name, students in SIMULATED:
        drawn = truth(name)
        patterns = pool(simulate(drawn, students, 2020).responses, items=drawn.qmatrix.items)
        yield _measured(name, patterns, drawn.qmatrix)


def _measured(name: str, patterns: Patterns, qmatrix: QMatrix) -> Measurement:
    """The statistics cost the same at any parameters, so a short fit stands in for each model."""
    found = fit(patterns, qmatrix, starts=1, max_steps=20)
    steps = (_wald, _errors, _absolute_fit, _reliability, _qmatrix)
    seconds = {step.__name__[1:]: timed(lambda step=step: step(patterns, found))[0] for step in steps}
    detail = ", ".join(f"{step} {each:.2f} s" for step, each in seconds.items())
    return Measurement(f"Statistics: {name}, {patterns.n_students:,}", sum(seconds.values()), result=detail)


def _wald(patterns: Patterns, found: Fit) -> object:
    return stats.wald_tests(stats.oriented(found), stats.covariance(patterns, found))


def _errors(patterns: Patterns, found: Fit) -> object:
    return stats.item_probabilities(found, stats.covariance(patterns, found))


def _absolute_fit(patterns: Patterns, found: Fit) -> object:
    margins = stats.Margins.of(patterns)
    m2 = stats.M2Test(margins)
    return [
        (m2(f), stats.pair_residuals(margins, f), stats.item_fit(patterns, f, margins))
        for f in [found] * FITS
    ]


def _reliability(patterns: Patterns, found: Fit) -> object:
    return stats.classical_statistics(patterns.answers, patterns.weights, patterns.counts), stats.reliability(
        patterns, found
    )


def _qmatrix(patterns: Patterns, found: Fit) -> object:
    return stats.suggest_qmatrix(patterns, found, stats.Margins.of(patterns))
