"""Real exams: held-out students against the maximum-likelihood diagnosis, two seeds, and what is shown."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from scipy.special import logsumexp

from benchmarks.diagnosis.designs import Exam, judged, real_exam
from benchmarks.harness import Measurement
from cdm_engine import (
    Fit,
    Patterns,
    Posterior,
    QMatrix,
    classify,
    fit,
    fit_posterior,
    pool,
    skill_evidence,
    statistics,
)
from cdm_engine.kernel.averaging import map_averaged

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
)
FOLDS = 3


def measure(seed: int) -> Iterator[Measurement]:
    for name in EXAMS:
        exam = real_exam(name)
        first, second = (fit_posterior(*exam, seed=seed + number) for number in range(2))
        yield _shown(name, exam, first, seed)
        outside = sum(_outside(*pair) for pair in ((first, second), (second, first)))
        figure = f"mastery differs by at most {np.abs(first.mastery - second.mastery).max():.3f}"
        yield judged(f"{name}: two seeds inside each other's intervals", figure, not outside)
        yield _held_out(name, exam, seed)


def _shown(name: str, exam: Exam, posterior: Posterior, seed: int) -> Measurement:
    evidence = skill_evidence(exam.responses, posterior, seed=seed)
    undetermined = ", ".join(compress(exam.qmatrix.attributes, ~posterior.is_determined)) or "none"
    figure = (
        f"{evidence.shown}, p = {evidence.p_value:.4f}; undetermined: {undetermined}; "
        f"misfits {classify(exam.responses, posterior).is_misfit.mean():.2%}"
    )
    if name in KEEP_VERDICTS:
        return judged(f"{name} keeps its verdicts", figure, evidence.skills_are_distinct)
    return Measurement(name, result=figure)


def _outside(posterior: Posterior, other: Posterior) -> int:
    low, high, _ = other.intervals()
    return int(((posterior.mastery < low) | (posterior.mastery > high)).sum())


def _held_out(name: str, exam: Exam, seed: int) -> Measurement:
    fold = np.random.default_rng(seed).permutation(len(exam.responses)) % FOLDS
    gain = np.concatenate([_gains(exam, fold == number, seed) for number in range(FOLDS)])
    error = gain.std(ddof=1) / np.sqrt(len(gain))
    figure = f"log-likelihood {gain.mean():+.3f} ± {error:.3f} a student"
    return judged(f"{name}: held-out students, against maximum likelihood", figure, gain.mean() > -2 * error)


def _gains(exam: Exam, is_out: np.ndarray, seed: int) -> np.ndarray:
    known = pool(exam.responses[~is_out], items=exam.qmatrix.items)
    new = pool(exam.responses[is_out], items=known.items, categories=known.categories)
    ours = _predicted(new, fit_posterior(known, exam.qmatrix, seed=seed))
    return ours - _predicted(new, Posterior.of(_selected(known, exam.qmatrix)))


def _predicted(patterns: Patterns, posterior: Posterior) -> np.ndarray:
    draws = posterior.draws_for(patterns)
    pieces = map_averaged(
        lambda piece: logsumexp(piece.log_likelihoods, 0, 1 / len(draws.shares)), patterns, draws
    )
    return np.concatenate(list(pieces))[patterns.index]


def _selected(patterns: Patterns, q: QMatrix) -> Fit:
    """The diagnostic fit of 0.1.0: the candidate with the least BIC, refitted under monotonicity."""
    saturated = statistics.oriented(fit(patterns, q, starts=5))
    candidates = [saturated]
    if (q.entries.sum(axis=1) > 1).any():
        tests = statistics.wald_tests(saturated, statistics.covariance(patterns, saturated))
        candidates.append(
            fit(patterns, q, statistics.select_models(q.items, tests), start=saturated, starts=2)
        )
        candidates += [fit(patterns, q, model, starts=5) for model in ("DINA", "DINO", "ACDM", "LLM", "RRUM")]
    best = min(candidates, key=lambda each: each.bic)
    return fit(patterns, q, best.models, monotone=True, start=statistics.oriented(best))
