"""Whether verdicts are withheld where there are no skills, and kept where there are."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.diagnosis.degrees import GradedDesign
from benchmarks.diagnosis.designs import Design, Exam, judged, real_exam, without_skills
from benchmarks.diagnosis.real import KEEP_VERDICTS
from benchmarks.harness import Measurement
from cdm_engine import fit_posterior, pool, simulate, skill_evidence
from cdm_engine.learning import guarding_p_value

DISTINCT = "distinct skills"
ONE_ABILITY = GradedDesign(2000, 20, 3, 1.0)
GRADED_SKILLS = (GradedDesign(300, 10, 3, 0.6), GradedDesign(3000, 10, 4, 0.85, guess=0.2))
REAL_SKILLS = (
    Design(35, 20, "mixed", 3, "correlated"),
    Design(35, 20, "mixed", 5, "correlated"),
    Design(35, 20, "mixed", 4, "chained"),
    Design(35, 20, "reading-sim"),
    Design(100, 20, "mixed", 3, "correlated"),
)


def measure(seed: int) -> Iterator[Measurement]:
    rng, ecpe = np.random.default_rng(seed), real_exam("ecpe")
    empty = {
        "one-ability-sim": [real_exam("one-ability-sim")],
        "Pure noise, 35 to 5,000 students": [without_skills(n, 0, rng) for n in (35, 200, 600, 5000) * 5],
        "ecpe, its Q-matrix shuffled": [
            Exam(ecpe.responses, replace(ecpe.qmatrix, entries=rng.permutation(ecpe.qmatrix.entries)))
            for _ in range(20)
        ],
        f"One ability: {ONE_ABILITY}": _graded(ONE_ABILITY, rng),
    }
    for name, exams in empty.items():
        shown = _shown(exams, seed)
        yield judged(f"No verdicts: {name}", _counted(shown), not _verdicts(shown))
    skewed = (without_skills(n, 1.3, rng) for n in (35, 200, 600, 5000) * 10)
    yield Measurement(
        "One skewed ability with guessing, 35 to 5,000 students", result=_counted(_shown(skewed, seed))
    )
    for design in REAL_SKILLS:
        truths = (design.truth(rng) for _ in range(design.cohorts))
        exams = (
            Exam(simulate(t, design.students, seed + n).responses, t.qmatrix) for n, t in enumerate(truths)
        )
        yield Measurement(f"Real skills: {design}", result=_counted(_shown(exams, seed)))
    for graded in GRADED_SKILLS:
        yield Measurement(f"Real skills: {graded}", result=_counted(_shown(_graded(graded, rng), seed)))
    for name in KEEP_VERDICTS:
        shown = _shown([real_exam(name)], seed)
        yield judged(f"Verdicts: {name}", _counted(shown), _verdicts(shown))


def _graded(design: GradedDesign, rng: np.random.Generator) -> list[Exam]:
    papers = (design.exam(rng) for _ in range(design.cohorts))
    return [Exam(each.sit(each.abilities(design.students, rng), rng), each.qmatrix) for each in papers]


def _shown(exams: Iterable[Exam], seed: int) -> Counter[str]:
    """What an ingest would conclude."""
    shown: Counter[str] = Counter()
    for marks, qmatrix in exams:
        patterns = pool(marks, items=qmatrix.items)
        posterior, guard = fit_posterior(patterns, qmatrix, seed=seed), guarding_p_value(patterns, seed)
        found = skill_evidence(patterns, posterior, seed=seed, one_ability_p=guard)
        shown[found.shown + " (mixed)" * found.is_mixed] += 1
    return shown


def _verdicts(shown: Counter[str]) -> bool:
    return any(name.startswith(DISTINCT) for name in shown)


def _counted(shown: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in shown.most_common())
