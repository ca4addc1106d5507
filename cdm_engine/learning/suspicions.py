"""Signs that a proposed attribute is no skill."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import comb

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.patterns import Patterns
from cdm_engine.findings import Finding, warning
from cdm_engine.learning.draft import Draft, found_attributes

ALIKE = 0.7  # two sets of items are much the same if they share this part of their union (Jaccard's index)
BY_CHANCE = 0.02  # the most often that items drawn at random may overlap as far
GENERAL = 0.75  # of the items
FOUND_AGAIN = 0.5  # Jaccard's index between an attribute's items and those that half of the students gave it


def suspicions(
    patterns: Patterns, draft: Draft, entries: BoolArray, halves: Sequence[FloatArray]
) -> Iterator[Finding]:
    """Of each attribute that the experts gave no item. `halves` holds each half's chances of a 1."""
    items, steps = np.array(patterns.items), patterns.item_steps
    hardest = np.argsort(steps.per_item(patterns.totals[1]) / steps.counts / patterns.answered, kind="stable")
    passages, qmatrix = _passages(patterns.items), draft.qmatrix(entries)
    for k in np.flatnonzero(~draft.is_named):
        name, column = draft.attributes[k], qmatrix.entries[:, k]
        if name not in found_attributes(qmatrix):
            yield warning("qmatrix.name_only", name, attribute=name)
        if min(_jaccard(entries[:, k], half[:, k] > 0.5) for half in halves) < FOUND_AGAIN:
            yield warning("qmatrix.unstable", name, attribute=name)
        if column.mean() >= GENERAL:
            yield warning("qmatrix.general", name, attribute=name, n=int(column.sum()), of=len(column))
            continue
        if _is_much_like(column, passage := max(passages, key=lambda each: _jaccard(column, each))):
            first, last = items[passage][[0, -1]].tolist()
            yield warning("qmatrix.one_passage", name, attribute=name, first=first, last=last)
        if _leads(column[hardest]):
            yield warning("qmatrix.hardest", name, attribute=name)
        if _leads(column[hardest[::-1]]):
            yield warning("qmatrix.easiest", name, attribute=name)


def _passages(items: Sequence[str]) -> list[BoolArray]:
    """A file names no passages. These may be one: a run of items, or those named alike but for their end."""
    places, stems = (
        np.arange(len(items)),
        np.array([re.sub(r"\d+\D*$|(?<=\d)\D+$", "", item) for item in items]),
    )
    runs = [
        (first <= places) & (places <= last) for first in places for last in places[first + 2 : first + 20]
    ]
    return [*(stems == stem for stem in np.unique(stems)), *(run for run in runs if run.mean() < GENERAL)]


def _leads(column: BoolArray) -> bool:
    """Whether its items are much the same as the first few."""
    heads = np.tri(len(column), dtype=bool)[: int(GENERAL * len(column))]
    return _is_much_like(column, max(heads, key=lambda head: _jaccard(column, head)))


def _is_much_like(column: BoolArray, group: BoolArray) -> bool:
    """The chance is that of the hypergeometric distribution."""
    size, shared = column.sum(), np.arange((column & group).sum(), column.sum() + 1)
    chance = comb(group.sum(), shared) @ comb((~group).sum(), size - shared) / comb(len(column), size)
    return bool(_jaccard(column, group) >= ALIKE and chance < BY_CHANCE)


def _jaccard(one: BoolArray, other: BoolArray) -> float:
    return int(np.count_nonzero(one & other)) / max(int(np.count_nonzero(one | other)), 1)
