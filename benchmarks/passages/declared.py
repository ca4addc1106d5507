"""Exams whose passages are declared: with real skills, with one ability, and with real students."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.diagnosis import graded
from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import Design, judged, real_exam, runs
from benchmarks.diagnosis.real import predicted
from benchmarks.harness import SHARED, Measurement
from cdm_engine import Patterns, QMatrix, classify, fit_2pl, fit_posterior, pool, simulate, skill_evidence
from cdm_engine.data.passages import Passages
from cdm_engine.data.survey import Z
from cdm_engine.learning import guarding_p_value

GRADED = (
    GradedDesign(40, 16, 3, 0.7, passage=4, effect=1),
    GradedDesign(300, 6, 4, 0.6, "all-of", 0.2, passage=2, effect=1),
    GradedDesign(1000, 3, 4, 0.5, shape="skewed", top_mark=3, passage=6, effect=0.7),
    GradedDesign(2000, 5, 5, 0.8, guess=0.2, passage=16, effect=1),
    GradedDesign(4000, 1, 7, 0.7, "all-of", passage=5, effect=0.5),
    GradedDesign(20_000, 1, 3, 0.6, alone=7, passage=10, effect=1),
)
DISCRETE = (  # with the items in a passage, and its effect
    (Design(40, 16, "mixed", 4, "correlated"), 4, 1.0),
    (Design(600, 6, "all-of", 5, "independent"), 3, 1.0),
    (Design(3000, 2, "mixed", 8, "correlated"), 16, 1.0),
    (Design(20_000, 1, "reading-sim"), 5, 0.7),
)
ONE_ABILITY = {100: 18, 600: 18, 3000: 18, 20_000: 6}  # students, and exams
SKILLS = 4


def measure(seed: int) -> Iterator[Measurement]:
    yield from graded.measure(seed, GRADED)
    yield from (_discrete(*each, seed) for each in DISCRETE)
    yield from _one_ability(seed)
    yield from _real(seed)


def _discrete(design: Design, size: int, effect: float, seed: int) -> Measurement:
    found = []
    for number in range(seed, seed + design.cohorts):
        truth = design.truth(rng := np.random.default_rng([number, design.students]))
        declared = runs(rng.permutation(truth.items).tolist(), size)
        truth = replace(truth, passages=Passages.among(truth.items, declared, effect))
        responses, state = simulate(truth, design.students, number)
        for passages in (declared, None):
            chances = classify(responses, fit_posterior(responses, truth.qmatrix, passages=passages)).mastery
            is_right, claimed = (chances > 0.5) == truth.states[state], np.maximum(chances, 1 - chances)
            found.append(
                [each.mean() for each in (is_right, claimed, claimed >= 0.95, (claimed >= 0.95) & ~is_right)]
            )
    right, claimed, sure, wrong = np.reshape(found, (-1, 2, 4)).mean(axis=0).T
    figure = "right {:.1%} ({:.1%} undeclared); claim {:+.3f} ({:+.3f}); sure and wrong {:.1%} ({:.1%})"
    is_met = claimed[0] - right[0] <= 0.03 and wrong[0] / sure[0] <= 0.03
    work = f"{design}, passages of {size} at {effect}"
    return judged(work, figure.format(*right, *(claimed - right), *(wrong / sure)), is_met)


def one_ability_exam(students: int, rng: np.random.Generator) -> tuple[Patterns, QMatrix, np.ndarray]:
    """Each supposed skill is one passage or two, exactly or but for each sixth item. Also gives θ."""
    size, per_skill = [(3, 2), (4, 2), (6, 1), (10, 1)][rng.integers(4)]
    places = np.arange(SKILLS * per_skill * size)
    skill = (places // (size * per_skill) + rng.integers(2) * (places % 6 == 0)) % SKILLS
    q, theta = QMatrix.of(np.eye(SKILLS)[skill]), rng.standard_normal((students, 1))
    effects = rng.uniform(0.4, 1) * rng.standard_normal((students, len(places)))[:, places // size]
    known = expit(rng.uniform(0.9, 1.9, len(places)) * theta + rng.normal(size=len(places)) + effects)
    answers = rng.random(known.shape) < known + rng.choice([0, 0.2]) * (1 - known)
    return pool(answers, items=q.items, passages=runs(q.items, size)), q, theta[:, 0]


def has_verdicts(patterns: Patterns, q: QMatrix, seed: int) -> bool:
    posterior = fit_posterior(patterns, q, seed=seed)
    evidence = skill_evidence(patterns, posterior, seed=seed, one_ability_p=guarding_p_value(patterns, seed))
    return evidence.skills_are_distinct and bool(posterior.is_determined.any())


def _one_ability(seed: int) -> Iterator[Measurement]:
    rng, given, covered = np.random.default_rng(seed), [], []
    for students, exams in ONE_ABILITY.items():
        for patterns, q, theta in (one_ability_exam(students, rng) for _ in range(exams)):
            given.append(has_verdicts(patterns, q, seed))
            fits = (fit_2pl(each).abilities(each) for each in (patterns, replace(patterns, passages={})))
            covered.append([np.mean(np.abs(found - theta) <= Z * error) for found, error in fits])
        yield Measurement(
            f"One ability, {students:,} students", result=f"verdicts in {sum(given[-exams:])} of {exams}"
        )
    yield judged(
        "One ability: verdicts in at most 5%", f"{sum(given)} of {len(given)}", np.mean(given) <= 0.05
    )
    result = "{:.1%} ({:.1%} undeclared)".format(*np.mean(covered, axis=0))
    yield Measurement("95% intervals of those abilities that cover", result=result)


def _passages(name: str) -> dict[str, str]:
    return dict(pl.read_csv(SHARED / "data" / name / "passages.csv", infer_schema=False).rows())


def _real(seed: int) -> Iterator[Measurement]:
    for name in ("pisa2006-reading", "pirls2016-reading"):
        responses, q = real_exam(name)
        is_out = np.random.default_rng(seed).random(len(responses)) < 1 / 3
        ours, plain = (
            fit_posterior(responses[~is_out], q, passages=each) for each in (_passages(name), None)
        )
        new = ours.fit.pooled(responses[is_out])
        gain = (predicted(new, ours) - predicted(new, plain))[new.index]
        effects = ours.fit.passages.effects.values()
        figure = f"{gain.mean():+.3f} ± {gain.std() / len(gain) ** 0.5:.3f}"
        figure += f"; effects {min(effects):.2f} to {max(effects):.2f}"
        yield Measurement(f"{name}: a held-out student's log-likelihood, with its passages", result=figure)
    (responses, q), passages = real_exam("pisa2000-reading"), _passages("pisa2000-reading")
    patterns, names = pool(responses, items=q.items, passages=passages), sorted(set(passages.values()))
    named = QMatrix.of([[passages[item] == name for name in names] for item in q.items], q.items)
    yield judged(
        "pisa2000-reading: no verdicts on its passages' names", "", not has_verdicts(patterns, named, seed)
    )
    yield Measurement(
        "Its own Q-matrix, with the passages", result=f"verdicts: {has_verdicts(patterns, q, seed)}"
    )
