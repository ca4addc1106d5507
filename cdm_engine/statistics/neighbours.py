"""Finds passages that were not declared: runs of neighbouring items that go together far beyond the rest.

Items are linked if they stand close and their residual correlation is large and significant. A run of linked
items is named if its largest residual is several times the largest of any pair outside the runs. Real skills
leave residuals all over the paper, so that comparison, unlike a p-value, holds at any number of students.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.model.ability import Fit2PL
from cdm_engine.model.fit import Fit
from cdm_engine.statistics.margins import Margins
from cdm_engine.statistics.residuals import LARGE_RESIDUAL, PairResiduals, pair_residuals

# Set on simulated exams; `python -m benchmarks passages` measures how often they name items.
FAR_BEYOND = 2.5  # times the largest residual of the rest
REACH = 2  # places between linked items, so that one weak item does not break a run
MOST_LINKED = 1 / 3  # of the items, under one ability: more are just as likely to be skills in blocks


def undeclared_passages(
    margins: Margins, ability: Fit2PL, skills: Fit | None = None, order: Sequence[str] | None = None
) -> list[list[str]]:
    """Lists the runs of items. One may include a declared passage, if a neighbour belongs with it.

    Both models are asked: a skill can absorb a stem, and skills can hide one in the ability's residuals.
    `order` is that of the paper, by default that of the responses.
    """
    patterns = margins.patterns
    items = [item for item in order or patterns.items if item in patterns.items]
    places = np.array([items.index(item) for item in patterns.items])
    joins = _joins(pair_residuals(margins, ability), places, margins, MOST_LINKED)
    if skills:
        joins |= _joins(pair_residuals(margins, skills), places, margins, 1)
    return [[items[place] for place in run] for run in _runs(joins)]


def skills_are_runs(qmatrix: QMatrix, order: Sequence[str]) -> bool:
    """Whether there are several attributes, and each is an unbroken run of items that need no other."""
    entries = qmatrix.select([item for item in order if item in qmatrix.items]).entries
    starts = np.diff(entries.astype(int), axis=0, prepend=0) == 1
    return bool(entries.shape[1] > 1 and entries.sum(axis=1).max() == 1 and starts.sum(axis=0).max() == 1)


def _joins(pairs: PairResiduals, places: IntArray, margins: Margins, most_linked: float) -> BoolArray:
    """(places - 1,): whether each place is in one named run with the next."""
    residual, named = pairs.residual, np.zeros(len(places) - 1, bool)
    low, high = np.sort([places[pairs.first], places[pairs.second]], axis=0)
    is_near = high - low <= REACH
    is_link = is_near & pairs.is_significant & (residual > LARGE_RESIDUAL)
    if not 0 < len({*low[is_link], *high[is_link]}) <= most_linked * len(places):
        return named
    is_joined = is_link | is_near & margins.share_passage[pairs.first, pairs.second]
    joins = named.copy()
    for start, end in zip(low[is_joined], high[is_joined], strict=True):
        joins[start:end] = True
    run_of = np.r_[0, np.cumsum(~joins)]
    # A pair that few students met, as across booklets, would stand out by chance and hide every run.
    is_rest = (run_of[low] != run_of[high]) & (pairs.students >= np.median(pairs.students[is_link]) / 4)
    limit = FAR_BEYOND * np.nanmax(residual[is_rest], initial=0)
    return joins & np.isin(run_of[1:], run_of[low[is_link & (residual > limit)]])


def _runs(joins: BoolArray) -> Iterator[range]:
    edges = np.flatnonzero(np.diff(joins, prepend=False, append=False))
    return (range(start, end + 1) for start, end in edges.reshape(-1, 2))
