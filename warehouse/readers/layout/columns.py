"""Which column of a response file is which."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from warehouse.errors import Refusal
from warehouse.readers.layout.samples import (
    ANSWER_HEADINGS,
    ID_HEADINGS,
    MARK_HEADINGS,
    ColumnSample,
    ResponseTable,
)
from warehouse.readers.layout.spans import Span, find_spans, names_marks
from warehouse.readers.names import ITEM_HEADINGS, code, fold, listing, tidy
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.tables.keys import BOOKLET_HEADINGS, FORM_HEADINGS, Key

IDENTIFIER = re.compile(r"\d{5,}|\S+@\S+|(?=.*\d)(?=.*[^\W\d])[\w-]+")
QUESTION = re.compile(r"(q|item|question|题目?|第)[ .]*\d+\D{0,3}")
MOST = 0.9  # of a column's cells; by judgement, since a few may be in rows that are not students
IMPLIED = ("file", "sheet", "row")  # columns that every table has, without showing them
ROLES = (("weight", "weight"), ("booklet_sat", "booklet"), ("sitting", "sitting_column"))  # and its setting
NOT_FOR_SCORING = ("weight", "groups")  # no student's result depends on these, so a class list may lack them

Place = int | str  # a place in the header, or one of `IMPLIED`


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
    """The places of the columns that are read."""

    ids: Sequence[Place]  # none if the file has no ids
    people: Mapping[str, Place]  # by the staged column's name: weight, booklet_sat, group_0 and so on
    items: Mapping[str, Span]  # with one column per item
    item: int | None  # with one row per answer
    answer: Span | None  # with one row per answer, or all answers in one string

    @property
    def spans(self) -> list[Span]:
        return [self.answer] if self.answer else list(self.items.values())

    @property
    def cells(self) -> list[int]:
        """The places that hold answers or marks."""
        return [place for span in self.spans for place in (span.answer, span.mark) if place is not None]

    @property
    def about(self) -> list[int]:
        """The places that say who the student is."""
        return [each for each in (*self.ids, *self.people.values()) if isinstance(each, int)]

    @property
    def labels(self) -> list[int]:
        """The places whose values are names: groups, booklets and sittings."""
        return [each for role, each in self.people.items() if role != "weight" and isinstance(each, int)]

    @property
    def used(self) -> set[int]:
        return {place for place in (*self.about, self.item, *self.cells) if place is not None}


def find_columns(table: ResponseTable, paper: Paper) -> Columns:
    people = find_people(table, paper.key, paper.items)
    ids = [_named(table, "id", name) for name in table.settings.ids]
    named = (each for each in (*ids, *people.values()) if isinstance(each, int))
    taken = {place for place in named if table.header[place] not in paper.items}
    spans = {} if table.settings.answer_column else _spans(table, paper, taken)
    item, answer = (None, None) if spans else find_answers(table)
    if not answer:
        check_orientation(table, () if spans else paper.items)
    if not (spans or answer):
        raise NoItems(table.name, paper.items, table.header)
    taken |= {place for span in ([answer] if answer else spans.values()) for place in span.all}
    spare = {place: each for place, each in enumerate(table.samples) if place not in {*taken, item}}
    ids = ids or [*_find_ids(table, spare, item is None, {span.answer for span in spans.values()})]
    columns, folded = Columns(ids, people, spans, item, answer), [*map(fold, table.header)]
    single = {*columns.about, *([] if item is None else [item]), *(answer.all if answer else ())}
    if repeated := [table.header[p] for p in sorted(single) if folded[p] and folded.count(folded[p]) > 1]:
        raise Refusal(f"{table.name} has more than one column named {listing(repeated)}. Keep one of each.")
    return columns


def _find_ids(
    table: ResponseTable, spare: Mapping[int, ColumnSample], is_row_per_student: bool, items: Collection[int]
) -> list[int]:
    """Takes the column with a usual heading, or else the only one that could hold ids, if there is any."""
    usual = (table.find(name) for name in ID_HEADINGS)
    headed = next((place for place in usual if place is not None and place not in items), None)
    is_plain_id = headed in spare and headed == table.find("id")
    if headed is not None and not (is_plain_id and _is_serial(spare[headed])):
        return [headed]
    possible = {place: each for place, each in spare.items() if _could_be_ids(each) or not is_row_per_student}
    coded = [place for place, each in possible.items() if _are_identifiers(each) and not _is_serial(each)]
    if headed is not None and len(coded) == 1:
        raise Refusal(
            f"In {table.name}, {table.header[headed]} may only number the rows, and the students' ids may be "
            f"in {table.header[coded[0]]}. Set `id` in the study file to the column that holds them."
        )
    if headed is not None or len(coded) == 1:
        return coded if headed is None else [headed]
    if list(possible) in ([0], [0, 1]) and (len(possible) == 1 or not table.header[0]):
        return [max(possible)]
    if possible or not is_row_per_student:
        raise Refusal(
            f"No column of {table.name} is known to hold the students' ids. Set `id` in the study file: "
            'to the column\'s name or, if there is none, to "row".',
            details=f"Besides the items, {table.name} has: {listing(table.header[place] for place in spare)}",
        )
    return []


def _is_serial(sample: ColumnSample) -> bool:
    """Says whether the column numbers the rows, and so rises evenly through an evenly spaced sample."""
    numbers = [int(text) for text in map(tidy, sample.cells.to_pylist()) if re.fullmatch(r"0|[1-9]\d*", text)]
    if len(numbers) < max(3, MOST * len(sample.filled)) or numbers[0] > 1:
        return False
    steps = np.diff(numbers)
    return bool((steps == steps[0]).mean() >= MOST and steps[0] > 0)


def _could_be_ids(sample: ColumnSample) -> bool:
    """Ids are many, though they may repeat over sittings. A total's middle values are the commonest."""
    if sample.variety == len(sample.filled) > 0:
        return True
    is_score = sample.holds_marks and len(set(np.unique_counts(sample.filled).counts)) > 3
    return sample.variety > max(5, len(sample.filled) / 6) and not is_score


