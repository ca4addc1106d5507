"""The one call into the C kernel, and the form in which it takes a model's probabilities."""

import os
import threading
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple, Self, TypeVar

import numpy as np

from cdm_engine import _kernel
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.passages import INDEPENDENT, Testlets, quadrature
from cdm_engine.data.steps import ItemSteps
from cdm_engine.kernel.elimination import OCTET
from cdm_engine.kernel.layout import Piece
from cdm_engine.kernel.mixing import Mixing
from cdm_engine.kernel.schedule import Stage

R = TypeVar("R")

INSTRUCTION_SETS = _kernel.paths()  # slowest first; COGPATH_INSTRUCTION_SET picks another than the last


class _ThreadLocal(threading.local):
    def __init__(self) -> None:
        self.scratch = bytearray()


_thread = _ThreadLocal()


class Goal(IntEnum):
    MARGINALS, COUNTS, POSTERIORS = range(3)


class UnderflowError(ArithmeticError):
    """A row's likelihood underflowed, as on a long test. A layout with `is_long` is safe from it."""


def safely(work: Callable[[bool], R]) -> R:
    """The result of `work(is_long)`: the quick way, or else the one that cannot underflow."""
    try:
        return work(False)
    except UnderflowError:
        return work(True)


class Slots(NamedTuple):
    """The kernel's index of a model's cells. A cell is a success probability that some states share."""

    cells: IntArray  # (distinct octets x OCTET,)
    octets: IntArray  # level by level, for each step and octet of states
    positions: IntArray  # (states,) in the first level
    width: int
    mixing: Mixing

    @classmethod
    def of(
        cls,
        cells: IntArray,
        positions: IntArray,
        steps: ItemSteps,
        stages: Sequence[Stage],
        testlets: Testlets = INDEPENDENT,
    ) -> Self:
        """Indexes the cell of each step in each state. A position that no state takes holds no students."""
        tables, places, tabulated, nodes, size = [], [], [], [], 0
        for stage in stages:
            state = np.zeros(stage.width, np.intp)
            state[positions % stage.width] = np.arange(len(positions))
            for blocks, xs in ((stage.blocks, [0.0]), (stage.parts, quadrature(testlets.n_nodes)[0])):
                rows = steps.rows(steps.items[item] for block in blocks for item in block)
                tables.append(cells[rows].take(state, axis=1).ravel())
                places.append(np.tile(np.arange(size, size := size + len(tables[-1]) // OCTET), len(xs)))
                tabulated.append(np.tile(rows, len(xs)))
                nodes.append(np.repeat(xs, len(rows)))
        every, octets = np.concatenate(tables, dtype=np.int32), np.concatenate(places)
        if cells.max() + 1 < cells.size:  # some states share a cell
            distinct, of_octet = np.unique(every.view(f"V{4 * OCTET}"), return_inverse=True)
            every, octets = distinct.view(np.int32), of_octet[octets]
        mixing = Mixing.of(
            cells, steps, testlets, np.concatenate(tabulated).astype(int), np.concatenate(nodes)
        )
        return cls(every.astype(np.intp), octets.astype(np.uint32), positions, stages[0].width, mixing)

    def filled(self, centred: FloatArray, effects: FloatArray, shares: FloatArray) -> "Filled":
        """The model as `sweep` takes it, from the probabilities as `mixing` has centred them."""
        prior = np.zeros(self.width)
        prior[self.positions] = shares
        return Filled(self.octets, centred.take(self.cells), self.mixing.odds(effects), prior)

    def no_counts(self) -> FloatArray:
        """Room for each slot's failures, then their passes, and then each tabulated step's residual."""
        return np.zeros(2 * len(self.cells) + len(self.mixing.nodes))


class Filled(NamedTuple):
    """Its fields are those of `Sweep` in csrc/estep.h."""

    octets: IntArray
    success: FloatArray
    odds: FloatArray
    prior: FloatArray


class Swept(NamedTuple):
    log_likelihood: float  # weighted
    by_row: FloatArray  # each one's own
    totals: FloatArray  # for counts, (1 or 2, positions): the students, and any squares


def sweep(goal: Goal, piece: Piece, model: Filled, out: FloatArray, has_squares: bool = False) -> Swept:
    """Adds the counts or the posteriors to `out`."""
    path = INSTRUCTION_SETS.index(os.environ.get("COGPATH_INSTRUCTION_SET", INSTRUCTION_SETS[-1]))
    by_row, totals = np.empty(len(piece.weights)), np.empty((1 + has_squares, len(model.prior)))
    arrays = piece.weights, *model, by_row, totals, out
    if (total := _kernel.sweep(path, goal, piece.is_long, piece.levels, *arrays, _thread.scratch)) is None:
        raise UnderflowError
    return Swept(total, by_row, totals)
