"""What each student's answer to an item came to: a mark, or a kind of cell that has none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mode
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.names import code
from warehouse.readers.scoring.answers import (
    NO_ANSWERS,
    Answers,
    Codes,
    ItemAnswers,
    Kind,
    narrow,
    recoded,
    tally,
)
from warehouse.readers.scoring.paper import Meaning, Paper
from warehouse.readers.tables.keys import EVERYONE, Key

Selection = slice | NDArray[np.intp]  # of students

EVERYBODY = slice(None)
EMPTY = [Kind.BLANK, Kind.NOT_REACHED, Kind.NOT_ADMINISTERED]


@dataclass(frozen=True, eq=False)
class MarkedItem:
    """An outcome is a `Kind`. From `Kind.MARKED` on, there is one for each of the item's marks, rising."""

    outcomes: Codes  # (students,)
    scale: NDArray[np.float64]  # (outcomes,) the mark; NaN for none
    top: float  # the most that the item is worth

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The number of students with each outcome."""
        return tally(self.outcomes, len(self.scale))

    @property
    def marks(self) -> list[float]:
        """The marks that the item can have: 0, its top, and all that were given."""
        return sorted({0.0, self.top, *self.scale[Kind.MARKED :].tolist()})

    @property
    def shares(self) -> NDArray[np.float64]:
        """Each outcome's mark as a share of the top mark, and at least 0; NaN for no mark."""
        return np.maximum(self.scale / self.top, 0)

    @property
    def attempts(self) -> int:
        return int(self.counts[Kind.DOUBLE_MARKED :].sum())

    @property
    def correct(self) -> int:
        """The number of students with full marks."""
        return int(self.counts[self.scale == self.top].sum())

    @property
    def incorrect(self) -> int:
        return int(self.counts[Kind.MARKED :].sum()) - self.correct

    def earned(self, students: Selection = EVERYBODY) -> NDArray[np.float32]:
        """Gives each student's mark, or NaN."""
        return self.scale.astype(np.float32).take(self.outcomes[students])

    def is_empty(self, students: Selection = EVERYBODY) -> NDArray[np.bool_]:
        outcomes = self.outcomes[students]
        return np.asarray((outcomes < Kind.DOUBLE_MARKED) & (outcomes != Kind.OMITTED))

    def without(self, is_outside: NDArray[np.bool_]) -> Self:
        """Treats these students as not having been given the item."""
        return replace(self, outcomes=np.where(is_outside, np.uint8(Kind.NOT_ADMINISTERED), self.outcomes))

    def counting_as_wrong(self, kinds: Sequence[Kind]) -> Self:
        return replace(self, scale=np.where(np.isin(np.arange(len(self.scale)), kinds), 0.0, self.scale))


def mark_items(answers: Answers, paper: Paper, doubted: Mapping[str, set[str]]) -> dict[str, MarkedItem]:
    """The `doubted` answers get no mark. An item on which nobody scored is worth what most others are."""
    forms = dict(by_form(answers.students, paper.key))
    marked = {
        item: _marked(item, answers.of(item), paper, forms, doubted.get(item, set()))
        for item in paper.counted
    }
    usual = mode([each.top for each in marked.values() if each.top] or [1.0])
    return {item: each if each.top else replace(each, top=usual) for item, each in marked.items()}


def by_form(students: pl.DataFrame, key: Key) -> Iterator[tuple[str, Selection]]:
    """Gives each booklet of the key, with the students whom it marks."""
    if not key.has_booklets:
        yield EVERYONE, EVERYBODY
        return
    labels = students["booklet_sat"].fill_null("")
    booklets = labels.replace({label: code(label) for label in labels.unique()})
    for booklet in booklets.unique().sort():
        yield booklet, np.flatnonzero((booklets == booklet).to_numpy())


def _marked(
    item: str, given: ItemAnswers, paper: Paper, forms: dict[str, Selection], doubted: set[str]
) -> MarkedItem:
    cut, usable = (
        paper.cuts.get(item),
        set(given.given()) - doubted,
    )  # an unused answer adds no mark to the scale

    def meaning(booklet: str, text: str) -> Meaning:
        kind, mark = paper.meaning(booklet, item, text) if text in usable else Meaning(Kind.BAD)
        return Meaning(kind, float(mark >= cut) if cut and kind == Kind.MARKED else mark)

    meanings = {booklet: [meaning(booklet, text) for text in given.texts] for booklet in forms}
    marks = sorted({each.mark for form in meanings.values() for each in form if each.kind == Kind.MARKED})
    places = {mark: place for place, mark in enumerate(marks, Kind.MARKED)}
    outcomes = np.empty(len(given.codes), np.min_scalar_type(Kind.MARKED + len(marks)))
    for booklet, holders in forms.items():
        by_code = narrow([*NO_ANSWERS, *(places.get(each.mark, each.kind) for each in meanings[booklet])])
        outcomes[holders] = recoded(given.codes[holders], by_code)
    top = 1.0 if cut else paper.stated_top(item, given) or max([0.0, *marks]) or float(item in paper.keyed)
    return MarkedItem(outcomes, np.array([np.nan] * Kind.MARKED + marks), top)
