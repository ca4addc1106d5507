"""Response patterns: the distinct rows of answers with their weights, on which every estimate works."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cdm_engine.arrays import FloatArray, IntArray, Tabular, column_names, columns, numbered
from cdm_engine.data.categories import RIGHT_WRONG, Categories
from cdm_engine.data.coding import MISSING, radices, sort_keys
from cdm_engine.data.steps import Marked


@dataclass(frozen=True, eq=False)
class Patterns(Marked):
    items: tuple[str, ...]
    answers: NDArray[np.int8]  # (rows, items): category numbers or MISSING; distinct rows, sorted
    weights: FloatArray  # (rows,), sums to n_students
    counts: FloatArray  # (rows,) students, unweighted
    index: IntArray  # (input rows,) the row that each input row went to
    categories: Mapping[str, Categories] = field(default_factory=dict)
    passages: Mapping[str, str] = field(default_factory=dict)  # of each item that shares one with others

    @property
    def n_students(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def totals(self) -> FloatArray:
        """(2, steps): the weight that failed each step, and that passed it."""
        weights = [
            np.einsum("i,i", self.weights, item == category)
            for item, steps in zip(self.answers.T, self.item_steps.counts, strict=True)
            for category in range(steps + 1)
        ]
        return np.array(self.item_steps.per_step(np.array(weights)))

    @property
    def answered(self) -> FloatArray:
        """(items,) the weight that answered each."""
        return np.asarray(self.totals.sum(axis=0)[self.item_steps.firsts])

    def recount(self, counts: FloatArray) -> Self:
        """The same rows with other numbers of students, as in a resample. Empty rows are dropped."""
        kept = np.flatnonzero(counts)
        weights = self.weights[kept] / self.counts[kept] * counts[kept]
        return replace(
            self,
            answers=np.asfortranarray(self.answers[kept]),
            weights=weights * (counts.sum() / weights.sum()),
            counts=counts[kept].astype(float),
            index=np.arange(len(kept)),
        )

    def recoded(self, categories: Mapping[str, Categories]) -> Self:
        """The same rows, with the named items recoded to these categories. Some rows may become equal."""
        wanted = {item: categories.get(item, own) for item, own in self.categories.items()}
        if all(wanted[item].cuts == own.cuts for item, own in self.categories.items()):
            return self
        answers = self.answers.copy(order="F")
        for column, (item, own) in zip(answers.T, self.categories.items(), strict=True):
            if (numbers := own.within(wanted[item])) is None:
                raise ValueError(f"{item} was pooled across a step: give `pool` the model's `categories`.")
            column[:] = np.append(numbers, MISSING)[column]
        return replace(self, answers=answers, categories=wanted)


def pool(
    responses: Tabular | Patterns,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    items: Sequence[str] | None = None,
    categories: Mapping[str, Categories] | None = None,
    passages: Mapping[str, str] | None = None,
) -> Patterns:
    """Pool a (students, items) table of marks, with NaN for missing.

    `counts` says how many students a row stands for, and `weights` gives their total sampling weight.
    Weights are scaled to the number of students. `items` picks a frame's columns or names an array's.
    An item that `categories` does not name gets those of its own marks. `passages` names, by item, any
    passage or stem that it shares: the posteriors and the ability model then allow for them.
    """
    if passages:
        patterns = pool(responses, weights, counts, items, categories)
        if unknown := [item for item in passages if item not in patterns.items]:
            raise ValueError(f"The responses have no item named {', '.join(unknown)}.")
        return replace(patterns, passages=dict(passages))
    known = categories or {}
    if isinstance(responses, Patterns):
        if weights is not None or counts is not None:
            raise ValueError("These responses are already pooled: give the weights to `pool`.")
        is_whole = items is None or tuple(items) == responses.items
        return (responses if is_whole else _select(responses, items or ())).recoded(known)
    marks = marks_by_item(responses, items)
    weights, students = weights_and_counts(len(next(iter(marks.values()))), weights, counts)
    rules = {
        item: known.get(item) or Categories.of(column, None if counts is None else students)
        for item, column in marks.items()
    }
    return _pool(
        rules, np.array([rules[item](column) for item, column in marks.items()]).T, weights, students
    )


def pool_scores(
    items: tuple[str, ...],
    answers: NDArray[np.int8],
    weights: ArrayLike | None,
    counts: ArrayLike | None,
    categories: Mapping[str, Categories] | None = None,
) -> Patterns:
    """Pools category numbers or MISSING, as `pool` does marks. Items without `categories` are binary."""
    rules = {item: (categories or {}).get(item, RIGHT_WRONG) for item in items}
    if (answers.max(axis=0) > [each.n_steps for each in rules.values()]).any():
        raise ValueError("An answer is beyond its item's categories.")
    return _pool(rules, answers, *weights_and_counts(len(answers), weights, counts))


def _pool(
    categories: Mapping[str, Categories], answers: NDArray[np.int8], weights: FloatArray, counts: FloatArray
) -> Patterns:
    radix = radices(answers, np.array([each.n_steps + 1 for each in categories.values()]))
    keys = sort_keys(answers, radix, range(len(radix)))
    order = np.lexsort(keys)
    is_new = np.zeros(len(order), dtype=bool)
    is_new[0] = True
    for key in keys:
        is_new[1:] |= np.diff(key[order]) != 0
    index = np.empty(len(order), dtype=np.intp)
    index[order] = np.cumsum(is_new) - 1
    distinct = np.take(answers.T, order[is_new], axis=1).T
    weights, counts = (np.asarray(np.bincount(index, each), float) for each in (weights, counts))
    return Patterns(tuple(categories), distinct, weights, counts, index, categories)


def _select(patterns: Patterns, items: Sequence[str]) -> Patterns:
    if absent := [item for item in items if item not in patterns.items]:
        raise ValueError(f"The responses have no item named {', '.join(absent)}.")
    answers = patterns.answers[:, [patterns.items.index(item) for item in items]]
    selected = _pool(
        {item: patterns.categories[item] for item in items}, answers, patterns.weights, patterns.counts
    )
    return replace(selected, index=selected.index[patterns.index], passages=patterns.passages)


LABEL_COLUMN = "student_id"


def marks_by_item(responses: Tabular, items: Sequence[str] | None) -> dict[str, NDArray[Any]]:
    """Each item's checked column of marks. `items` picks a frame's columns or names an array's."""
    if (present := column_names(responses)) is not None:
        names = tuple(items or (name for name in present if name != LABEL_COLUMN))
        marks = columns(responses, names)
    else:
        array = np.asarray(responses)
        if array.ndim != 2:
            raise ValueError("Responses need one row per student and one column per item.")
        names, marks = tuple(items or numbered("item", array.shape[1])), list(array.T)
        if len(names) != len(marks):
            raise ValueError(f"The responses have {len(marks)} columns for {len(names)} items.")
    if not names or not len(marks[0]):
        raise ValueError("There are no responses.")
    if len(set(names)) < len(names):
        raise ValueError("The responses name an item more than once.")
    return {name: _checked(name, column) for name, column in zip(names, marks, strict=True)}


def weights_and_counts(
    rows: int, weights: ArrayLike | None, counts: ArrayLike | None
) -> tuple[FloatArray, FloatArray]:
    """Each row's weight, scaled to sum to the number of students, and its count of students."""
    counts = np.ones(rows) if counts is None else _positive(counts, rows, "count")
    weights = counts if weights is None else _positive(weights, rows, "weight")
    return weights * (counts.sum() / weights.sum()), counts


def _checked(item: str, column: NDArray[Any]) -> NDArray[Any]:
    column = np.ascontiguousarray(column, dtype=None if column.dtype.kind in "biuf" else float)
    if (is_infinite := np.isinf(column)).any():
        row = int(is_infinite.argmax())
        raise ValueError(f"{item}, row {row + 1}: {column[row]} is not a mark. Use NaN for missing.")
    return column


def _positive(values: ArrayLike, rows: int, what: str) -> FloatArray:
    array = np.asarray(values, dtype=float)
    if array.shape != (rows,) or not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"Each of the {rows} rows needs one positive {what}.")
    return array
