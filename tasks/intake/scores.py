"""A run's stored responses and Q-matrix, as the engine takes them."""

import threading
from functools import lru_cache

import numpy as np
import polars as pl

from cdm_engine import Patterns, QMatrix
from cdm_engine.kernel.layout import MISSING
from cdm_engine.patterns import pool_scores
from tasks.run import Run
from warehouse.fingerprints import fingerprint
from warehouse.folders import Folder
from warehouse.schema.inputs import ITEMS, PATTERNS, QMATRIX

_pooling = threading.Lock()  # tasks that start together wait for one result


def qmatrix(source: Run | Folder) -> QMatrix:
    cells = source.read(QMATRIX)
    items, attributes = (tuple(cells[name].unique(maintain_order=True)) for name in ("item", "attribute"))
    return QMatrix(items, attributes, cells["is_required"].to_numpy().reshape(len(items), -1))


def patterns(source: Run | Folder) -> Patterns:
    """Its input rows are those of the `patterns` table, so `classify` gives one result per pattern number."""
    with _pooling:
        return _pooled(source.folder if isinstance(source, Run) else source)


def patterns_key(run: Run) -> str:
    """Equal for equal answers and weights: part of the key of every cached fit."""
    pooled = patterns(run)
    return fingerprint([pooled.items, pooled.answers, pooled.weights, pooled.counts])


def scores(answers: pl.Series) -> np.typing.NDArray[np.int8]:
    """(rows, items) of 0, 1 and MISSING, from text such as '01.'."""
    text = np.frombuffer(answers.str.join().item().encode(), dtype=np.int8).reshape(len(answers), -1)
    return np.maximum(text - ord("0"), MISSING, order="F")  # a full stop sorts before the digits


@lru_cache(maxsize=2)
def _pooled(folder: Folder) -> Patterns:
    rows = folder.read(PATTERNS).filter(pl.col("students") > 0)  # scripts scored after the fit follow, with 0
    items = tuple(folder.read(ITEMS).sort("position")["item"])
    return pool_scores(items, scores(rows["answers"]), rows["weight"].to_numpy(), rows["students"].to_numpy())
