"""Absentees who were filled in with zeros."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, gammaln, logsumexp

from cdm_engine.arrays import FloatArray, IntArray
from expectations.rules import FALSE_ALARM_RATE, SHORTEST_TEST
from expectations.screening.scripts import Scripts, runs
from warehouse.readers.scoring.answers import tally

# Set by judgement, as are the factors below. docs/methods.md#screening gives the error rates that result.
FEWEST_ZEROS = 8
MOST_STUDENTS = 5_000  # a larger cohort counts as this many, since no curve fits real scores exactly
EXCESS = 1.4  # times the zeros that are expected
# Deviates that mean certainty, over all scores and over the low ones. A curve that suits only the whole may
# miss a true crowd of low scores, and one fitted to low scores alone is too uncertain to say much.
SURE = (3.0, 1.5)
DOUBTFUL = 0.75  # evidence that is worth only a warning
NEIGHBOURS = 3
ZERO_RATE = 0.4  # among the weakest students, who may sit together


def zero_figures(scripts: Scripts) -> dict[str, Any]:
    """`zero_evidence` reaches 1 where the zeros are absentees beyond doubt."""
    is_judged = scripts.marked >= SHORTEST_TEST
    zeros: IntArray = np.flatnonzero(is_judged & (scripts.credits == 0))
    counts = tally(scripts.credits[is_judged], max(3, int(scripts.credits.max()) + 1))
    figures = {"zeros": len(zeros), "near_zeros": int(counts[1:3].max()), "zero_evidence": 0.0}
    if len(zeros) < FEWEST_ZEROS or counts[1:].sum() < 20:
        return figures
    length = max(int(np.median(scripts.marked[is_judged][:: 1 + len(is_judged) // 10**4])), SHORTEST_TEST)
    expected, evidence = inflation(
        np.bincount(np.minimum(np.arange(len(counts)), length), counts, length + 1)
    )
    if evidence:
        expected = max(expected, counts[1] / _guessing_odds(scripts, length))
        is_spike = len(zeros) > max(EXCESS * expected, expected + FEWEST_ZEROS, 0.75 * counts[1])
        evidence = evidence if is_spike else min(evidence, DOUBTFUL)
    if len(block := _block(scripts, len(zeros) / counts.sum())) and evidence < 1:
        zeros, expected, evidence = block, 0.0, 1.0
    suspects = {"zero_suspects": len(zeros), "zero_rows": scripts.rows(zeros)} if evidence else {}
    return figures | suspects | {"zero_evidence": evidence, "plausible_zeros": expected}


def inflation(counts: Any) -> tuple[float, float]:
    """Gives the zeros expected and the evidence of more, from students counted by their items with credit.

    A beta-binomial is fitted with the zeros and without them, and the two compared by likelihood ratio.
    """
    scale, length = min(1, MOST_STUDENTS / counts.sum()), len(counts) - 1
    if (
        counts[0] > 2 * counts[1:4].sum() + 10 * np.sqrt(counts[1:4].sum())
        and counts[4:].sum() > counts[1:4].sum()
    ):
        return 0.0, 2.0  # a gap above zero, where there is nothing to fit a curve to
    lowest = np.searchsorted(counts[1:].cumsum(), 0.3 * counts[1:].sum()) + 1
    fits = [_test(scale * counts[: top + 1], length) for top in (length, min(length, max(5, int(lowest))))]
    expected = max(zeros for zeros, _ in fits) / scale
    evidence = min(deviate / sure for (_, deviate), sure in zip(fits, SURE, strict=True))
    return expected, evidence if counts[0] > EXCESS * expected else 0.0


def _test(counts: FloatArray, length: int) -> tuple[float, float]:
    """Gives the zeros that the other counts imply, and the root of the likelihood ratio statistic."""
    (curve, apart), (_, together) = _fit(counts, length, 1), _fit(counts, length, 0)
    shares = np.array([counts[0], counts[1:].sum()]) / counts.sum()
    gain = apart + counts.sum() * shares @ np.log(shares) - together
    return float(counts[1:].sum() * np.exp(curve[0] - logsumexp(curve[1:]))), float(np.sqrt(2 * max(gain, 0)))


def _fit(counts: FloatArray, length: int, lowest: int) -> tuple[FloatArray, float]:
    """Fits a beta-binomial to the scores from `lowest` up. Gives its log chances and its log-likelihood."""
    scores = np.arange(len(counts))
    choices = -gammaln(scores + 1) - gammaln(length - scores + 1)

    def curve(logs: FloatArray) -> Any:
        a, b = np.exp(logs)
        return choices + betaln(scores + a, length - scores + b)

    def loss(logs: FloatArray) -> Any:
        own = curve(logs)[lowest:]
        return -counts[lowest:] @ (own - np.logaddexp.reduce(own))

    best = minimize(loss, np.ones(2), method="L-BFGS-B", bounds=[(-4, 7)] * 2)
    return curve(best.x), -float(best.fun)


def _guessing_odds(scripts: Scripts, length: int) -> float:
    """Estimates the odds of scoring on one item against none, among students who know nothing.

    On a paper that allows little guessing, they are a true spike at zero. Their chance on an item is taken
    from weak students who scored somewhere else, but on none of the items most like it.
    """
    is_drawn = scripts.drawn(MOST_STUDENTS / len(scripts.ids)) & (scripts.credits > 0)
    shares = scripts.shares(np.flatnonzero(is_drawn))
    has_credit, credits = shares > 0, (shares > 0).sum(axis=0)
    centred = has_credit - has_credit.mean(axis=1, keepdims=True)
    neighbours = np.argsort(-(centred @ centred.T) + np.diag(np.full(len(shares), np.inf)))[:, :NEIGHBOURS]
    rest = credits - has_credit
    is_guess = ~has_credit[neighbours].any(axis=1) & (rest > 0) & (rest <= np.median(credits))
    chances = ((is_guess & has_credit).sum(axis=1) + 0.2) / (is_guess.sum(axis=1) + 1)
    chance = np.quantile(chances, 0.3)
    return float(length * chance / (1 - chance))


def _block(scripts: Scripts, rate: float) -> IntArray:
    """Finds zeros in more consecutive rows than chance allows, unless the rows are in order of score."""
    credits = scripts.credits[scripts.order]
    shortest = int(np.log(FALSE_ALARM_RATE / len(credits)) / np.log(max(rate, ZERO_RATE))) + 1
    found = runs((credits == 0) & (scripts.marked[scripts.order] >= SHORTEST_TEST), shortest)
    others = credits[credits > 0].astype(np.float32) if found else credits[:0]
    if not found or np.var(np.diff(others)) <= 0.5 * np.var(others):
        return np.array([], int)
    return scripts.at(np.concatenate([np.arange(run.start, run.stop) for run in found]))
