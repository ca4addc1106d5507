"""Proposed Q-matrices against the true ones and the experts'."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import KINDS, Design, without_skills
from benchmarks.harness import (
    COGPATH,
    SHARED,
    Cohort,
    Measurement,
    baseline,
    cohort,
    command,
    scratch,
    timed,
    truth,
)
from benchmarks.planning.exams import SEED, sat
from cdm_engine import Patterns, QMatrix, Truth, expect, fit, fit_posterior, pool
from cdm_engine.learning import Draft, propose_qmatrix

DATA = SHARED / "data"
FOLDS = 5


def textbook() -> Iterator[Measurement]:
    for name in ("learn-q-dina-sim", "learn-q-gdina-sim"):
        patterns, q = _exam(name)
        seconds, found = timed(lambda patterns=patterns: propose_qmatrix(patterns, seed=SEED))
        result = (
            f"{_share_right(found.entries, q.entries):.1%} of entries; {found.entries.shape[1]} attributes"
        )
        yield Measurement(name, seconds, result=result)


def simulated(sizes: tuple[int, ...] = (5000, 500)) -> Iterator[Measurement]:
    """Each exam has 3 to 7 correlated attributes, and all-of, any-of, additive and irregular items."""
    for students in sizes:
        shares, is_number_right, cells = [], [], []
        for exam, patterns in _simulated_exams(students):
            found = propose_qmatrix(patterns, seed=SEED)
            shares.append(_share_right(found.entries, exam.qmatrix.entries) * bool(found.qmatrix))
            is_number_right.append(found.entries.shape == exam.qmatrix.entries.shape)
            if is_number_right[-1]:
                order = _order(found.entries, exam.qmatrix.entries)
                cells += zip(
                    found.certainty[:, order].flat,
                    (found.entries[:, order] == exam.qmatrix.entries).flat,
                    strict=True,
                )
        passed = sum(
            share >= 0.95 and is_right for share, is_right in zip(shares, is_number_right, strict=True)
        )
        sure, is_right = np.array(cells).T
        bands = [(low, (sure >= low) & (sure < high)) for low, high in ((0, 0.7), (0.7, 0.95), (0.95, 2))]
        said = ", ".join(f"{is_right[band].sum():.0f} of {band.sum()} from {low:.0%}" for low, band in bands)
        yield Measurement(
            f"10 exams of {students:,} students",
            result=f"{passed} with 95% of entries and the right number; {np.mean(shares):.1%} on average, "
            f"least {min(shares):.1%}. Cells right, by how sure: {said}",
        )


def graded() -> Iterator[Measurement]:
    """The search takes skills as held or lacked, and these students hold them by degrees."""
    rng = np.random.default_rng(SEED)
    for design in (
        GradedDesign(5000, 1, 3, 0.6),
        GradedDesign(5000, 1, 4, 0.75, "all-of", 0.2, "skewed"),
        GradedDesign(5000, 1, 5, 0.5, "all-of"),
    ):
        exam = design.exam(rng)
        found = propose_qmatrix(sat(exam, design.students, rng)[0], seed=SEED)
        result = (
            f"{found.shown}; {_share_right(found.entries, exam.qmatrix.entries):.1%} of entries; "
            f"{found.entries.shape[1]} attributes; {found.held_out.verdict} against one ability"
        )
        yield Measurement(str(design), result=result)


def planted() -> Iterator[Measurement]:
    """An irregular item may barely depend on an attribute of its row. So may an item of reading-sim."""
    rngs = [np.random.default_rng([SEED, number]) for number in range(10)]
    kinds = {
        "all-of, any-of and additive items": ([_regular(number) for number in range(10)], 5000),
        "irregular items too": ([_mixed(number, rng) for number, rng in enumerate(rngs)], 5000),
        "reading-sim": ([truth("reading-sim")] * 10, 20_000),
    }
    for name, (exams, students) in kinds.items():
        wrong = np.array([_left_wrong(exam, students, rng) for exam, rng in zip(exams, rngs, strict=True)])
        result = (
            f"{(wrong.sum(axis=1) == 0).sum()} mended with no other change; in all, "
            f"{wrong[:, 0].sum()} of 30 cells left wrong and {wrong[:, 1].sum()} others changed"
        )
        yield Measurement(f"10 drafts with three wrong cells: {name}, {students:,} students", result=result)


def real() -> Iterator[Measurement]:
    """The proposal never sees the students who judge it, nor the experts' matrix."""
    for name in ("ecpe", "fractions", "pisa2000-reading"):
        patterns, experts = _exam(name)
        folds = np.random.default_rng(SEED).multinomial(patterns.counts.astype(int), [1 / FOLDS] * FOLDS).T
        gains, sizes = [], []
        for fold in folds:
            seen, unseen = patterns.recount(patterns.counts - fold), patterns.recount(fold * 1.0)
            found = propose_qmatrix(seen, seed=SEED)
            ours = found.draft.qmatrix(found.entries)
            gains.append(_predicted(seen, unseen, ours) - _predicted(seen, unseen, experts))
            sizes.append(len(ours.attributes) if found.qmatrix else "none")
        (bayes, likeliest), (error, _) = np.sum(gains, axis=0), np.std(gains, axis=0, ddof=1) * FOLDS**0.5
        result = f"{bayes:+.0f} ± {error:.0f} over the experts' (ML: {likeliest:+.0f}); attributes {sizes}"
        yield Measurement(f"{name}, held-out log-likelihood", result=result)


