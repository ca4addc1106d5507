"""Responses with equal rows pooled: what every estimate works on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cdm_engine.arrays import FloatArray, IntArray, Tabular, column_names, columns, numbered
from cdm_engine.kernel.layout import MISSING, Layout, arrange, cut_blocks, encode, radices

LABEL_COLUMN = "student_id"


@dataclass(frozen=True, eq=False)
class Patterns:
    items: tuple[str, ...]
    answers: NDArray[np.int8]  # (rows, items): 0, 1 or MISSING; distinct rows, sorted
    weights: FloatArray  # (rows,), sums to n_students
    counts: FloatArray  # (rows,) students, unweighted
    index: IntArray  # (input rows,) the row that each input row went to
    _layouts: dict[int, list[Layout]] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_students(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def totals(self) -> FloatArray:
        """(2, items): the weight of wrong answers and of right ones."""
        return np.array(
            [[np.einsum("i,i", self.weights, item == score) for item in self.answers.T] for score in (0, 1)]
        )

    def layouts(self, pieces: int) -> list[Layout]:
        """The rows in this many consecutive pieces, arranged for the kernel."""
        if pieces not in self._layouts:
            self._layouts[pieces] = arrange(self.answers, self.weights, pieces)
        return self._layouts[pieces]

    def recount(self, counts: FloatArray) -> Self:
        """The same rows holding other numbers of students, as in a resample. Empty rows are dropped."""
        kept = np.flatnonzero(counts)
        weights = self.weights[kept] / self.counts[kept] * counts[kept]
        return replace(
            self,
            answers=np.asfortranarray(self.answers[kept]),
            weights=weights * (counts.sum() / weights.sum()),
            counts=counts[kept].astype(float),
            index=np.arange(len(kept)),
        )


def pool(
    responses: Tabular | Patterns,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    items: Sequence[str] | None = None,
) -> Patterns:
    """Pool a (students, items) table of 0, 1 and NaN.

    `counts` says how many students a row stands for, and `weights` gives their total sampling weight.
    Weights are scaled to the number of students. `items` picks a frame's columns or names an array's.
    """
    if isinstance(responses, Patterns):
        if weights is not None or counts is not None:
            raise ValueError("These responses are already pooled: give the weights to `pool`.")
        if items is None or tuple(items) == responses.items:
            return responses
        return _select(responses, items)
    return pool_scores(*_answers(responses, items), weights, counts)


def pool_scores(
    items: tuple[str, ...], answers: NDArray[np.int8], weights: ArrayLike | None, counts: ArrayLike | None
) -> Patterns:
    """As `pool`, for scores that are known to be 0, 1 or MISSING."""
    counts = np.ones(len(answers)) if counts is None else _positive(counts, len(answers), "count")
    weights = counts if weights is None else _positive(weights, len(answers), "weight")
    return _pool(items, answers, weights * (counts.sum() / weights.sum()), counts)


def pool_cohorts(
    responses: Tabular, weights: ArrayLike | None, items: Sequence[str] | None
) -> list[Patterns]:
    """A list of `Patterns` as it stands, each with its own items; anything else as one cohort."""
    if isinstance(responses, list | tuple) and responses and isinstance(responses[0], Patterns):
        return [pool(cohort, weights) for cohort in responses]
    return [pool(responses, weights, items=items)]


def pool_for(responses: Tabular | Patterns, items: Sequence[str]) -> Patterns:
    """Responses to be scored on `items`. `Patterns` may hold only some of them, in any order."""
    return responses if isinstance(responses, Patterns) else pool(responses, items=items)


def item_rows(items: Sequence[str], patterns: Patterns) -> list[int]:
    """Where each of the patterns' items stands among `items`."""
    rows = {item: row for row, item in enumerate(items)}
    if unknown := [item for item in patterns.items if item not in rows]:
        raise ValueError(f"The model has no item named {', '.join(unknown)}.")
    return [rows[item] for item in patterns.items]


