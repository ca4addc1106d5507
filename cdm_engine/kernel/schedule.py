"""Cuts the items into levels and blocks with the least estimated work, by dynamic programming.

Work is counted in processor cycles per octet of states. The constants were fitted to timings of the
simulated exams on one processor. They change how fast a sweep is, and its result only in the last bits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.coding import cut_blocks
from cdm_engine.kernel.elimination import OCTET, Elimination

BLOCK_SIZES = np.array([4, 9, 16, 32, 64, 81, 128, 256, 512, 729])
TABLE_OCTETS = [320, 1280, 8000, 16000]  # the first fits a core's first cache, and the third its second
PER_FACTOR, PER_ENTRY = [2.2, 3.2, 3.4, 13.0], [7, 7, 7, 30]  # to look up and to build a table of those sizes
PER_NODE, PER_VISIT, PER_PARENT, PER_MESSAGE, PER_LEVEL = 1.5, 4, 12, 12, 3000
EARLY_CUTS = 24  # so many items may still leave rows that answer alike
LONG_LEVEL, MOST_LEVELS = 40, 64  # the fewest items in a long test's level; and the kernel's limit
LEAST_WORK, MOST_THREADS = 4e5, 64  # four times that work is worth a second thread
MOST_MESSAGES = 2**18  # of a piece
# A passage with more patterns than the first takes as much room per row as so many messages.
MOST_MIXED, PER_MIXED = 4096, 64


class Stage(NamedTuple):
    """The plan of one level: its number of states, and its blocks of items."""

    width: int
    blocks: list[list[int]]  # of the items that have no passage
    passages: list[list[list[int]]]  # each one's blocks

    @property
    def parts(self) -> list[list[int]]:
        """The passages' blocks, and an empty one, whose likelihood is 1, to fill up those that have fewer."""
        return [*(block for blocks in self.passages for block in blocks), []] if self.passages else []

    @property
    def items(self) -> list[int]:
        return [item for block in self.blocks + self.parts for item in block]


class Schedule(NamedTuple):
    stages: list[Stage]
    work: float
    messages: int  # numbers handed from level to level


def cheapest(
    elimination: Elimination,
    passages: Sequence[list[int]],
    radix: IntArray,
    nodes: IntArray,
    pieces: int,
    is_long: bool = False,
) -> Schedule:
    """Finds the schedule of least work. `nodes[n]` counts the distinct answers to the first n items.

    A long test has no tree, and is cut at even intervals.
    """
    items, widths = list(elimination.items), np.array([*elimination.widths, 0])
    places = np.arange(len(widths))
    is_cut = places % max(LONG_LEVEL, len(items) // MOST_LEVELS + 1) == 0 if is_long else places < EARLY_CUTS
    cuts = np.flatnonzero(is_cut | (np.diff(widths, prepend=0) != 0))
    for span in (np.argsort(items)[members] for members in passages):  # no cut may split one
        cuts = cuts[(cuts <= span.min()) | (cuts > span.max())]
    bits = np.r_[0, np.cumsum(np.log2(radix[items]))]
    counts = np.minimum(nodes[cuts] + pieces - 1, nodes[-1])
    work, sizes = _work(cuts, bits[cuts], counts, widths[cuts] / OCTET, pieces)
    least, after = np.zeros(len(cuts)), np.zeros(len(cuts), int)
    for start in reversed(range(len(cuts) - 1)):
        after[start] = start + 1 + (0 if is_long else np.argmin((work[start] + least)[start + 1 :]))
        least[start] = work[start, after[start]] + least[after[start]]
    stages, start, messages = [], 0, 0
    while end := after[start]:
        own = sorted(items[cuts[start] : cuts[end]])  # the paper's order keeps a booklet's items together
        within = [members for members in passages if members[0] in own]
        alone = sorted(set(own).difference(*within))
        blocks, *parts = (cut_blocks(radix, each, sizes[start, end]) for each in (alone, *within))
        stages.append(Stage(int(widths[cuts[start]]), blocks, parts))
        messages += sum(
            PER_MIXED * int(counts[end]) for each in within if radix[each].prod(dtype=float) > MOST_MIXED
        )
        start, messages = end, messages + int(counts[end] * widths[cuts[end]])
    return Schedule(stages, float(least[0]), messages)


def _work(
    items: IntArray, bits: FloatArray, nodes: IntArray, octets: FloatArray, pieces: int
) -> tuple[FloatArray, FloatArray]:
    """Two (cuts, cuts) arrays: the least work of a level from one cut to another, and its blocks' size.

    The arguments hold, per cut, the items and bits of answers before it, and the nodes and octets at it.
    The arrays within are (first cut, last cut, block size).
    """
    own_items, own_bits = ((each - each[:, None]).clip(1)[..., None] for each in (items, bits))
    per_item = own_bits / own_items
    blocks = np.ceil(own_items / np.floor(np.log2(BLOCK_SIZES) / per_item + 1e-9).clip(1))
    block_bits = np.ceil(own_items / blocks) * per_item
    entries, width = blocks * 2 ** (own_bits / blocks), octets[:, None, None]
    # A tile has up to four of the octets that are summed into one.
    tile = np.gcd((octets[:, None] / octets.clip(1)).astype(int), 4)[..., None]
    per_factor, per_entry = (
        np.interp(entries * tile, TABLE_OCTETS, each) for each in (PER_FACTOR, PER_ENTRY)
    )
    per_node, parents = PER_NODE + PER_VISIT / tile + blocks * per_factor, nodes[:, None, None]
    per_octet = nodes[:, None] * per_node + parents * PER_PARENT / tile + pieces * entries * per_entry
    work = width * per_octet + (nodes * octets * PER_MESSAGE)[:, None] + pieces * PER_LEVEL
    best = work.argmin(axis=2)[..., None]
    return work.min(axis=2), np.take_along_axis(2**block_bits, best, 2)[..., 0] * (1 + 1e-6)


def worthwhile_pieces(schedule: Schedule, rows: int) -> int:
    """The number of pieces: a power of two that grows with the work, and keeps messages in cache."""
    for_threads = min(math.sqrt(schedule.work / LEAST_WORK), rows / 256, MOST_THREADS)
    wanted = max(for_threads, min(schedule.messages / MOST_MESSAGES, rows / 128))
    return int(2 ** int(math.log2(max(wanted, 1))))
