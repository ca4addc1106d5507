"""A run's marks and Q-matrix, as the engine takes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cdm_engine import Categories, Patterns, QMatrix
from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.data.passages import Passages
from cdm_engine.data.patterns import pool_scores
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS, QMATRIX, QMATRIX_STEPS

DECIMALS = 6  # of a total: marks such as 0.83 do not add up exactly in binary


class Totals(NamedTuple):
    earned: FloatArray
    possible: FloatArray  # on the items that have a mark


@dataclass(frozen=True, eq=False)
class Marks:
    """The marks of each response pattern, that is, of each row of the `patterns` table."""

    symbols: Mapping[str, NDArray[np.unsignedinteger]]  # by item: (rows,) code points
    scales: Mapping[str, FloatArray]  # by item: the mark at each code point; NaN for none
    maxima: Mapping[str, float]
    students: FloatArray  # (rows,)
    weights: FloatArray  # (rows,), sums to the students
    passages: Mapping[str, str]  # of the items that have one

    def of(self, item: str) -> FloatArray:
        """(rows,), NaN where there is no mark."""
        return self.scales[item].take(self.symbols[item])

    def range_of(self, item: str) -> tuple[float, float]:
        return float(np.nanmin(self.scales[item])), self.maxima[item]

    def is_given(self, items: Iterable[str]) -> BoolArray:
        """(rows, items): whether there is a mark."""
        return np.array([np.isfinite(self.scales[item]).take(self.symbols[item]) for item in items]).T

    def totals(self, items: Iterable[str] | None = None) -> Totals:
        earned, possible = np.zeros((2, len(self.students)))
        for item in self.symbols if items is None else items:
            earned += np.nan_to_num(self.scales[item]).take(self.symbols[item])
            possible += (np.isfinite(self.scales[item]) * self.maxima[item]).take(self.symbols[item])
        return Totals(earned.round(DECIMALS), possible.round(DECIMALS))

    def by_attribute(self, items: Iterable[Iterable[str]]) -> Totals:
        """The totals on each attribute's items, as (rows, attributes)."""
        return Totals(*(np.column_stack(each) for each in zip(*map(self.totals, items), strict=True)))

    def pooled(self, items: Sequence[str], categories: Mapping[str, Categories] | None = None) -> Patterns:
        """The marks as the engine's ordered categories: those given, or else the observed ones.

        Rows that then agree are pooled.
        """
        rules = categories or {item: self._categories(item) for item in items}
        answers = np.array([rules[item](self.scales[item]).take(self.symbols[item]) for item in items]).T
        patterns = pool_scores(tuple(items), answers, self.weights, self.students, rules)
        return replace(patterns, passages=Passages.among(items, self.passages).of_item)

    def _categories(self, item: str) -> Categories:
        scale = self.scales[item]
        students = np.bincount(self.symbols[item], self.students, len(scale)).astype(float)
        return Categories.of(scale, students, self.maxima[item])


def read_marks(rows: pl.DataFrame, items: pl.DataFrame, legend: pl.DataFrame) -> Marks:
    """Decodes the marks from the tables `patterns`, `items` and `item_marks`."""
    text, names = rows["answers"].str.join().item(), items.sort("position")["item"].to_list()
    points = (
        np.frombuffer(text.encode(), np.uint8)
        if text.isascii()
        else np.frombuffer(text.encode("utf-16-le"), np.uint16)
    )
    last = max([127, *map(ord, legend["symbol"].unique())])
    scales = {name: np.full(last + 1, np.nan) for name in names}
    for item, symbol, mark in legend.select("item", "symbol", "mark").rows():
        scales[item][ord(symbol)] = mark
    students, weights = (rows[name].to_numpy().astype(float) for name in ("students", "weight"))
    return Marks(
        dict(zip(names, np.ascontiguousarray(points.reshape(rows.height, -1).T), strict=True)),
        scales,
        dict(items.select("item", "max_score").rows()),
        students,
        weights * (students.sum() / (weights.sum() or 1)),
        passages_of(items),
    )


def passages_of(items: pl.DataFrame) -> dict[str, str]:
    """The passage of each row of the table `items` that has one."""
    return dict(items.select("item", "passage").drop_nulls().rows())


def cohort_marks(
    rows: Annotated[pl.DataFrame, PATTERNS],
    items: Annotated[pl.DataFrame, ITEMS],
    legend: Annotated[pl.DataFrame, ITEM_MARKS],
) -> Marks:
    return read_marks(rows.filter(pl.col("students") > 0), items, legend)  # later scripts follow, with 0


def analysed_qmatrix(
    cells: Annotated[pl.DataFrame, QMATRIX], steps: Annotated[pl.DataFrame | None, QMATRIX_STEPS] = None
) -> QMatrix:
    items, attributes = (tuple(cells[name].unique(maintain_order=True)) for name in ("item", "attribute"))
    by_step = {
        rows["item"][0]: rows["is_required"].to_numpy().reshape(-1, len(attributes))
        for rows in ([] if steps is None else steps.partition_by("item"))
    }
    return QMatrix(items, attributes, cells["is_required"].to_numpy().reshape(len(items), -1), by_step)


CohortMarks = Annotated[Marks, cohort_marks]
AnalysedQMatrix = Annotated[QMatrix, analysed_qmatrix]


def pooled(marks: CohortMarks, qmatrix: Annotated[QMatrix | None, analysed_qmatrix] = None) -> Patterns:
    """The patterns that the models are fitted to. Results on them have a row for each row of `patterns`."""
    return marks.pooled(qmatrix.items if qmatrix else list(marks.symbols))


Pooled = Annotated[Patterns, pooled]
