"""Exams with marks: the speed of their fits, and how often the tests reject a true model.

Set PEER_RSCRIPT to an Rscript that has mirt, to time its partial credit model in the same run.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.calibration import false_rejections
from benchmarks.harness import SHARED, Measurement, baseline, cohort, command, timed, truth
from cdm_engine import expect, fit_2pl, pool, random_truth, simulate
from tests.statistics.designs import mixed_truth

MATURA = SHARED / "data" / "czmatura" / "responses.csv"
R_GDINA_STEPS = 0.88 / 0.16  # an E-step of R's GDINA on these shapes, in baseline steps of the reading cohort
# Attributes, each item's top mark, students, cohorts
EXAMS = ((3, [2], 1_000, 200), (3, [2], 10_000, 200), (3, [1, 2, 4], 5_000, 200), (5, [2], 10_000, 100))


def measure() -> Iterator[Measurement]:
    yield e_step()
    yield from partial_credit()
    yield from rejections()


def e_step() -> Measurement:
    drawn = random_truth(truth("reading-sim").qmatrix, steps=2)
    patterns, step = pool(simulate(drawn, 100_000).responses), baseline(cohort())
    seconds, _ = timed(lambda: expect(patterns, drawn.success, drawn.shares), 51)
    result = f"{len(patterns.weights):,} distinct rows; {R_GDINA_STEPS * step / seconds:.0f} times R's GDINA"
    return Measurement(
        "One E-step: 100,000 students, 20 items of 0 to 2, 7 attributes", seconds, step, result=result
    )


def partial_credit() -> Iterator[Measurement]:
    marks = pl.read_csv(MATURA).select("^b.*$")
    seconds, fit = timed(lambda: fit_2pl(marks), 5)
    yield Measurement("czmatura: GPCM", seconds, result=f"deviance {fit.deviance:,.2f}")
    if "PEER_RSCRIPT" not in os.environ:
        yield Measurement("czmatura: R mirt", result="not run: PEER_RSCRIPT is not set")
        return
    done = command(os.environ["PEER_RSCRIPT"], Path(__file__).parent / "peers" / "gpcm.R", MATURA)
    theirs, deviance = map(float, done.output.splitlines()[-1].split())
    result = f"deviance {deviance:,.2f}; {theirs / seconds:.0f} times as long"
    yield Measurement("czmatura: R mirt", theirs, result=result)


def rejections() -> Iterator[Measurement]:
    for attributes, tops, students, cohorts in EXAMS:
        items = 2 * attributes + 15
        exam = mixed_truth(attributes, steps=(tops * items)[:items])
        yield false_rejections(f"{attributes} attributes, top marks {tops}", *exam, students, cohorts)
