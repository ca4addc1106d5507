"""Whether verdicts are withheld where there are no skills, and kept where there are."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.diagnosis.designs import Design, Exam, judged, real_exam, without_skills
from benchmarks.harness import Measurement
from cdm_engine import fit_posterior, simulate, skill_evidence

DISTINCT = "distinct skills"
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
    }
    for name, exams in empty.items():
        shown = _shown(exams, seed)
        yield judged(f"No verdicts: {name}", _counted(shown), not shown[DISTINCT])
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


def _shown(exams: Iterable[Exam], seed: int) -> Counter[str]:
    return Counter(skill_evidence(x, fit_posterior(x, q, seed=seed), seed=seed).shown for x, q in exams)


def _counted(shown: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in shown.most_common())
