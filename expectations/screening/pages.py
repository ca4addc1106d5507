"""Scripts that lost a page: the same stretch of items is blank, or all zeros, in each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, IntArray
from expectations.rules import FALSE_ALARM_RATE
from expectations.screening.scripts import Scripts, runs
from warehouse.readers.scoring.answers import Kind

# Set by judgement, as are the factors below. docs/methods.md#screening gives the error rates that result.
SHORTEST_PAGE = 3  # items
FEWEST_SCRIPTS = 8
SAMPLE = 20_000  # students, for how often such a stretch occurs by itself
ALIKE = 2  # neighbours in a file share a teacher, so so many of them count as one student
SCATTERED_SHARE = 0.01  # of the cohort, for scripts that do not lie together
NO_WEAKER = 0.25  # standard deviations; students who skip a page are weaker than those who lose one
MOST_BLOCKS = 20


@dataclass(frozen=True, eq=False)
class LostPage:
    students: IntArray  # in the order of the files
    first: int
    last: int


def page_profile(scripts: Scripts) -> Iterator[dict[str, Any]]:
    """Gives a row for each block of scripts. Blanks that count as missing do no harm, and are ignored."""
    if len(scripts.items) < 2 * SHORTEST_PAGE or len(scripts.ids) < 2 * FEWEST_SCRIPTS:
        return
    items = list(scripts.items)
    blanks, zeros = _Cells(scripts, True), _Cells(scripts, False)
    seen = np.zeros(len(scripts.ids), bool)
    for cells, blocks in (
        (blanks, blanks.scattered()),
        (blanks, blanks.together()),
        (zeros, zeros.together()),
    ):
        for block in blocks:
            if seen[block.students].mean() < 0.5:
                seen[block.students] = True
                yield {
                    "affected": items[block.first : block.last + 1],
                    "scripts": len(block.students),
                    "is_blank": cells.are_blanks,
                    "rows": scripts.rows(scripts.at(block.students)),
                }


@dataclass(frozen=True, eq=False)
class _Cells:
    """The cells that a lost page would leave: blanks that count as wrong, or else marks with no credit."""

    scripts: Scripts
    are_blanks: bool

    @cached_property
    def by_item(self) -> list[NDArray[np.uint8]]:
        """One bit per student for each item, in the order of the files; empty if there are no such cells."""
        scripts, items = self.scripts, self.scripts.items
        if not self.are_blanks:
            is_present = scripts.credits > 0
            cells = (scripts.is_marked(item) & is_present & ~scripts.has_credit(item) for item in items)
        elif any(each.counts[Kind.BLANK] and each.scale[Kind.BLANK] == 0 for each in items.values()):
            cells = ((each.outcomes == Kind.BLANK) & scripts.is_marked(item) for item, each in items.items())
        else:
            return []
        return [np.packbits(each[scripts.order]) for each in cells]

    def across(self, first: int, last: int) -> BoolArray:
        """Marks the students who have such a cell on every item from `first` to `last`."""
        bits = reduce(np.bitwise_and, self.by_item[first : last + 1])
        return np.unpackbits(bits, count=len(self.scripts.ids)).view(bool)

    def of(self, students: IntArray) -> BoolArray:
        """Gives the (items, students) cells of these students."""
        return np.array([each[students >> 3] >> (7 - (students & 7)) & 1 for each in self.by_item], bool)

    def together(self) -> Iterator[LostPage]:
        """Finds runs of rows that are too long for chance, given each student's score on the other items."""
        tries = len(self.scripts.ids) * len(self.by_item)
        found = []
        for first in range(len(self.by_item) - SHORTEST_PAGE + 1):
            is_in = self.across(first, first + SHORTEST_PAGE - 1)
            limit, rate = ALIKE * np.log(tries / FALSE_ALARM_RATE), np.count_nonzero(is_in) / len(is_in)
            shortest = max(FEWEST_SCRIPTS, int(limit / max(-np.log(max(rate, 1e-9)), 0.3) / 4))
            for run in sorted(runs(is_in, shortest), key=lambda run: run.start - run.stop)[:MOST_BLOCKS]:
                block = self._widened(np.arange(run.start, run.stop), first)
                if (surprise := self._surprise(block)) > limit and not self._is_sorted:
                    found.append((surprise, block))
        return (block for _, block in sorted(found, key=lambda each: -each[0])[:MOST_BLOCKS])

    def scattered(self) -> Iterator[LostPage]:
        """Finds stretches that many students leave blank, though they do no worse on the other items."""
        if not self.by_item:
            return
        cells = self._sampled.T
        edges = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))[1].reshape(-1, 2)
        counts = Counter(map(tuple, edges[edges[:, 1] - edges[:, 0] >= SHORTEST_PAGE - 1].tolist()))
        for (first, stop), count in counts.most_common(MOST_BLOCKS):
            shorter = counts[first + 1, stop] + counts[first, stop - 1]
            is_common = count >= max(FEWEST_SCRIPTS, SCATTERED_SHARE * len(cells), 5 * shorter)
            if is_common and SHORTEST_PAGE <= stop - first < len(self.by_item) - 1:
                is_in = self.across(first, stop - 1)
                rest, theirs = self._rest(first, stop - 1), is_in[self._sample]
                margin = NO_WEAKER + 2 / np.sqrt(count)
                if not theirs.all() and rest[theirs].mean() > rest[~theirs].mean() - margin * rest.std():
                    yield LostPage(np.flatnonzero(is_in), first, stop - 1)

    def _widened(self, students: IntArray, first: int) -> LostPage:
        """Extends a stretch to all the items that nearly all these students lack, and drops the others."""
        cells = self.of(students)
        is_lost = [False, *(cells.mean(axis=1) >= 0.85), False]
        start, stop = first - is_lost[first::-1].index(False), first + is_lost[first + 1 :].index(False)
        is_in = cells[start:stop].all(axis=0)
        return LostPage(students[is_in], start, stop - 1)

    def _surprise(self, block: LostPage) -> float:
        """Gives minus the log chance that students with these scores elsewhere all lack the stretch."""
        is_other = ~np.isin(self._sample, block.students)
        lacks = np.asarray(self._sampled[block.first : block.last + 1].all(axis=0))
        rest, size = self._rest(block.first, block.last)[is_other], len(self.by_item) + 1
        chances = (np.bincount(rest, lacks[is_other], size) + 1) / (np.bincount(rest, minlength=size) + 1)
        own = chances[self._credits[block.students]]
        return float(-np.log(own).sum()) if len(own) >= FEWEST_SCRIPTS else 0.0

    def _rest(self, first: int, last: int) -> IntArray:
        """Counts each sampled student's items with credit outside the stretch."""
        return np.asarray(
            self._credits[self._sample] - self._sampled_credit[first : last + 1].sum(axis=0), int
        )

    @cached_property
    def _credits(self) -> IntArray:
        return self.scripts.credits[self.scripts.order]

    @cached_property
    def _sample(self) -> IntArray:
        return np.flatnonzero(self.scripts.drawn(SAMPLE / len(self.scripts.ids))[self.scripts.order])

    @cached_property
    def _sampled(self) -> BoolArray:
        return self.of(self._sample)

    @cached_property
    def _sampled_credit(self) -> BoolArray:
        return self.scripts.shares(self.scripts.at(self._sample)) > 0

    @cached_property
    def _is_sorted(self) -> bool:
        """Whether the rows are sorted by their total or their answers, which puts zeros together by itself.

        The credits or some item then hardly change from row to row: von Neumann's ratio is far below 2.
        """
        if self.are_blanks:
            return False
        items = (self.across(place, place) for place in range(len(self.by_item)))
        series = (each.astype(np.float32) for each in chain([self._credits], items))
        return any(np.mean(np.diff(each) ** 2) < 0.25 * 2 * each.var() for each in series)
