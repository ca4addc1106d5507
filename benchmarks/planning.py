"""Proposed Q-matrices against the true ones and the experts', and planned papers against fresh cohorts."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from benchmarks.diagnosis.degrees import GradedDesign, GradedExam
from benchmarks.diagnosis.designs import KINDS, Design, judged, runs, without_skills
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
from cdm_engine import Patterns, QMatrix, Truth, classify, expect, fit, fit_posterior, pool, simulate
from cdm_engine.data.passages import Passages
from cdm_engine.learning import Draft, propose_qmatrix
from cdm_engine.planning import Bank, Sitting, add_questions, choose_items, forecast
from cdm_engine.planning.utility import SimulatedPretest

DATA = SHARED / "data"
SEED = 2027  # the methods were developed on other seeds
FOLDS = 5

Exam = Truth | GradedExam


def measure() -> Iterator[Measurement]:
    for part in PARTS.values():
        yield from part()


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
        found = propose_qmatrix(_sat(exam, design.students, rng)[0], seed=SEED)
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
        bank = Bank.of(fit(_sat(exam, 3000, rng)[0], exam.qmatrix, monotone=True, starts=1, max_steps=100))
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
    is_wrong = propose_qmatrix(_sat(exam, students, rng)[0], draft=draft, seed=SEED).entries != true
    return (is_wrong & is_planted).sum(), (is_wrong & ~is_planted).sum()


def _simulated_exams(students: int) -> Iterator[tuple[Truth, Patterns]]:
    for number in range(10):
        rng = np.random.default_rng([SEED, number])
        exam = _mixed(number, rng)
        yield exam, _sat(exam, students, rng)[0]


def _sat(exam: Exam, students: int, rng: np.random.Generator) -> tuple[Patterns, np.ndarray]:
    """The answers, and each student's true state or abilities."""
    if isinstance(exam, GradedExam):
        abilities = exam.abilities(students, rng)
        return pool(exam.sit(abilities, rng), items=exam.qmatrix.items, passages=exam.passages), abilities
    marks, state = simulate(exam, students, int(rng.integers(2**31)))
    return pool(
        marks, items=exam.items, categories=exam.categories, passages=exam.passages.of_item
    ), exam.states[state]


def _calibrated(exam: Exam, students: int, rng: np.random.Generator) -> Bank:
    return Bank.of(fit_posterior(_sat(exam, students, rng)[0], exam.qmatrix))


def _fresh(exam: Exam, items: Sequence[str], students: int, rng: np.random.Generator) -> np.ndarray:
    """(2, attributes): a new calibration's accuracy on 10,000 other students, and what it determines."""
    posterior = fit_posterior(pool(_sat(exam, students, rng)[0], items=items), exam.qmatrix.select(items))
    patterns, held = _sat(exam, 10_000, rng)
    if isinstance(exam, GradedExam):  # a master lies above the cut that leaves the published share
        held = held > np.quantile(held, 1 - posterior.mastery, axis=0).diagonal()
    found = classify(pool(patterns, items=items), posterior)
    return np.array([(found.states[found.state] == held).mean(axis=0), posterior.is_determined])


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


PARTS = {
    part.__name__: part
    for part in (
        textbook,
        simulated,
        graded,
        planted,
        real,
        no_skills,
        commands,
        forecasts,
        graded_forecasts,
        passage_forecasts,
        additions,
        choices,
        choosing_command,
    )
}

if __name__ == "__main__":  # python -m benchmarks.planning PART ...
    for wanted in sys.argv[1:]:
        for measurement in PARTS[wanted]():
            print(measurement, flush=True)
