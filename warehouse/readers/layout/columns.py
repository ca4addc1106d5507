"""Which column of a response file is which."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from warehouse.errors import Refusal
from warehouse.readers.formats.grids import Grid
from warehouse.readers.layout.items import like_items
from warehouse.readers.layout.samples import Sample
from warehouse.readers.layout.spans import Span, find_spans, names_marks
from warehouse.readers.names import BOOKLET_HEADINGS, ITEM_HEADINGS, code, fold, listing, tidy
from warehouse.readers.scoring.marker import Paper
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.keys import FORM_HEADINGS, Key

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
IDENTIFIER = re.compile(r"\d{5,}|\S+@\S+|(?=.*\d)(?=.*[^\W\d])[\w-]+")
QUESTION = re.compile(r"(q|item|question|题目?|第)[ .]*\d+\D{0,3}")
MOST = 0.9  # of the cells; the others may be in rows that are not students

ANSWER_HEADINGS = ("answers", "responses", "answer", "response", "resp", "作答", "答案")
MARK_HEADINGS = ("score", "mark", "points", "得分", "correct")
IMPLIED = ("file", "sheet", "row")  # columns that every table has, without showing them

Place = int | str  # a place in the header, or one of `IMPLIED`


def find_ids(
    grid: Grid, spare: Mapping[int, Sample], is_row_per_student: bool, items: Collection[int]
) -> int | None:
    """A usual heading, or the one column that could hold ids. None if no column could."""
    usual = (grid.find(name) for name in ID_HEADINGS)
    headed = next((place for place in usual if place is not None and place not in items), None)
    if headed is not None and not (
        headed == grid.find("id") and headed in spare and _is_serial(spare[headed])
    ):
        return headed
    possible = {place: each for place, each in spare.items() if _could_be_ids(each) or not is_row_per_student}
    coded = [place for place, each in possible.items() if _are_identifiers(each) and not _is_serial(each)]
    if headed is not None and len(coded) == 1:
        raise Refusal(
            f"In {grid.name}, {grid.header[headed]} may only number the rows, and the students' ids may be "
            f"in {grid.header[coded[0]]}. Set `id` in the study file to the column that holds them."
        )
    if headed is not None or len(coded) == 1:
        return coded[0] if headed is None else headed
    if list(possible) in ([0], [0, 1]) and (len(possible) == 1 or not grid.header[0]):
        return max(possible)
    if possible or not is_row_per_student:
        raise Refusal(
            f"No column of {grid.name} is known to hold the students' ids. Set `id` in the study file: "
            'to the column\'s name or, if there is none, to "row".',
            details=f"Besides the items, {grid.name} has: {listing(grid.header[place] for place in spare)}",
        )
    return None


def _is_serial(sample: Sample) -> bool:
    """Row numbers, which rise evenly through an evenly spaced sample."""
    numbers = [int(text) for text in map(tidy, sample.cells.to_pylist()) if re.fullmatch(r"0|[1-9]\d*", text)]
    if len(numbers) < max(3, MOST * len(sample.filled)) or numbers[0] > 1:
        return False
    steps = np.diff(numbers)
    return bool((steps == steps[0]).mean() >= MOST and steps[0] > 0)


def _could_be_ids(sample: Sample) -> bool:
    """Even if they repeat, as over several sittings. A total, with its commoner middle values, could not."""
    if sample.variety == len(sample.filled) > 0:
        return True
    is_score = sample.holds_marks and len(set(np.unique_counts(sample.filled).counts)) > 3
    return sample.variety > max(5, len(sample.filled) / 6) and not is_score


def _are_identifiers(sample: Sample) -> bool:
    cells = [*filter(None, map(tidy, sample.cells.to_pylist()))]
    is_each_own = sample.variety >= MOST * len(cells) > 0
    return is_each_own and sum(bool(IDENTIFIER.fullmatch(cell)) for cell in cells) >= MOST * len(cells)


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
    ids: Sequence[Place]  # none if the file has no ids
    people: Mapping[str, Place]  # by the staged column's name: weight, booklet, group_0 and so on
    items: Mapping[str, Span] = field(default_factory=dict)  # with one column per item
    item: int | None = None  # with one row per answer
    answer: Span | None = None  # with one row per answer, or all answers in one string
    unused: Sequence[str] = ()
    like_items: Sequence[str] = ()  # among the unused

    @property
    def spans(self) -> list[Span]:
        return [self.answer] if self.answer else list(self.items.values())

    @property
    def about(self) -> list[int]:
        """The places that say who the student is."""
        return [each for each in (*self.ids, *self.people.values()) if isinstance(each, int)]

    @property
    def labels(self) -> list[int]:
        """Those whose values are names: groups, booklets and sittings."""
        return [each for role, each in self.people.items() if role != "weight" and isinstance(each, int)]

    @property
    def used(self) -> set[int]:
        answers = (place for span in self.spans for place in (span.answer, span.mark))
        return {place for place in (*self.about, self.item, *answers) if place is not None}


def expected_headings(items: Sequence[str], settings: ResponseSettings) -> list[str]:
    named = (*settings.ids, settings.weight, settings.item_column, settings.answer_column, *settings.groups)
    return [*items, *ID_HEADINGS, *ITEM_HEADINGS, *ANSWER_HEADINGS, *MARK_HEADINGS, *filter(None, named)]


def find_columns(grid: Grid, samples: Sequence[Sample], paper: Paper) -> Columns:
    settings, people = paper.settings, find_people(grid, paper.key, paper.settings, paper.items)
    ids = [_named(grid, "id", name) for name in settings.ids]
    taken = {
        each
        for each in (*ids, *people.values())
        if isinstance(each, int) and grid.header[each] not in paper.items
    }
    spans = {} if settings.answer_column else _spans(grid, samples, paper, taken)
    item, answer = (None, None) if spans else find_answers(grid, samples, settings)
    if not answer:
        check_orientation(grid, samples, () if spans else paper.items, settings)
    if not (spans or answer):
        raise NoItems(grid.name, paper.items, grid.header)
    taken |= {place for span in ([answer] if answer else spans.values()) for place in span.all}
    spare = {place: each for place, each in enumerate(samples) if place not in {*taken, item}}
    if (
        not ids
        and (place := find_ids(grid, spare, item is None, {span.answer for span in spans.values()}))
        is not None
    ):
        ids = [place]
    columns = Columns(ids, people, spans, item, answer)
    _refuse_repeats(
        grid, [*columns.about, *([] if item is None else [item]), *(answer.all if answer else ())]
    )
    used = columns.used
    unused = [name for place, name in enumerate(grid.header) if name and place not in used]
    found = {item: samples[span.mark or span.answer] for item, span in spans.items()}
    others = {
        grid.header[place]: each for place, each in spare.items() if grid.header[place] and place not in ids
    }
    return Columns(ids, people, spans, item, answer, unused, like_items(found, others) if spans else ())


def check_orientation(
    grid: Grid, samples: Sequence[Sample], items: Sequence[str], settings: ResponseSettings
) -> None:
    """Of a table with no column of answers. `items` are any that its header lacks."""
    heading, labels, names = fold(grid.header[0]), set(samples[0].filled), set(map(code, items))
    like_items = sum(label in names or bool(QUESTION.fullmatch(label)) for label in labels)
    has_ids = settings.ids or grid.find(*ID_HEADINGS) is not None
    has_own_rows = samples[0].variety == len(samples[0].filled)
    if (
        has_own_rows
        and (names & labels or not has_ids)
        and (2 * like_items > len(labels) or heading in ITEM_HEADINGS)
    ):
        raise Refusal(
            f"{grid.name} seems transposed: it has a row for each item, and a column for each student. Give "
            "each student a row. If its rows are students after all, set `id` in the study file."
        )
    headings = [code(name) for name in grid.header if name]
    are_answers = sum(
        code(name) in each.texts for name, each in zip(grid.header, samples, strict=True) if name
    )
    if 2 * are_answers > len(headings) > len(set(headings)):
        raise Refusal(f"{grid.name} has no header row. Add one that names the id and each item.")


def find_people(
    grid: Grid, key: Key, settings: ResponseSettings, items: Sequence[str] = ()
) -> dict[str, Place]:
    """All but the ids. A version that the key knows nothing of is only screened."""
    named = {
        "weight": settings.weight,
        "booklet": settings.booklet,
        "sitting_column": settings.sitting_column,
    }
    people = {role.removesuffix("_column"): _named(grid, role, name) for role, name in named.items() if name}
    people |= {f"group_{n}": _named(grid, "groups", name) for n, name in enumerate(settings.groups)}
    forms = [name for name in FORM_HEADINGS if name not in map(fold, items)]
    if (
        booklet := grid.find(*(name for name in forms if key.has_booklets or name in BOOKLET_HEADINGS))
    ) is not None:
        people.setdefault("booklet", booklet)
    if key.has_booklets and "booklet" not in people and len(key.booklets) > 1:
        raise Refusal(
            f"The key is given by booklet, but no column of {grid.name} is known to hold the booklet. "
            "Set `booklet` in the study file."
        )
    if (version := grid.find(*forms)) is not None and version not in people.values():
        people["version"] = version
    if grid.sheet and "sheet" not in map(fold, settings.groups):
        people["sheet"] = "sheet"
    return people


def find_answers(
    grid: Grid, samples: Sequence[Sample], settings: ResponseSettings
) -> tuple[int | None, Span | None]:
    """With one row per answer: the columns of items and of answers. With a string of answers: that column."""
    item = (
        _place(grid, "item_column", settings.item_column)
        if settings.item_column
        else grid.find(*ITEM_HEADINGS)
    )
    answer = (
        _place(grid, "answer_column", settings.answer_column)
        if settings.answer_column
        else grid.find(*ANSWER_HEADINGS)
    )
    mark = _place(grid, "mark_column", settings.mark_column) if settings.mark_column else None
    rivals: list[int] = []
    if item is not None and not settings.answer_column and (answer is None or settings.marks_from != "key"):
        words = [fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)) for name in grid.header]  # as in AutoScore
        worded = [
            place for place, name in enumerate(words) if names_marks(name) and samples[place].holds_marks
        ]
        plain = [place for place in [grid.find(*MARK_HEADINGS[:-1])] if place is not None]
        marks = [*dict.fromkeys([*plain, *worded])]
        varied = [place for place in marks if samples[place].may_vary]  # the others are the marks possible
        if not varied and (place := grid.find("correct")) is not None and samples[place].variety <= 2:
            varied = [place]
        marks = varied or (marks[:1] if answer is None else [])
        mark, rivals = next(iter(marks), None), marks[1:]
    places = [place for place in (answer, mark) if place is not None]
    return item, Span(places[0], mark if len(places) > 1 else None, places + rivals) if places else None


def _spans(grid: Grid, samples: Sequence[Sample], paper: Paper, taken: set[int]) -> dict[str, Span]:
    """An annulled item is read only if it plainly has one column."""
    headings = [*map(fold, grid.header)]
    items = [item for item in paper.items if item not in paper.annulled or headings.count(fold(item)) < 2]
    by_key = paper.marker.keyed if paper.settings.marks_from == "key" else set()
    spans = find_spans(grid, samples, items, taken)
    return {item: span._replace(mark=None) if item in by_key else span for item, span in spans.items()}


def _named(grid: Grid, setting: str, name: str) -> Place:
    is_implied = fold(name) in IMPLIED and grid.find(name) is None and (grid.sheet or fold(name) != "sheet")
    return fold(name) if is_implied else _place(grid, setting, name)


def _place(grid: Grid, setting: str, name: str) -> int:
    if (place := grid.find(name)) is None:
        raise Refusal(
            f"{grid.name} has no column named {name}, which the study file gives as `{setting}`.",
            details=f"{grid.name} has: {listing(grid.header, 12)}",
        )
    return place


def _refuse_repeats(grid: Grid, used: Sequence[int]) -> None:
    folded = [fold(name) for name in grid.header]
    if repeated := [grid.header[p] for p in sorted({*used}) if folded[p] and folded.count(folded[p]) > 1]:
        raise Refusal(f"{grid.name} has more than one column named {listing(repeated)}. Keep one of each.")
