"""Real exams: held-out students under each model, two half papers, two seeds, and what is shown."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from benchmarks.diagnosis.designs import Exam, judged, real_exam
from benchmarks.harness import Measurement
from cdm_engine import Patterns, Posterior, classify, fit_2pl, fit_posterior, pool, skill_evidence
from cdm_engine.data.survey import Sampled, Sampling
from cdm_engine.inference.diagnosis import diagnosing, specified
from cdm_engine.inference.sampling import draw_discrete
from cdm_engine.kernel.averaging import row_log_likelihoods

KEEP_VERDICTS = ("ecpe", "fractions", "pisa2000-reading")
EXAMS = (
    *KEEP_VERDICTS,
    "fraction15",
    "pie/field-test",
    "pisa2000-marks",
    "spatial-rotation",
    "czmatura",
    "timss2011-booklets",
    "timss2007-marks",
    "timss2003",
    "pirls2016-reading",
    "pisa2006-reading",
    "enem2021-maths",
    "enem2021-languages",
)
FOLDS, SPLITS, SIMULATED = 3, 30, 30_000


def measure(seed: int, names: tuple[str, ...] = EXAMS) -> Iterator[Measurement]:
    for name in names:
        exam = real_exam(name)
        first, second = (fit_posterior(*exam, seed=seed + number) for number in range(2))
        yield _shown(name, exam, first, seed)
        outside = sum(_outside(*pair) for pair in ((first, second), (second, first)))
        figure = f"mastery differs by at most {np.abs(first.mastery - second.mastery).max():.3f}"
        yield judged(f"{name}: two seeds inside each other's intervals", figure, not outside)
        yield _held_out(name, exam, seed)
        if name == "ecpe":
            yield _half_papers(exam, first, seed)


def _shown(name: str, exam: Exam, posterior: Posterior, seed: int) -> Measurement:
    evidence = skill_evidence(exam.responses, posterior, seed=seed)
    undetermined = ", ".join(compress(exam.qmatrix.attributes, ~posterior.is_determined)) or "none"
    figure = (
        f"{posterior.mastery_model}; {evidence.shown}, p = {evidence.p_value:.4f}; "
        f"undetermined: {undetermined}; misfits {classify(exam.responses, posterior).is_misfit.mean():.2%}"
    )
    if name in KEEP_VERDICTS:
        return judged(f"{name} keeps its verdicts", figure, evidence.skills_are_distinct)
    return Measurement(name, result=figure)


def _outside(posterior: Posterior, other: Posterior) -> int:
    low, high, _ = other.intervals()
    return int(((posterior.mastery < low) | (posterior.mastery > high)).sum())


def _held_out(name: str, exam: Exam, seed: int) -> Measurement:
    fold = np.random.default_rng(seed).permutation(len(exam.responses)) % FOLDS
    gains = np.hstack([_gains(exam, fold == number, seed) for number in range(FOLDS)])
    means, errors = gains.mean(axis=1), gains.std(axis=1, ddof=1) / np.sqrt(len(fold))
    figure = ", and ".join(f"{mean:+.3f} ± {error:.3f}" for mean, error in zip(means, errors, strict=True))
    work = f"{name}: a held-out student's log-likelihood, over the discrete model's and the 2PL's"
    return judged(work, figure, (means >= -2 * errors).all())


def _gains(exam: Exam, is_out: np.ndarray, seed: int) -> np.ndarray:
    known = pool(exam.responses[~is_out], items=exam.qmatrix.items)
    new = pool(exam.responses[is_out], items=known.items, categories=known.categories)
    students, ability = Sampled(known, Sampling.of(known)), fit_2pl(known)
    discrete = draw_discrete(students, specified(known, exam.qmatrix), seed=seed)
    rivals = [predicted(new, discrete), row_log_likelihoods(new, ability.success, ability.shares)]
    return (predicted(new, diagnosing(students, discrete, seed=seed)) - rivals)[:, new.index]


def predicted(patterns: Patterns, posterior: Posterior) -> np.ndarray:
    return np.concatenate(list(posterior.map_students(lambda piece: piece.log_likelihoods, patterns)))


def _half_papers(exam: Exam, posterior: Posterior, seed: int) -> Measurement:
    """How often random half papers give the same verdict: to the model's students, and to real ones."""
    rng, space = np.random.default_rng(seed), posterior.space
    success = posterior.success_on(space).T[rng.choice(len(space.weights), SIMULATED, p=space.weights)]
    halves = [rng.permutation(len(exam.qmatrix.items)) % 2 == 0 for _ in range(SPLITS)]

    def agreement(answers: np.ndarray, half: np.ndarray) -> float:
        first, second = (classify(np.where(own, answers, np.nan), posterior) for own in (half, ~half))
        return np.mean((first.mastery > 0.5) == (second.mastery > 0.5))

    expected, seen = (
        np.mean([agreement(answers, half) for half in halves])
        for answers in (rng.random(success.shape) < success, exam.responses)
    )
    figure = f"{expected:.3f} expected, {seen:.3f} seen"
    return judged("ecpe: agreement of two half papers, within 0.015", figure, expected - seen <= 0.015)
