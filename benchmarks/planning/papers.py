"""Planned papers, and their forecasts, against fresh cohorts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.diagnosis.degrees import GradedDesign, GradedExam
from benchmarks.diagnosis.designs import Design, judged, runs
from benchmarks.harness import (
    COGPATH,
    Measurement,
    command,
    scratch,
    timed,
    truth,
)
from benchmarks.planning.exams import SEED, Exam, sat
from cdm_engine import Truth, classify, fit, fit_posterior, pool, simulate
from cdm_engine.data.passages import Passages
from cdm_engine.planning import Bank, Sitting, add_questions, choose_items, forecast
from cdm_engine.planning.utility import SimulatedPretest


def forecasts() -> Iterator[Measurement]:
    rng = np.random.default_rng(SEED)
    exams = [
        ("4 attributes", Design(0, 0, "mixed", 4, "correlated").truth(rng), 2000, 300),
        ("5 attributes, marks", Design(0, 0, "mixed", 5, "correlated", 3).truth(rng), 2000, 2000),
        ("reading-sim", truth("reading-sim"), 20_000, 5000),
    ]
    for name, exam, calibrated, students in exams:
        yield from _forecasts(name, exam, calibrated, students, rng)


def graded_forecasts() -> Iterator[Measurement]:
    """The students hold skills by degrees, and do not follow the graded model."""
    rng = np.random.default_rng(SEED)
    for design, students in (
        (GradedDesign(2000, 1, 3, 0.6), 300),
        (GradedDesign(2000, 1, 4, 0.75, "all-of", 0.2, "skewed"), 1000),
        (GradedDesign(2000, 1, 5, 0.5, shape="two-humped", top_mark=3), 2000),
        (GradedDesign(3000, 1, 7, 0.7, "all-of", alone=3), 3000),
    ):
        yield from _forecasts(
            str(design).partition(", ")[2], design.exam(rng), design.students, students, rng
        )


def _forecasts(
    name: str, exam: Exam, calibrated: int, students: int, rng: np.random.Generator
) -> Iterator[Measurement]:
    """From one cohort's posterior, against two fresh cohorts from the truth, each calibrated anew."""
    bank = _calibrated(exam, calibrated, rng)
    shorter = bank.select([item for n, item in enumerate(bank.items) if n % 4])
    renewed = shorter + bank.hypothetical(bank.qmatrix.select(bank.items[::4]), rng)
    papers = {"the same paper": bank, "three quarters of it": shorter}
    if len(bank.item_steps) == len(bank.items):  # a new question would lack the real one's marks
        papers["a quarter new"] = renewed
    for kind, paper in papers.items():
        seconds, said = timed(lambda paper=paper: forecast(paper, Sitting(students, seed=SEED)))
        accuracy, is_determined = np.mean(
            [_fresh(exam, paper.items, students, rng) for _ in range(2)], axis=0
        )
        is_sure = said.is_always_determined
        gaps, agreed = said.accuracy - accuracy, is_sure == (is_determined == 1)
        result = (
            f"{bank.mastery_model}; mean gap {gaps.mean():+.3f}, largest {np.abs(gaps).max():.3f}, or "
            f"{np.abs(gaps[is_sure]).max(initial=0):.3f} among the {is_sure.sum()} determined; "
            f"determination right for {agreed.sum()} of {len(agreed)}"
        )
        yield Measurement(f"{name}: {kind}, {students:,} students", seconds, result=result)


def passage_forecasts() -> Iterator[Measurement]:
    """Each exam's paper is chosen in whole passages, and a draft renews its longest passage."""
    rng = np.random.default_rng(SEED)
    for design, size, effect in (
        (Design(1000, 1, "mixed", 4, "correlated"), 4, 1.0),
        (Design(2000, 1, "mixed", 6, "correlated"), 8, 0.7),
    ):
        exam = design.truth(rng)
        passages = Passages.among(exam.items, runs(rng.permutation(exam.items).tolist(), size), effect)
        name = f"{design}, passages of {size} at {effect}"
        yield from _passage_forecasts(name, replace(exam, passages=passages), design.students, rng)
    for graded in (
        GradedDesign(1000, 1, 3, 0.6, alone=6, passage=3, effect=1),
        GradedDesign(2000, 1, 4, 0.7, "all-of", 0.2, "skewed", alone=6, passage=8, effect=1),
    ):
        yield from _passage_forecasts(str(graded), graded.exam(rng), graded.students, rng)


def _passage_forecasts(
    name: str, exam: Exam, students: int, rng: np.random.Generator
) -> Iterator[Measurement]:
    bank = _calibrated(exam, students, rng)
    parts = [[bank.items[item] for item in part] for part in sorted(bank.parts, key=len)]
    kept, new = bank.select([*chain(*parts[:-1])]), bank.hypothetical(bank.qmatrix.select(parts[-1]), rng)
    papers = {
        "a chosen paper": bank.select(choose_items(bank, len(kept.items), seed=SEED)),
        "one passage new": (kept + new).with_passages(dict.fromkeys(parts[-1], "new"), bank),
    }
    for kind, paper in papers.items():
        sitting, accuracy = Sitting(students, seed=SEED), _fresh(exam, paper.items, students, rng)[0]
        said, naive = forecast(paper, sitting), forecast(replace(paper, passages=Passages()), sitting)
        gaps = said.accuracy - accuracy
        result = (
            f"{bank.mastery_model}; mean gap {gaps.mean():+.3f}, largest {np.abs(gaps).max():.3f}, or "
            f"{np.abs(naive.accuracy - accuracy).max():.3f} if passages are ignored; "
            f"{said.is_always_determined.sum()} of {len(gaps)} determined"
        )
        yield judged(f"{name}: {kind}, {len(paper.items)} items", result, np.abs(gaps).max() <= 0.03)


