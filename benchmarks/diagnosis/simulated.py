"""Diagnoses, intervals and paths against known truths."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from benchmarks.diagnosis.designs import Design, judged
from benchmarks.harness import FULL_COHORT, Measurement
from cdm_engine import Posterior, Truth, classify, fit_posterior, map_posteriors, pool, simulate
from cdm_engine.pathways import stability, trace
from cdm_engine.statistics import reliability

READING = Design(20_000, 10, "demo-reading-sim")
DESIGNS = (
    Design(35, 60, "mixed", 3, "correlated"),
    Design(40, 40, "all-of", 5, "independent"),
    Design(40, 40, "any-of", 5, "chained"),
    Design(40, 40, "additive", 7, "correlated"),
    Design(40, 40, "reading-sim"),
    Design(40, 40, "mixed", 4, "correlated", top_mark=3),
    Design(200, 40, "all-of", 4, "chained"),
    Design(200, 40, "any-of", 5, "correlated"),
    Design(200, 30, "mixed", 7, "scattered"),
    Design(200, 40, "reading-sim"),
    Design(200, 40, "mixed", 5, "chained", top_mark=2),
    Design(600, 40, "additive", 3, "independent"),
    Design(600, 40, "mixed", 5, "correlated", ability=0.5),
    Design(600, 40, "reading-sim"),
    Design(600, 40, "mixed", 4, "independent", top_mark=3),
    Design(600, 4, "mixed", 13, "correlated"),
    Design(2000, 4, "mixed", 10, "scattered"),
    Design(3000, 30, "mixed", 6, "chained"),
    Design(5000, 20, "mixed", 5, "correlated", top_mark=3),
    Design(20_000, 20, "mixed", 5, "scattered"),
    READING,
    Design(FULL_COHORT, 5, "mixed", 4, "correlated"),
    Design(FULL_COHORT, 3, "reading-sim"),
)
FIRM = 0.8  # the support from which an order is stated without a warning
SUPPORT_BANDS = (0, 0.6, 0.8, 0.95, 1.01)


class Outcome(NamedTuple):
    """Of one cohort; or, stacked, of a design's."""

    claimed: np.ndarray  # accuracy of each attribute, then of whole states
    real: np.ndarray
    sure: int  # verdicts at 95% or more
    sure_and_wrong: int
    brier: float
    true_brier: float
    covered: np.ndarray  # (attributes,)
    is_determined: np.ndarray
    misfits: float
    support: np.ndarray  # of each step of the dominant path
    is_true_step: np.ndarray
    false_claims: int  # firm steps, firm pairs of determined attributes, and ranges of places
    cut_accuracy: float  # of whole states, when only full marks are told from the rest


def measure(seed: int) -> Iterator[Measurement]:
    found = {}
    for design in DESIGNS:
        started = time.process_time()
        cohorts = [_outcome(design, seed + number) for number in range(design.cohorts)]
        found[design] = Outcome(*map(np.array, zip(*cohorts, strict=True)))
        seconds = (time.process_time() - started) / design.cohorts
        yield Measurement(str(design), seconds, result=_described(found[design]))
    yield from _accuracy_limits(found)
    yield from _coverage(found)
    yield from _paths(found)


def _outcome(design: Design, seed: int) -> Outcome:
    truth = design.truth(np.random.default_rng([seed, design.students, design.attributes]))
    responses, state = simulate(truth, design.students, seed)
    patterns, held = pool(responses, items=truth.items), truth.states[state]
    posterior = fit_posterior(patterns, truth.qmatrix, seed=seed)
    students, claims = classify(patterns, posterior), reliability(patterns, posterior)
    is_right, is_sure = students.states[students.state] == held, np.abs(students.mastery - 0.5) >= 0.45
    low, high, _ = posterior.intervals()
    cut = np.nan
    if design.top_mark > 1:
        is_full = responses == truth.item_steps.counts
        crude = classify(is_full, fit_posterior(is_full, truth.qmatrix, seed=seed))
        cut = (crude.states[crude.state] == held).all(axis=1).mean()
    return Outcome(
        np.array([*(each.accuracy for each in claims.attributes), claims.state_accuracy]),
        np.r_[is_right.mean(axis=0), is_right.all(axis=1).mean()],
        is_sure.sum(),
        (is_sure & ((students.mastery > 0.5) != held)).sum(),
        np.mean((students.mastery - held) ** 2),
        np.mean((_true_probabilities(truth, responses) - held) ** 2),
        (low <= truth.mastery) & (truth.mastery <= high),
        posterior.is_determined,
        students.is_misfit.mean(),
        *_path(posterior, truth, responses),
        cut,
    )


def _true_probabilities(truth: Truth, responses: np.ndarray) -> np.ndarray:
    patterns, held = pool(responses, items=truth.items, categories=truth.categories), truth.states * 1.0
    pieces = map_posteriors(lambda _, posterior: posterior @ held, patterns, truth.success, truth.shares)
    return np.vstack(list(pieces))[patterns.index]


