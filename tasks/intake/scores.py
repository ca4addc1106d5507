"""A run's scores and Q-matrix, as the engine takes them."""

from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine import Patterns, QMatrix
from cdm_engine.kernel.layout import MISSING
from cdm_engine.patterns import pool_scores
from warehouse.schema.inputs import ITEMS, PATTERNS, QMATRIX


def pooled(rows: Annotated[pl.DataFrame, PATTERNS], items: Annotated[pl.DataFrame, ITEMS]) -> Patterns:
    """Its input rows are those of the `patterns` table, so `classify` gives one result per pattern number."""
    rows = rows.filter(pl.col("students") > 0)  # scripts scored after the fit follow, with 0
    names = tuple(items.sort("position")["item"])
    return pool_scores(
        names, _scores(rows["answers"]), rows["weight"].to_numpy(), rows["students"].to_numpy()
    )


def analysed_qmatrix(cells: Annotated[pl.DataFrame, QMATRIX]) -> QMatrix:
    items, attributes = (tuple(cells[name].unique(maintain_order=True)) for name in ("item", "attribute"))
    return QMatrix(items, attributes, cells["is_required"].to_numpy().reshape(len(items), -1))


def _scores(answers: pl.Series) -> np.typing.NDArray[np.int8]:
    """(rows, items) of 0, 1 and MISSING, from text such as '01.'."""
    text = np.frombuffer(answers.str.join().item().encode(), dtype=np.int8).reshape(len(answers), -1)
    return np.maximum(text - ord("0"), MISSING, order="F")  # a full stop sorts before the digits


Pooled = Annotated[Patterns, pooled]
AnalysedQMatrix = Annotated[QMatrix, analysed_qmatrix]
