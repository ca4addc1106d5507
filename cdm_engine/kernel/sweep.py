"""The one call into the C kernel, and the form in which it takes a model's probabilities."""

import os
import threading
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from cdm_engine import _kernel
from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.data.passages import INDEPENDENT, Testlets
from cdm_engine.data.steps import ItemSteps
from cdm_engine.kernel.elimination import OCTET
from cdm_engine.kernel.layout import Piece
from cdm_engine.kernel.mixing import Mixing
from cdm_engine.kernel.schedule import Stage

INSTRUCTION_SETS = _kernel.paths()  # slowest first; COGPATH_INSTRUCTION_SET picks another than the last


class _ThreadLocal(threading.local):
    def __init__(self) -> None:
        self.scratch = bytearray()


_thread = _ThreadLocal()


class Goal(IntEnum):
    MARGINALS, COUNTS, POSTERIORS = range(3)


class UnderflowError(ArithmeticError):
    """A row's likelihood underflowed, as on a long test. A layout with `is_long` is safe from it."""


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
        tables, mixing = [], Mixing.of(cells, steps, testlets)
        for stage in stages:
            state = np.zeros(stage.width, np.intp)
            state[positions % stage.width] = np.arange(len(positions))
            alone, mixed = (
                cells[steps.rows(steps.items[item] for block in blocks for item in block)]
                .take(state, axis=1)
                .ravel()
                for blocks in (stage.blocks, stage.parts)
            )
            tables += [alone, *(mixing.numbered(mixed, node) for node in range(testlets.n_nodes))]
        every = np.concatenate(tables, dtype=np.int32)
        octets = np.arange(len(every) // OCTET)
        if cells.max() + 1 < cells.size:  # some states share a cell
            distinct, octets = np.unique(every.view(f"V{4 * OCTET}"), return_inverse=True)
            every = distinct.view(np.int32)
        return cls(every.astype(np.intp), octets.astype(np.uint32), positions, stages[0].width, mixing)

    def filled(self, extended: FloatArray, shares: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
        """The model as `sweep` takes it, from the probabilities as `mixing` has extended them."""
        prior = np.zeros(self.width)
        prior[self.positions] = shares
        return self.octets, extended.take(self.cells), prior


class Swept(NamedTuple):
    log_likelihood: float  # weighted
    by_row: FloatArray  # each one's own
    totals: FloatArray  # for counts, (2, positions): the students and their squares


def sweep(goal: Goal, piece: Piece, model: tuple[IntArray, FloatArray, FloatArray], out: FloatArray) -> Swept:
    """Adds the counts or the posteriors to `out`."""
    path = INSTRUCTION_SETS.index(os.environ.get("COGPATH_INSTRUCTION_SET", INSTRUCTION_SETS[-1]))
    by_row, totals = np.empty(len(piece.weights)), np.empty((2, len(model[-1])))
    arrays = piece.weights, *model, by_row, totals, out
    if (total := _kernel.sweep(path, goal, piece.is_long, piece.levels, *arrays, _thread.scratch)) is None:
        raise UnderflowError
    return Swept(total, by_row, totals)
