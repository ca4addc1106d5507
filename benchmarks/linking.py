"""How right links and DIF are, on simulated students who are their states and on ones who are not.

Each later year sits 15 anchors, of which one has moved by 0.6 logits, and 15 new items that are 0.7 harder.
A continuous student's true mastery is lying above the cut that leaves the standard's published share.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Literal, get_args

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from benchmarks.harness import FULL_COHORT, Measurement
from benchmarks.students import QMATRIX, Kind, Paper
from cdm_engine import Posterior, classify, fit, fit_2pl, fit_posterior, pool, random_truth, simulate
from cdm_engine.arrays import FloatArray
from cdm_engine.data.survey import Sample
from cdm_engine.groups import item_dif
from cdm_engine.linking import Calibration, Link, abilities_on_standard, chained, link_cohorts, on_standard

ANCHORS = {item: item for item in QMATRIX.items[:15]}
HARDER = np.repeat([0, -0.7], 15)
GAPS = (0, 0.5, -1)  # in standard deviations
SHIFT = 0.6
SIZES = {FULL_COHORT: 1, 20_000: 3, 2_000: 30}  # students a year, and repeats
CHAINS, YEARS = 10, 10
EQUAL_PAIRS = 12
SHORT, FAR = 18, 0.9  # the items of a paper without a Q-matrix, and its gap
TILT = 1.3  # the log odds of each distinct skill that move ability by about a standard deviation
UNNAMED_SIZES = {FULL_COHORT: 1, 3000: 12, 300: 12}

Tally = dict[str, list[float]]


def measure(seed: int = 1000) -> Iterator[Measurement]:
    for kind in get_args(Kind):
        paper = Paper(kind, seed)
        for students, repeats in SIZES.items():
            yield _told(f"{kind}: links, {repeats} x {students:,}", _links(paper, students, repeats))
            yield _told(f"{kind}: DIF, {repeats} x {students:,}", _dif(paper, students, repeats))
        yield _told(f"{kind}: {CHAINS} chains of {YEARS} equal years of 2,000", _chains(paper, 2000))
        equal = _equal_years(Paper(kind, seed + 1 + (kind == "discrete")), FULL_COHORT)
        yield _told(f"{kind}: {EQUAL_PAIRS} pairs of equal years of {FULL_COHORT:,}", equal)
    yield from without_qmatrix()


def without_qmatrix(seed: int = 9500) -> Iterator[Measurement]:
    """The same paper of three skills, sat by a stronger and a weaker year. One of its anchors has moved."""
    for kind, (students, repeats) in product(("distinct", *get_args(Kind)), UNNAMED_SIZES.items()):
        tally: Tally = defaultdict(list)
        for paper in range(seed, seed + repeats):
            before = _abilities(kind, paper, students, 0, np.zeros(SHORT))
            for number, gap in enumerate((FAR, -FAR)):
                shifts = SHIFT * (-1) ** paper * (np.arange(SHORT) == (2 * paper + number) % SHORT)
                after = _abilities(kind, paper, students, gap, shifts)
                for prefix, earlier in ("", before), ("from a file: ", replace(before, patterns=None)):
                    link = link_cohorts(earlier, after, {item: item for item in after.abilities.items})
                    _flags(tally, [bool(each.has_drifted) for each in link.anchors], shifts, prefix)
                    tally[prefix + "linked"].append(link.scale is not None)
        yield _told(f"{kind}: no Q-matrix, {2 * repeats} x {students:,}", tally)


def _abilities(
    kind: Kind | Literal["distinct"], paper: int, students: int, gap: float, easier: FloatArray
) -> Calibration:
    """`distinct` skills are discrete, far apart in difficulty, and measured by DINA items."""
    seed = 1 + int(np.sign(gap))
    if kind == "distinct":
        truth = random_truth(QMATRIX.entries[:SHORT], model="DINA", seed=paper)
        shares = truth.shares * np.exp(TILT * gap * truth.states.sum(axis=1))
        truth = replace(
            truth, shares=shares / shares.sum(), success=expit(logit(truth.success) + easier[:, None])
        )
        answers = simulate(truth, students, 3 * paper + seed).responses
    else:
        answers = Paper(kind, paper).answers(students, seed, gap, np.resize(easier, 30))[:, :SHORT]
    return Calibration(patterns := pool(answers), None, fit_2pl(patterns))


def _equal_years(paper: Paper, students: int) -> Tally:
    """Many pairs on one calibration: a link between equal years does not rest on its being theirs."""
    tally: Tally = defaultdict(list)
    model = _calibrate(paper.answers(20_000, 0), is_standard=True)
    for pair in range(EQUAL_PAIRS):
        before, after = (
            replace(
                model,
                patterns=pool(paper.answers(students, 2 * pair + n, 0, n * HARDER), items=QMATRIX.items),
            )
            for n in (0, 1)
        )
        _coverage(tally, link_cohorts(before, after, ANCHORS), np.zeros(3), 0)
    return tally


def _told(title: str, tally: Tally) -> Measurement:
    figures = (
        f"{name} {max(map(abs, values)):.4f}"
        if name.startswith("largest")
        else f"{name} {np.mean(values):.4f} of {len(values)}"
        for name, values in tally.items()
    )
    return Measurement(title, result="; ".join(figures))


def _links(paper: Paper, students: int, repeats: int) -> Tally:
    tally: Tally = defaultdict(list)
    for repeat in range(repeats):
        seed = students + 10 * repeat
        before = _calibrate(paper.answers(students, seed), is_standard=True)
        for number, gap in enumerate(GAPS, 1):
            shifts = SHIFT * (-1) ** repeat * (np.arange(30) == (repeat + 5 * number) % 15)
            after = _calibrate(paper.answers(students, seed + number, gap, HARDER + shifts))
            link = link_cohorts(before, after, ANCHORS)
            _flags(tally, [bool(each.has_drifted) for each in link.anchors], shifts[:15])
            changes = np.array([each.estimate.change for each in link.attributes if each.estimate])
            published = _mastery(after, on_standard(before, after, link)) - _mastery(before, before.posterior)
            tally["published within 0.01 of the anchors"] += list(np.abs(published - changes) < 0.01)
            tally["largest gap between the two"] += list(published - changes)
            share = before.posterior.mastery if paper.kind == "continuous" else np.full(3, 0.5)
            _coverage(tally, link, ndtr(ndtri(share) + gap) - share, gap)
    return tally


def _coverage(tally: Tally, link: Link, truth: FloatArray, gap: float) -> None:
    for each, true in zip(link.attributes, truth, strict=True):
        assert each.estimate is not None
        tally["covered"].append(each.estimate.low <= true <= each.estimate.high)
        tally["largest error"].append(each.estimate.change - true)
        if not gap:
            tally["harder paper called a fall"].append(each.estimate.high < 0)
    if link.scale and not gap:
        tally["no change in ability covered"].append(
            link.scale.mean_interval[0] <= 0 <= link.scale.mean_interval[1]
        )


def _dif(paper: Paper, students: int, repeats: int) -> Tally:
    tally: Tally = defaultdict(list)
    for repeat in range(repeats):
        seed, size = 7 * students + 10 * repeat, min(students, FULL_COHORT // 2)
        reference = paper.answers(size, seed)
        for number, gap in enumerate([[0, 0, 0], [-1, -1, -1], [-1, 0, 0]], 1):
            shifts = SHIFT * (-1) ** repeat * (np.arange(30) == (repeat + 10 * number) % 30)
            patterns = pool(
                np.vstack([reference, paper.answers(size, seed + number, gap, shifts)]), items=QMATRIX.items
            )
            groups = [Sample(rows, np.ones(size)) for rows in np.split(patterns.index, 2)]
            [found] = item_dif(patterns, groups, fit_2pl(patterns), fit_posterior(patterns, QMATRIX))
            _flags(tally, [each.has_dif for each in found], shifts)
            if np.ptp(gap) == 0:
                _flags(tally, [each.ets_class != "A" for each in found], shifts, "class B or C: ")
    return tally


def _flags(tally: Tally, flags: list[bool], shifts: FloatArray, prefix: str = "") -> None:
    for is_flagged, shift in zip(flags, shifts, strict=True):
        tally[prefix + ("shifts found" if shift else "clean flagged")].append(is_flagged)


def _chains(paper: Paper, students: int) -> Tally:
    """The halves of the paper take turns as the anchors, and each new half is harder than the last."""
    tally: Tally = defaultdict(list)
    for chain in range(CHAINS):
        first = before = _calibrate(paper.answers(students, 100 * chain), is_standard=True)
        links, easier = [], np.zeros(30)
        for year in range(1, YEARS):
            is_new = np.arange(30) // 15 == year % 2
            easier = np.where(is_new, -0.4 - 0.05 * year, easier)
            after = _calibrate(paper.answers(students, 100 * chain + year, 0, easier))
            links.append(
                link_cohorts(
                    before, after, {item: item for item in np.array(QMATRIX.items)[~is_new].tolist()}
                )
            )
            models = on_standard(before, after, links[-1]), abilities_on_standard(before, after, links[-1])
            before = Calibration(after.patterns, *models, link=links[-1])
        _coverage(tally, chained(links), np.zeros(3), 0)
        tally["mean creep"].append(float(np.mean(before.posterior.mastery - first.posterior.mastery)))
        tally["mean squared creep"].append(tally["mean creep"][-1] ** 2)
    return tally


def _calibrate(answers: FloatArray, is_standard: bool = False) -> Calibration:
    """A link takes only the standard's draws, so the quicker maximum serves for any other year."""
    patterns = pool(answers, items=QMATRIX.items)
    model = (
        fit_posterior(patterns, QMATRIX) if is_standard else fit(patterns, QMATRIX, monotone=True, starts=1)
    )
    return Calibration(patterns, model, fit_2pl(patterns))


def _mastery(cohort: Calibration, posterior: Posterior) -> FloatArray:
    return np.asarray(classify(cohort.students.patterns, posterior).mastery.mean(axis=0))
