"""Which column of a response file is which."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from warehouse.errors import Refusal
from warehouse.readers.grids import Grid, encode
from warehouse.readers.items import Cells, judge_columns
from warehouse.readers.keys import FORM_HEADINGS, NO_KEY, Key
from warehouse.readers.names import BOOKLET_HEADINGS, ITEM_HEADINGS, fold, listing, tidy
from warehouse.readers.paper import Paper
from warehouse.readers.settings import ResponseSettings

PEOPLE = ("student", "candidate", "examinee", "pupil", "person")
ID_HEADINGS = (
    *(
        who + gap + what
        for who in PEOPLE
        for what in ("id", "number", "no", "no.", "code")
        for gap in (" ", "")
    ),
    *("准考证号", "考号", "学号", "考生号", "学生编号", "idstud", "id", *PEOPLE),
)
STRING_HEADINGS = ("answers", "responses", "answer", "response", "resp", "作答", "答案")
ANSWER_HEADINGS = ("score", "mark", "points", "correct", "得分", *STRING_HEADINGS, "value")
SAMPLE = 1_000  # rows


class NoItems(Refusal):
    """A response file in which no item was found."""

    def __init__(self, file: str, items: Sequence[str], names: Sequence[str]) -> None:
        super().__init__(
            f"{file} has none of the items ({listing(items, 3)}). Items are matched by name. "
            "If it has one row per answer, set `item_column` and `answer_column` in the study file; if one "
            "column holds all answers, `answer_column`; if it is a scanner's file, `fixed_width`; if its "
            "cells are parted by spaces, `delimiter`.",
            details=f"{file} has: {listing(name[:40] for name in names)}",
        )
        self.names = names


@dataclass(frozen=True)
class Columns:
    """Places in the header."""

    people: Mapping[str, int]  # by the staged column's name: student_id, weight, group_0 and so on
    items: Mapping[str, int]  # with one column per item
    item: int | None  # with one row per answer
    answer: int | None  # with one row per answer, or all answers in one string
    unused: tuple[str, ...]
    like_items: tuple[str, ...]  # among the unused

    @property
    def used(self) -> list[int]:
        answers = (place for place in (self.item, self.answer) if place is not None)
        return [*self.people.values(), *self.items.values(), *answers]

    @property
    def labels(self) -> list[int]:
        """Those whose values are names: groups, booklets and sittings."""
        return [place for role, place in self.people.items() if role not in ("student_id", "weight")]


def expected_headings(items: Sequence[str], settings: ResponseSettings) -> list[str]:
    named = (settings.id, settings.weight, settings.item_column, settings.answer_column, *settings.groups)
    return [*items, *ID_HEADINGS, *ITEM_HEADINGS, *ANSWER_HEADINGS, *filter(None, named)]


def sampled(grid: Grid) -> tuple[Grid, list[Cells]]:
    """Some cells of each column, and the grid with all its rows still to be read."""
    first = next(grid.batches, None)
    if first is None:
        return grid, [[] for _ in grid.header]
    places = np.arange(len(first.rows))[:: -(len(first.rows) // -SAMPLE)]
    sample: list[Cells] = [column.take(places).to_pylist() for column in first.columns]
    return replace(grid, batches=chain([first], grid.batches)), sample


def spare_columns(grid: Grid, settings: ResponseSettings) -> tuple[dict[str, Cells], bool]:
    """Those that could be items, and whether they surely are, as the names in a file of answers by row."""
    item = _column(grid, "item_column", settings.item_column, ITEM_HEADINGS)
    if (
        item is not None
        and _column(grid, "answer_column", settings.answer_column, ANSWER_HEADINGS) is not None
    ):
        names = {tidy(text): None for batch in grid.batches for text in encode(batch.columns[item])[0]}
        return {name: [] for name in sorted(names, key=_naturally) if name}, True
    used, sample = _people(grid, NO_KEY, settings).values(), sampled(grid)[1]
    return {
        name: sample[place] for place, name in enumerate(grid.header) if name and place not in used
    }, False


def _naturally(name: str) -> list[str]:
    """So that q2 comes before q10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def find_columns(grid: Grid, sample: Sequence[Cells], paper: Paper) -> Columns:
    items, key, settings = paper.items, paper.key, paper.settings
    headings = Counter(map(fold, grid.header))
    spelling = {fold(i): i for i in items if i not in paper.annulled or headings[fold(i)] == 1}
    found = {spelling[fold(name)]: place for place, name in enumerate(grid.header) if fold(name) in spelling}
    item = answer = None
    if settings.answer_column or not found:
        found = {}
        item = _column(grid, "item_column", settings.item_column, ITEM_HEADINGS)
        usual = _answer_headings(key) if item is not None else STRING_HEADINGS
        answer = _column(grid, "answer_column", settings.answer_column, usual)
        if answer is None:
            raise NoItems(grid.path.name, items, grid.header)
    people = _people(grid, key, settings)
    used = {*found.values(), *people.values(), item, answer}
    if "student_id" not in people:
        people |= _only_candidate(grid, used)
    used |= {*people.values()}
    _refuse_repeats(grid, {place for place in used if place is not None})
    unused = {name: sample[place] for place, name in enumerate(grid.header) if name and place not in used}
    verdict = judge_columns(
        {grid.header[place]: sample[place] for place in found.values()} | unused, settings.codes
    )
    like_items = tuple(name for name in unused if found and name in {*verdict.items, *verdict.doubtful})
    return Columns(people, found, item, answer, tuple(unused), like_items)