def no_skills() -> Iterator[Measurement]:
    one = pl.read_csv(DATA / "one-ability-sim" / "responses.csv").drop("grp")
    yield Measurement("one-ability-sim", result=propose_qmatrix(one, seed=SEED).shown)
    sizes = [(300, 1.3), (300, 0), (1000, 1.3), (1000, 2), (3000, 0), (3000, 1.3), (3000, 2), (30_000, 1.3)]
    exams = [without_skills(*each, np.random.default_rng([SEED, n])) for n, each in enumerate(sizes)]
    given = sum(bool(propose_qmatrix(exam.responses, seed=SEED).qmatrix) for exam in exams)
    yield Measurement(
        f"{len(exams)} exams of noise, or of one skewed ability with guessing", result=f"{given} given skills"
    )


def commands() -> Iterator[Measurement]:
    reading, ecpe = cohort(), Cohort(DATA / "ecpe" / "responses.csv", DATA / "ecpe" / "qmatrix.csv")
    for name, files, options in (
        ("the full reading cohort", reading, ["--attributes", 7]),
        ("ecpe", ecpe, []),
    ):
        out = scratch() / "qmatrix.csv"
        done = command(COGPATH, "propose", files.responses, "--out", out, *options)
        found, stated = (QMatrix.of(pl.read_csv(file)).entries for file in (out, files.qmatrix))
        result = (
            f"{_share_right(found, stated):.1%} of entries" if options else f"{found.shape[1]} attributes"
        )
        yield Measurement(f"cogpath propose, {name}", done.seconds, baseline(reading), done.peak_mb, result)


def _exam(name: str) -> tuple[Patterns, QMatrix]:
    q = QMatrix.of(pl.read_csv(DATA / name / "qmatrix.csv"))
    return pool(pl.read_csv(DATA / name / "responses.csv"), items=q.items), q


def _mixed(number: int, rng: np.random.Generator, items: str = "mixed") -> Truth:
    return Design(0, 0, items, 3 + number % 5, "correlated").truth(rng)


def _regular(number: int) -> Truth:
    """Its items take the three rules in turn. One seed gives the three exams the same Q-matrix."""
    exams = [_mixed(number, np.random.default_rng([SEED, number, 1]), kind) for kind in KINDS[:3]]
    return replace(exams[0], success=np.array([exams[j % 3].success[j] for j in range(len(exams[0].items))]))


def _left_wrong(exam: Truth, students: int, rng: np.random.Generator) -> tuple[int, int]:
    """Of the planted cells, and of the others."""
    true = exam.qmatrix.entries
    is_planted = true
    while not (true ^ is_planted).any(axis=1).all():
        is_planted = (rng.permutation(true.size) < 3).reshape(true.shape)
    draft = replace(Draft.of(exam.qmatrix), cells=1.0 * (true ^ is_planted))
    is_wrong = propose_qmatrix(sat(exam, students, rng)[0], draft=draft, seed=SEED).entries != true
    return (is_wrong & is_planted).sum(), (is_wrong & ~is_planted).sum()


def _simulated_exams(students: int) -> Iterator[tuple[Truth, Patterns]]:
    for number in range(10):
        rng = np.random.default_rng([SEED, number])
        exam = _mixed(number, rng)
        yield exam, sat(exam, students, rng)[0]


def _predicted(seen: Patterns, unseen: Patterns, q: QMatrix) -> np.ndarray:
    """The unseen students' log-likelihood: under the posterior, and under the likeliest G-DINA model."""
    logs = fit_posterior(seen, q).map_students(lambda piece: piece.log_likelihoods, unseen)
    point = fit(seen, q, monotone=True, starts=3)
    return np.array(
        [
            unseen.weights @ np.concatenate(list(logs)),
            expect(unseen, point.success, point.shares).log_likelihood,
        ]
    )


def _order(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    return linear_sum_assignment((true[:, :, None] != found[:, None]).sum(axis=0))[1]


def _share_right(found: np.ndarray, true: np.ndarray) -> float:
    """After the best permutation of the columns. A column that one of them lacks counts as 0s."""
    width = max(found.shape[1], true.shape[1])
    found, true = (np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in (found, true))
    return float((found[:, _order(found, true)] == true).mean())