def right_shares(items: Sequence[str], cohorts: Sequence[Patterns]) -> FloatArray:
    """Each item's share of right answers over all cohorts, kept off 0 and 1."""
    wrong, right = _totals(items, cohorts)
    shares: FloatArray = (right + 0.5) / (wrong + right + 1)
    return shares


def require_answers(items: Sequence[str], cohorts: Sequence[Patterns], excused: Collection[str]) -> None:
    answered = _totals(items, cohorts).sum(axis=0) > 0
    if absent := [
        item for item, seen in zip(items, answered, strict=True) if not seen and item not in excused
    ]:
        raise ValueError(f"Nobody answered {', '.join(absent)}. Leave out such items.")


def _totals(items: Sequence[str], cohorts: Sequence[Patterns]) -> FloatArray:
    totals = np.zeros((2, len(items)))
    for patterns in cohorts:
        totals[:, item_rows(items, patterns)] += patterns.totals
    return totals


def _pool(
    items: tuple[str, ...], answers: NDArray[np.int8], weights: FloatArray, counts: FloatArray
) -> Patterns:
    radix = radices(answers)
    keys = [encode(answers, radix, block[::-1]) for block in cut_blocks(radix, 0, 2**16)]
    order = np.lexsort(keys[::-1])
    is_new = np.zeros(len(order), dtype=bool)
    is_new[0] = True
    for key in keys:
        is_new[1:] |= np.diff(key[order]) != 0
    index = np.empty(len(order), dtype=np.intp)
    index[order] = np.cumsum(is_new) - 1
    distinct = np.take(answers.T, order[is_new], axis=1).T
    weights, counts = (np.asarray(np.bincount(index, each), float) for each in (weights, counts))
    return Patterns(items, distinct, weights, counts, index)


def _select(patterns: Patterns, items: Sequence[str]) -> Patterns:
    if absent := [item for item in items if item not in patterns.items]:
        raise ValueError(f"The responses have no item named {', '.join(absent)}.")
    answers = patterns.answers[:, [patterns.items.index(item) for item in items]]
    selected = _pool(tuple(items), answers, patterns.weights, patterns.counts)
    return replace(selected, index=selected.index[patterns.index])


def _answers(responses: Tabular, items: Sequence[str] | None) -> tuple[tuple[str, ...], NDArray[np.int8]]:
    if (present := column_names(responses)) is not None:
        names = tuple(items or (name for name in present if name != LABEL_COLUMN))
        scores = columns(responses, names)
    else:
        array = np.asarray(responses)
        if array.ndim != 2:
            raise ValueError("Responses need one row per student and one column per item.")
        names, scores = tuple(items or numbered("item", array.shape[1])), list(array.T)
        if len(names) != len(scores):
            raise ValueError(f"The responses have {len(scores)} columns for {len(names)} items.")
    if not names or not len(scores[0]):
        raise ValueError("There are no responses.")
    return names, np.array([_scores(name, column) for name, column in zip(names, scores, strict=True)]).T


def _scores(item: str, column: NDArray[Any]) -> NDArray[np.int8]:
    column = np.ascontiguousarray(column, dtype=None if column.dtype.kind in "biuf" else float)
    is_right, is_missing = column == 1, np.isnan(column)
    if not (is_score := is_right | is_missing | (column == 0)).all():
        row = int(is_score.argmin())
        raise ValueError(
            f"{item}, row {row + 1}: {column[row]} is not a score. Use 0, 1, or NaN for missing."
        )
    scores: NDArray[np.int8] = is_right.view(np.int8) + is_missing.view(np.int8) * np.int8(MISSING)
    return scores


def _positive(values: ArrayLike, rows: int, what: str) -> FloatArray:
    array = np.asarray(values, dtype=float)
    if array.shape != (rows,) or not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"Each of the {rows} rows needs one positive {what}.")
    return array
