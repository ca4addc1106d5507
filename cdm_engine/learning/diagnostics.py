"""Diagnostics of a proposed attribute: signs that it is a passage, a level of difficulty or noise.

The thresholds were set by judgement. They only add warnings to the experts' page.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import comb

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.findings import Finding, warning
from cdm_engine.learning.draft import Draft, found_attributes

LEAST_OVERLAP = 0.7  # Jaccard's index at which two sets of items count as much the same
LEVEL = 0.02  # the most often that items drawn at random may overlap as far
GENERAL = 0.75  # an attribute of this share of the items is general ability
LEAST_STABILITY = 0.5  # Jaccard's index between an attribute's items in the whole cohort and in each fold


def diagnostics(
    patterns: Patterns, draft: Draft, entries: BoolArray, folds: Sequence[FloatArray]
) -> Iterator[Finding]:
    """Warns of attributes that the experts gave no item. `folds` holds each fold's probabilities of a 1."""
    items, steps = np.array(patterns.items), patterns.item_steps
    hardest = np.argsort(steps.per_item(patterns.totals[1]) / steps.counts / patterns.answered, kind="stable")
    passages, qmatrix = _passages(patterns.items), draft.qmatrix(entries)
    for k in np.flatnonzero(~draft.is_named):
        name, column = draft.attributes[k], qmatrix.entries[:, k]
        if name not in found_attributes(qmatrix):
            yield warning("qmatrix.name_only", name, attribute=name)
        if min(_jaccard(entries[:, k], fold[:, k] > 0.5) for fold in folds) < LEAST_STABILITY:
            yield warning("qmatrix.unstable", name, attribute=name)
        if column.mean() >= GENERAL:
            yield warning("qmatrix.general", name, attribute=name, n=int(column.sum()), of=len(column))
            continue
        if _is_much_like(column, passage := max(passages, key=lambda each: _jaccard(column, each))):
            first, last = items[passage][[0, -1]].tolist()
            yield warning("qmatrix.one_passage", name, attribute=name, first=first, last=last)
        if _is_at_the_start(column[hardest]):
            yield warning("qmatrix.hardest", name, attribute=name)
        if _is_at_the_start(column[hardest[::-1]]):
            yield warning("qmatrix.easiest", name, attribute=name)


def _passages(items: Sequence[str]) -> list[BoolArray]:
    """Lists the sets of items that may share a passage: neighbours, and names with a common stem."""
    places = np.arange(len(items))
    stems = np.array([re.sub(r"\d+\D*$|(?<=\d)\D+$", "", item) for item in items])
    runs = [
        (first <= places) & (places <= last) for first in places for last in places[first + 2 : first + 20]
    ]
    return [*(stems == stem for stem in np.unique(stems)), *(run for run in runs if run.mean() < GENERAL)]


def _is_at_the_start(column: BoolArray) -> bool:
    """Whether the column's items are much the same as the first few in its order."""
    heads = np.tri(len(column), dtype=bool)[: int(GENERAL * len(column))]
    return _is_much_like(column, max(heads, key=lambda head: _jaccard(column, head)))


def _is_much_like(column: BoolArray, group: BoolArray) -> bool:
    """Whether the overlap is large, and significant by the hypergeometric test."""
    size, shared = column.sum(), np.arange((column & group).sum(), column.sum() + 1)
    chance = comb(group.sum(), shared) @ comb((~group).sum(), size - shared) / comb(len(column), size)
    return bool(_jaccard(column, group) >= LEAST_OVERLAP and chance < LEVEL)


def _jaccard(one: BoolArray, other: BoolArray) -> float:
    return int(np.count_nonzero(one & other)) / max(int(np.count_nonzero(one | other)), 1)