def _path(posterior: Posterior, truth: Truth, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    states = posterior.fit.states
    numbers = truth.states @ 2 ** np.arange(states.shape[1])[::-1]
    network = trace(states, posterior.shares)
    true = trace(states, np.bincount(numbers, truth.shares, len(states)))
    stable, place = stability(responses, posterior, network), np.argsort(true.order) + 1
    support, is_same = stable.step_support(network.dominant_path), network.dominant_path == true.dominant_path
    is_true = is_same[:-1] & is_same[1:]
    is_stated = (stable.precedence >= FIRM) & np.outer(stable.is_determined, stable.is_determined)
    false_pairs = is_stated & (place[:, None] > place)
    outside = (place < stable.places[:, 0]) | (place > stable.places[:, 1])
    return support, is_true, ((support >= FIRM) & ~is_true).sum() + false_pairs.sum() + outside.sum()


def _excess(found: Outcome) -> np.ndarray:
    return (found.claimed - found.real).mean(axis=0)


def _wrong(found: Outcome) -> float:
    return found.sure_and_wrong.sum() / found.sure.sum()


def _brier(found: Outcome) -> float:
    return found.brier.sum() / found.true_brier.sum()


def _described(found: Outcome) -> str:
    excess, cut = _excess(found), found.cut_accuracy.mean()
    without = "" if np.isnan(cut) else f" ({cut:.1%} without marks)"
    return (
        f"states right {found.real[:, -1].mean():.1%}{without}, claim {excess[-1]:+.3f}; "
        f"attributes' claim {excess[:-1].mean():+.3f}, at most {excess[:-1].max():+.3f}; "
        f"sure and wrong {_wrong(found):.1%}; Brier {_brier(found):.2f}; covered {found.covered.mean():.1%}, "
        f"least {found.covered.mean(axis=0).min():.0%}; determined {found.is_determined.mean():.0%}; "
        f"misfits {found.misfits.mean():.2%}"
    )


def _accuracy_limits(found: dict[Design, Outcome]) -> Iterator[Measurement]:
    def worst(work: str, figure, limit: float, sizes: range = range(10**9)) -> Measurement:
        value, design = max((figure(each), str(key)) for key, each in found.items() if key.students in sizes)
        return judged(f"{work}, at most {limit}", f"{value:.3f} ({design})", value <= limit)

    yield worst(
        "Claimed accuracy of an attribute above the real one", lambda each: _excess(each)[:-1].max(), 0.03
    )
    yield worst("The same for whole states", lambda each: _excess(each)[-1], 0.05)
    yield worst("Verdicts at 95% or more that are wrong", _wrong, 0.04)
    for limit, sizes in ((2.3, range(200)), (1.5, range(200, 600)), (1.3, range(600, 10**9))):
        yield worst(
            f"Brier score over the true parameters', from {max(sizes.start, 35)} students",
            _brier,
            limit,
            sizes,
        )
    yield worst("Students marked as misfits", lambda each: each.misfits.mean(), 0.05)


def _coverage(found: dict[Design, Outcome]) -> Iterator[Measurement]:
    """In a few dozen cohorts an attribute can fall under 90% by chance, so chance's count is given too."""
    mean = np.mean([each.covered.mean() for each in found.values()])
    yield judged("95% intervals that cover, 93 to 97%", f"{mean:.1%}", 0.93 <= mean <= 0.97)
    hits = np.concatenate([each.covered.sum(axis=0) for each in found.values()])
    cohorts = np.concatenate([[key.cohorts] * each.covered.shape[1] for key, each in found.items()])
    under = (hits < 0.9 * cohorts).sum()
    by_chance = binom.cdf(np.ceil(0.9 * cohorts) - 1, cohorts, 0.95).sum()
    least = binom.cdf(hits, cohorts, 0.9).argmin()
    figure = (
        f"{under} of {len(hits)} are under it, where exact intervals would leave {by_chance:.0f}; "
        f"the least likely is {hits[least]} of {cohorts[least]}"
    )
    yield judged("No attribute covered under 90%", figure, not under)


def _paths(found: dict[Design, Outcome]) -> Iterator[Measurement]:
    right, false = found[READING].real[:, -1], found[READING].false_claims.sum()
    yield judged(
        "The reading exam's states right, at least 55%",
        f"{right.min():.1%} to {right.max():.1%}",
        right.min() >= 0.55,
    )
    yield judged("The reading exam's false claims about the order", str(false), not false)
    determined = " ".join(map(str, found[READING].is_determined.sum(axis=0)))
    yield Measurement("The reading exam's cohorts in which A1 to A7 are determined", result=determined)
    support, is_true = np.hstack(
        [[each.support.ravel(), each.is_true_step.ravel()] for each in found.values()]
    )
    bands = np.digitize(support, SUPPORT_BANDS)
    for band in np.unique(bands):
        steps = bands == band
        result = (
            f"{steps.sum()} steps, mean support {support[steps].mean():.2f}, true {is_true[steps].mean():.2f}"
        )
        yield Measurement(f"Steps with support from {SUPPORT_BANDS[band - 1]}", result=result)
