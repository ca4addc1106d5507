"""How right the links are, on simulated years whose true changes are known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from benchmarks.harness import Measurement, truth
from cdm_engine import Truth, fit, fit_2pl, pool, simulate
from cdm_engine.intervals import mastery_intervals
from cdm_engine.linking import Calibration, Link, link_cohorts


def measure() -> Iterator[Measurement]:
    years = [truth(f"linked-years-sim/{year}") for year in (2020, 2021, 2022)]
    yield _study("linked-years-sim, 2020 to 2021", years[0], years[1], 50_000, 1)
    yield _study("linked-years-sim, 2021 to 2022", years[1], years[2], 50_000, 1)
    yield _study("linked-years-sim, 2020 to 2021", years[0], years[1], 2_000, 40)
    yield _study("linked-years-sim, 2021 to 2022", years[1], years[2], 2_000, 40)
    yield _study("the same, every item moved by 0.1 logits (sd)", years[0], years[1], 20_000, 20, wobble=0.1)
    reading = truth("reading-sim")
    grown = reading.shares * np.exp(0.1 * reading.states.sum(axis=1))
    yield _study("reading-sim", reading, replace(reading, shares=grown / grown.sum()), 20_000, 8)


def _study(
    title: str, before: Truth, after: Truth, students: int, pairs: int, wobble: float = 0
) -> Measurement:
    links = [_link(before, _wobbled(after, wobble, seed), students, seed) for seed in range(pairs)]
    estimates = [[each.estimate for each in link.attributes] for link in links]
    change, low, high = np.moveaxis([[(e.change, e.low, e.high) for e in row] for row in estimates], 2, 0)
    true = after.mastery - before.mastery
    flagged = [anchor.item for link in links for anchor in link.anchors if anchor.has_drifted]
    result = (
        f"largest error {np.abs(change - true).max():.4f}, bias {(change - true).mean():+.4f}, "
        f"coverage {((low <= true) & (true <= high)).mean():.1%}, "
        f"widths {' '.join(f'{width:.3f}' for width in (high - low).mean(axis=0))}; "
        f"flagged: {', '.join(f'{item} x{flagged.count(item)}' for item in sorted(set(flagged))) or 'none'}"
    )
    return Measurement(f"{title}, {pairs} x {students:,} a year", result=result)


def _wobbled(drawn: Truth, size: float, seed: int) -> Truth:
    shifts = np.random.default_rng(seed).normal(0, size, (len(drawn.success), 1))
    return replace(drawn, success=expit(logit(drawn.success) + shifts))


def _link(before: Truth, after: Truth, students: int, seed: int) -> Link:
    anchors = {item: item for item in after.qmatrix.items if item in before.qmatrix.items}
    return link_cohorts(
        _calibrate(before, students, 2 * seed), _calibrate(after, students, 2 * seed + 1), anchors
    )


def _calibrate(drawn: Truth, students: int, seed: int) -> Calibration:
    patterns = pool(simulate(drawn, students, seed).responses, items=drawn.qmatrix.items)
    own = fit(patterns, drawn.qmatrix, monotone=True, starts=1)
    return Calibration(patterns, own, fit_2pl(patterns), np.array(mastery_intervals(patterns, own)[:2]))