def additions() -> Iterator[Measurement]:
    rng = np.random.default_rng(SEED)
    for name, students in (("reading-sim", 20_000), ("demo-reading-sim", 20_000), ("reading-sim", 361_967)):
        exam = truth(name)
        bank = _calibrated(exam, students, rng)
        seconds, added = timed(lambda b=bank, n=students: add_questions(b, b, 3, Sitting(n, seed=SEED)))
        new = added.paper.qmatrix.select(added.paper.items[-3:])
        longer = (Bank.of(exam) + Bank.of(exam).hypothetical(new, rng)).truth(1)
        result = (
            f"adds {['+'.join(np.array(new.attributes)[row]) for row in new.entries]}; A2 determined before "
            f"{added.before.is_always_determined[1]}, after {added.after.is_always_determined[1]}, "
            f"in a fresh cohort {bool(_fresh(longer, longer.items, students, rng)[1, 1])}"
        )
        yield Measurement(f"Three questions for {name}, {students:,} students", seconds, result=result)


def choices() -> Iterator[Measurement]:
    """Papers are chosen on estimated parameters, and judged on the true ones."""
    rng = np.random.default_rng(SEED)
    for name, exam, count in (("long-form-sim", truth("long-form-sim"), 20), ("a bank", _bank(rng), 30)):
        bank = Bank.of(fit(sat(exam, 3000, rng)[0], exam.qmatrix, monotone=True, starts=1, max_steps=100))
        seconds, items = timed(lambda bank=bank, count=count: choose_items(bank, count, seed=SEED))
        chosen = np.isin(exam.items, items)
        judge = SimulatedPretest(exam, rng)
        best = max(judge.accuracy(rng.permutation(chosen)).min() for _ in range(1000))
        result = f"weakest skill {judge.accuracy(chosen).min():.3f}; best of 1,000 random papers {best:.3f}"
        yield Measurement(f"{count} of the {len(exam.items)} items of {name}", seconds, result=result)


def choosing_command() -> Iterator[Measurement]:
    rng, folder = np.random.default_rng(SEED), scratch()
    exam, where = _bank(rng), ["--exam", "bank", "--year", 2020, "--warehouse", folder / "warehouse"]
    marks = simulate(exam, 5000, SEED).responses.astype(float)
    marks[(np.arange(500) // 25 - np.arange(5000)[:, None]) % 20 > 1] = np.nan  # 20 booklets of 50 items
    _write(folder / "responses.csv", marks, exam.items, student_id=np.arange(5000))
    _write(folder / "qmatrix.csv", exam.qmatrix.entries, exam.qmatrix.attributes, item=exam.items)
    (folder / "study.toml").write_text('qmatrix = "qmatrix.csv"\n[models]\ncandidates = ["GDINA"]\n')
    command(COGPATH, "ingest", folder / "responses.csv", "--study", folder / "study.toml", *where)
    done = command(COGPATH, "blueprint", "--choose", 30, *where)
    yield Measurement("cogpath blueprint --choose 30, of 500 items", done.seconds, peak_mb=done.peak_mb)


def _write(file: Path, values: np.ndarray, names: tuple[str, ...], **labels: object) -> None:
    cells = pl.DataFrame(values.astype(float), list(names), orient="row").fill_nan(None).cast(pl.Int8)
    pl.DataFrame(labels).hstack(cells).write_csv(file)


def _bank(rng: np.random.Generator) -> Truth:
    """500 items on 7 attributes."""
    parts = [Bank.of(Design(0, 0, "mixed", 7, "correlated").truth(rng)) for _ in range(18)]
    bank = parts[0]
    for number, part in enumerate(parts[1:]):
        bank = bank.joined(part, {item: f"{item}_{number}" for item in part.items})
    return bank.select(bank.items[:500]).truth()


def _calibrated(exam: Exam, students: int, rng: np.random.Generator) -> Bank:
    return Bank.of(fit_posterior(sat(exam, students, rng)[0], exam.qmatrix))


def _fresh(exam: Exam, items: Sequence[str], students: int, rng: np.random.Generator) -> np.ndarray:
    """(2, attributes): a new calibration's accuracy on 10,000 other students, and what it determines."""
    posterior = fit_posterior(pool(sat(exam, students, rng)[0], items=items), exam.qmatrix.select(items))
    patterns, held = sat(exam, 10_000, rng)
    if isinstance(exam, GradedExam):  # a master lies above the cut that leaves the published share
        held = held > np.quantile(held, 1 - posterior.mastery, axis=0).diagonal()
    found = classify(pool(patterns, items=items), posterior)
    return np.array([(found.states[found.state] == held).mean(axis=0), posterior.is_determined])