def _answer_headings(key: Key) -> tuple[str, ...]:
    """A file may have both the answer and its score: a key applies to the answer."""
    return (*STRING_HEADINGS, *ANSWER_HEADINGS) if key.answers else ANSWER_HEADINGS


def _people(grid: Grid, key: Key, settings: ResponseSettings) -> dict[str, int]:
    booklets = FORM_HEADINGS if key.has_booklets else BOOKLET_HEADINGS
    places = {
        "student_id": _column(grid, "id", settings.id, ID_HEADINGS),
        "weight": _column(grid, "weight", settings.weight),
        "booklet": _column(grid, "booklet", settings.booklet, booklets),
        "sitting": _column(grid, "sitting_column", settings.sitting_column),
        **{f"group_{n}": _column(grid, "groups", name) for n, name in enumerate(settings.groups)},
    }
    if key.has_booklets and places["booklet"] is None:
        raise Refusal(
            f"The key is given by booklet, but no column of {grid.path.name} is known to hold the booklet. "
            "Set `booklet` in the study file."
        )
    return {role: place for role, place in places.items() if place is not None}


def _column(grid: Grid, setting: str, name: str | None, usual: Sequence[str] = ()) -> int | None:
    place = grid.find(name) if name else grid.find(*usual)
    if name and place is None:
        raise Refusal(
            f"{grid.path.name} has no column named {name}, which the study file gives as `{setting}`.",
            details=f"{grid.path.name} has: {listing(grid.header, 12)}",
        )
    return place


def _only_candidate(grid: Grid, used: set[int | None]) -> dict[str, int]:
    """An id column under an unknown heading, or under none, is taken only if nothing else could be one."""
    spare = [place for place, name in enumerate(grid.header) if place not in used and (name or place == 0)]
    if spare == [0] or (spare == [0, 1] and not grid.header[0]):
        return {"student_id": spare[-1]}
    if spare:
        raise Refusal(
            f"No column of {grid.path.name} is known to hold the students' ids. Set `id` in the study file.",
            details=f"Besides the items, {grid.path.name} has: {listing(grid.header[p] for p in spare)}",
        )
    raise Refusal(f"{grid.path.name} has no column of ids. Add one named student_id.")


def _refuse_repeats(grid: Grid, used: set[int]) -> None:
    folded = [fold(name) for name in grid.header]
    if repeated := [grid.header[p] for p in sorted(used) if folded[p] and folded.count(folded[p]) > 1]:
        raise Refusal(
            f"{grid.path.name} has more than one column named {listing(repeated)}. Keep one of each."
        )