def _are_identifiers(sample: ColumnSample) -> bool:
    cells = [*filter(None, map(tidy, sample.cells.to_pylist()))]
    is_each_own = sample.variety >= MOST * len(cells) > 0
    return is_each_own and sum(bool(IDENTIFIER.fullmatch(cell)) for cell in cells) >= MOST * len(cells)


def check_orientation(table: ResponseTable, absent_items: Sequence[str]) -> None:
    """Refuses a table that has a row for each item, or no header row."""
    first, names = table.samples[0], set(map(code, absent_items))
    labels, has_ids = set(first.filled), table.settings.ids or table.find(*ID_HEADINGS) is not None
    like_items = sum(label in names or bool(QUESTION.fullmatch(label)) for label in labels)
    lists_items = 2 * like_items > len(labels) or fold(table.header[0]) in ITEM_HEADINGS
    if lists_items and first.variety == len(first.filled) and (names & labels or not has_ids):
        raise Refusal(
            f"{table.name} seems transposed: it has a row for each item, and a column for each student. Give "
            "each student a row. If its rows are students after all, set `id` in the study file."
        )
    headed = [(code(name), each) for name, each in zip(table.header, table.samples, strict=True) if name]
    if 2 * sum(name in each.texts for name, each in headed) > len(headed) > len(dict(headed)):
        raise Refusal(f"{table.name} has no header row. Add one that names the id and each item.")


def find_people(table: ResponseTable, key: Key, items: Sequence[str] = ()) -> dict[str, Place]:
    """Finds the columns that describe a student, but for the id. A `version` is kept only for screening."""
    settings = table.settings
    stated = [(role, own, name) for role, own in ROLES if (name := getattr(settings, own))]
    stated += [(f"group_{n}", "groups", name) for n, name in enumerate(settings.groups)]
    optional = NOT_FOR_SCORING if settings.is_typed else ()
    people = {
        role: _named(table, own, name)
        for role, own, name in stated
        if own not in optional or table.find(name) is not None
    }
    forms = [name for name in FORM_HEADINGS if name not in map(fold, items)]
    booklet = table.find(*(name for name in forms if key.has_booklets or name in BOOKLET_HEADINGS))
    if booklet is not None:
        people.setdefault("booklet_sat", booklet)
    if key.has_booklets and "booklet_sat" not in people and len(key.booklets) > 1:
        raise Refusal(
            f"The key is given by booklet, but no column of {table.name} is known to hold the booklet. "
            "Set `booklet` in the study file."
        )
    if (version := table.find(*forms)) is not None and version not in people.values():
        people["version"] = version
    if table.sheet and "sheet" not in map(fold, settings.groups):
        people["sheet"] = "sheet"
    return people


def find_answers(table: ResponseTable) -> tuple[int | None, Span | None]:
    """Finds the columns of items and of answers in a row per answer, or the column of answer strings."""
    settings, samples = table.settings, table.samples

    def column(setting: str, *usual: str) -> int | None:
        return _place(table, setting, name) if (name := getattr(settings, setting)) else table.find(*usual)

    item, answer = column("item_column", *ITEM_HEADINGS), column("answer_column", *ANSWER_HEADINGS)
    marks = [] if (mark := column("mark_column")) is None else [mark]
    if item is not None and not settings.answer_column and (answer is None or settings.marks_from != "key"):
        words = [fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)) for name in table.header]  # as in AutoScore
        worded = [at for at, name in enumerate(words) if names_marks(name) and samples[at].holds_marks]
        marks = [at for at in dict.fromkeys([table.find(*MARK_HEADINGS[:-1]), *worded]) if at is not None]
        varied = [place for place in marks if samples[place].may_vary]  # the others are the marks possible
        if not varied and (place := table.find("correct")) is not None and samples[place].variety <= 2:
            varied = [place]
        marks = varied or (marks[:1] if answer is None else [])
    if answer is None:
        return item, Span(marks[0], None, marks) if marks else None
    return item, Span(answer, next(iter(marks), None), [answer, *marks])


def _spans(table: ResponseTable, paper: Paper, taken: set[int]) -> dict[str, Span]:
    """An annulled item is read only if it plainly has one column."""
    headings = [*map(fold, table.header)]
    items = [item for item in paper.items if item not in paper.annulled or headings.count(fold(item)) < 2]
    by_key = paper.keyed if paper.settings.marks_from == "key" else set()
    spans = find_spans(table, items, taken)
    return {item: span._replace(mark=None) if item in by_key else span for item, span in spans.items()}


def _named(table: ResponseTable, setting: str, name: str) -> Place:
    is_implied = fold(name) in IMPLIED and table.find(name) is None and (table.sheet or fold(name) != "sheet")
    return fold(name) if is_implied else _place(table, setting, name)


def _place(table: ResponseTable, setting: str, name: str) -> int:
    if (place := table.find(name)) is None:
        raise Refusal(
            f"{table.name} has no column named {name}, which the study file gives as `{setting}`.",
            details=f"{table.name} has: {listing(table.header, 12)}",
        )
    return place
