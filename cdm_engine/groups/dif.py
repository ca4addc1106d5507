"""Differential item functioning: drift screening, between two groups of one cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cdm_engine.arrays import FloatArray
from cdm_engine.groups.shares import Group
from cdm_engine.inference.invariance import Invariance
from cdm_engine.inference.precision import Precision
from cdm_engine.inference.survey import Sampling
from cdm_engine.inference.tangents import Tangents
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.patterns import Patterns
from cdm_engine.results import Fit


@dataclass(frozen=True)
class Dif:
    item: str
    has_dif: bool
    dif: float  # the mean gap in success within states, over the group's students; positive favours them
    dif_size: float  # its root mean square, less what chance would give
    p_value: float


def item_dif(
    patterns: Patterns, fit: Fit, groups: Sequence[Group], shares: Sequence[FloatArray], least_size: float
) -> Iterator[list[Dif]]:
    """For each group after the first, which is the reference, on the items that both answered."""
    patterns = fit.pooled(patterns)
    sides = (_side(patterns, fit, *each) for each in zip(groups, shares, strict=True))
    reference, known = next(sides)
    for precision, answered in sides:
        rows = sorted(known & answered)
        invariance = Invariance(reference, precision, [(row, row) for row in rows])
        yield _screen(invariance, [patterns.items[row] for row in rows], least_size) if rows else []


def _screen(invariance: Invariance, items: Sequence[str], least_size: float) -> list[Dif]:
    with single_threaded_blas():
        flagged, gaps = invariance.screen(least_size)
    return [
        Dif(item, has_dif, gap.mean, gap.size, gap.p_value)
        for item, has_dif, gap in zip(items, flagged.tolist(), gaps, strict=True)
    ]


def _side(patterns: Patterns, fit: Fit, group: Group, shares: FloatArray) -> tuple[Precision, set[int]]:
    own = group.patterns(patterns)
    is_clustered = group.clusters is not None and np.ptp(group.clusters) > 0
    sampling = Sampling.of(own, group.weights, group.clusters if is_clustered else None)
    tangents = Tangents.of(replace(fit, cohort_shares=shares[None], cohort_sizes=(1,)), own.items)
    with single_threaded_blas():
        return Precision.of(own, tangents, sampling), set(np.flatnonzero(own.answered).tolist())
