"""A teacher's class list: who each row is, who was absent, and which cells were left empty.

A list is typed by hand, so it has names, notes and gaps that a board's export does not. Each of its tables is
rewritten here as a board would have given it, and is then read in the usual way.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from warehouse.errors import Refusal
from warehouse.readers.formats.grids import Batch
from warehouse.readers.layout.blocks import people_in
from warehouse.readers.layout.columns import Columns, find_columns
from warehouse.readers.layout.samples import ID_HEADINGS, ResponseTable, with_rows
from warehouse.readers.layout.spans import MARK_WORD, TOP_WORD
from warehouse.readers.names import fold, tidy
from warehouse.readers.scoring.paper import Paper

WHO = r"(student|pupil|learner|child|candidate|examinee|person|学生|學生|考生)"
WHOSE = rf"({WHO}(['\u2019]?s)? ?)?((legal|preferred) )?"
FULL_NAME = re.compile(rf"{WHOSE}((full ?)?names?|姓 ?名|名字)( of {WHO})?|{WHO}s?")
GIVEN_NAME = re.compile(rf"{WHOSE}((first|given|fore|christian) ?names?|first|名)")
FAMILY_NAME = re.compile(rf"{WHOSE}((last|family|sur) ?names?|last|姓|姓氏)")
# The heading of a column that holds numbers but no question's marks
SUMMARY = re.compile(r"%|\b(percent(age)?|sum|rank|level|age)\b|合计|名次|排名|等级|成绩")
WORTH = re.compile(r"\s*([(\uff08\[]\s*(/|out of|max\.?)?\s*[\d.]+\s*[)\uff09\]]|(/|out of)\s*[\d.]+)$")
ABSENT = (
    r"(?i)\b(abs|absent|absence|away|ill|sick|dns|did ?n[o'\u2019]t sit|not present|no show)\b"
    r"|缺考|缺席|缺勤|[请請病事]假|未考|^缺$"
)
ABSENT_AMONG_MARKS = r"(?i)^ab?$"  # where letters are answers, these are too
ZERO, LIKE_AN_ANSWER = r"^0([.,]0*)?$", r"(?i)^(\d{1,2}([.,]\d+)?|[a-h])$"
SERIAL = r"^\d{0,3}$"
LETTERS, HAN = r"^\D*\p{L}\D*$", r"^\p{Han}+$"


class ListedRow(NamedTuple):
    """A row of a class list, as it was typed."""

    file: str
    row: int
    student_id: str | None
    name: str | None  # what tells them from the rest of the class
    has_namesake: bool
    is_noted_absent: bool  # in a column of notes
    empty: list[str]  # the items whose cells have nothing in them
    extra: list[str]  # the headings of columns that are no items, in which the row has a mark or a letter


@dataclass(frozen=True)
class _Sheet:
    """A table whose items have been found, with its trimmed cells by place."""

    table: ResponseTable
    columns: Columns
    batch: Batch
    cells: Sequence[pl.Series]

    @property
    def spare(self) -> list[int]:
        taken = {*self.columns.about, *(place for span in self.columns.spans for place in span.all)}
        return [place for place in range(len(self.cells)) if place not in taken]

    @property
    def leading(self) -> list[int]:
        return [place for place in self.spare if place < min(self.columns.cells)]

    def headed(self, pattern: re.Pattern[str]) -> list[int]:
        """The column of text that has such a heading. Of several, one of words goes before one of codes."""
        places = (at for at in self.spare if pattern.fullmatch(fold(self.table.header[at]).strip(" :.")))
        texts = (place for place in places if self.cells[place].str.contains(r"\p{L}").any())
        return sorted(texts, key=self.holds_words, reverse=True)[:1]

    def holds_words(self, place: int) -> bool:
        return 2 * self.cells[place].str.contains(LETTERS).sum() > (self.cells[place] != "").sum()

    def tells_rows_apart(self, place: int) -> bool:
        """Says whether most rows that have answers have a value of their own there."""
        has_answers = pl.select(
            pl.any_horizontal(self.cells[at] != "" for at in self.columns.cells)
        ).to_series()
        own = self.cells[place].filter(has_answers)
        return 2 * own.filter(own != "").n_unique() > len(own)


class Register:
    """Rewrites each table of a class list as it is read, and keeps what the rows said."""

    def __init__(self, paper: Paper) -> None:
        self.paper = paper
        self.rows: list[ListedRow] = []

    def prepared(self, table: ResponseTable) -> ResponseTable:
        """Rewrites a table. One with a row per answer, or with several sittings, is left as it is."""
        table = replace(table, header=tuple(map(self._without_worth, table.header)))
        columns = find_columns(table if table.settings.ids else _with_ids(table, "row"), self.paper)
        if columns.answer or table.settings.sitting or not (batches := list(table.batches)):
            return table
        batch = _gathered(batches)
        sheet = _Sheet(
            with_rows(table, batch),
            replace(columns, ids=()),
            batch,
            [_trimmed(column) for column in batch.columns],
        )
        ids = self._stated_ids(sheet)
        places = _name_columns(sheet, ids)
        rows, is_absent = self._rows(sheet, ids, places)
        self.rows += map(ListedRow._make, rows.iter_rows())
        return _rewritten(sheet, ids, places, rows["student_id"], is_absent)

    def _without_worth(self, heading: str) -> str:
        """Removes a question's worth from its heading, as in `Q1 (2)` or `Q1 /2`."""
        bare, items = WORTH.sub("", heading), set(map(fold, self.paper.items))
        return bare if fold(bare) in items and fold(heading) not in items else heading

    def _stated_ids(self, sheet: _Sheet) -> Columns | None:
        """The columns as an ingest would find them, if it would find ids that are more than names."""
        table = sheet.table
        if table.settings.ids:
            return find_columns(table, self.paper)
        with suppress(Refusal):
            found = find_columns(table, self.paper)
            for place in (each for each in found.ids if isinstance(each, int)):
                is_usual = place == table.find(*ID_HEADINGS) and place not in sheet.headed(FULL_NAME)
                is_serial = sheet.cells[place].str.contains(SERIAL).all() and _name_columns(sheet, None)
                if is_usual or (
                    sheet.tells_rows_apart(place) and not (is_serial or sheet.holds_words(place))
                ):
                    return found
        return None

    def _rows(self, sheet: _Sheet, ids: Columns | None, places: list[int]) -> tuple[pl.DataFrame, pl.Series]:
        """Gives the fields of `ListedRow`, and whether each row says that its student was absent."""
        table, cells, used = sheet.table, sheet.cells, {*places, *(ids.ids if ids else ())}
        given = pl.Series(people_in(sheet.batch, table, ids)["student_id"], dtype=pl.String) if ids else None
        rows = pl.DataFrame({"row": sheet.batch.rows}).with_columns(id=given, name=_names(sheet, places))
        rows = rows.with_columns(self._distinct(rows, sheet, used))
        notes = [place for place in sheet.spare if place not in used]
        is_noted = pl.any_horizontal(False, *(cells[place].str.contains(ABSENT) for place in notes))
        spans = sheet.columns.items
        empty = {
            item: cells[span.answer if span.mark is None else span.mark] == "" for item, span in spans.items()
        }
        listed = rows.select(
            file=pl.lit(table.label),
            row="row",
            student_id="id" if table.settings.ids else pl.coalesce(pl.col("id").cast(pl.String), "label"),
            name=pl.coalesce("label", pl.col("id").cast(pl.String)),
            has_namesake="has_namesake",
            is_noted_absent=is_noted,
            empty=_listed(empty.items()),
            extra=_listed(_extra_answers(sheet, notes)),
        )
        return listed, self._absences(sheet, listed["is_noted_absent"])

    def _distinct(self, rows: pl.DataFrame, sheet: _Sheet, used: set[int | str]) -> list[pl.Series]:
        """Tells namesakes apart by their ids, by their numbers in the list, or else by their rows."""
        names = rows["name"].cast(pl.String)
        is_namesake = names.str.to_lowercase().is_duplicated() & names.is_not_null()
        numbers = (sheet.cells[at] for at in sheet.leading if at not in used and not sheet.holds_words(at))
        tags = next(
            own.cast(pl.String)
            for own in (
                rows["id"],
                *(each.str.replace(r"[.,]0+$", "").replace("", None) for each in numbers),
                rows["row"],
            )
            if own.filter(is_namesake).drop_nulls().n_unique() == is_namesake.sum()
        )
        labels = (names + " (" + tags + ")").zip_with(is_namesake, names)
        is_earlier = labels.is_in([row.name for row in self.rows]).fill_null(False)  # on another sheet
        labels = (labels + f" ({sheet.table.sheet or sheet.table.label})").zip_with(is_earlier, labels)
        return [labels.alias("label"), (is_namesake | is_earlier).alias("has_namesake")]

    def _absences(self, sheet: _Sheet, is_noted: pl.Series) -> pl.Series:
        """Marks the rows that say "absent" in some cell, and have nothing but that or zeros for answers."""
        says, is_void = is_noted, pl.repeat(True, len(is_noted), eager=True)
        for item, span in sheet.columns.items.items():
            takes_letters = item in self.paper.keyed or self.paper.settings.options or span.mark is not None
            pattern = ABSENT if takes_letters else f"{ABSENT}|{ABSENT_AMONG_MARKS}"
            for cells in (sheet.cells[place] for place in (span.answer, span.mark) if place is not None):
                is_said = cells.is_in((texts := cells.unique()).filter(texts.str.contains(pattern)).implode())
                says, is_void = says | is_said, is_void & (is_said | cells.str.contains(f"{ZERO}|^-?$"))
        return says & is_void


def _gathered(batches: Sequence[Batch]) -> Batch:
    """Puts the rows in one batch, in order. One that stops early has empty cells."""
    order = np.argsort(rows := np.concatenate([batch.rows for batch in batches]))
    columns = zip(*(batch.columns for batch in batches), strict=True)
    return Batch(rows[order], [pa.concat_arrays(parts).take(order) for parts in columns])


def _with_ids(table: ResponseTable, heading: str) -> ResponseTable:
    return replace(table, settings=table.settings.model_copy(update={"id": heading}))


def _trimmed(column: pa.Array) -> pl.Series:
    return pl.Series(column, dtype=pl.String).str.strip_chars()


def _name_columns(sheet: _Sheet, ids: Columns | None) -> list[int]:
    """Finds the names by their headings. In a list with no ids, any leading words that differ will serve."""
    full, given, family = map(sheet.headed, (FULL_NAME, GIVEN_NAME, FAMILY_NAME))
    if family and (given or (full and fold(sheet.table.header[full[0]]) == "name")):
        return [*(given or full), *family]
    if (named := full or given or family) or ids:
        return named
    return [place for place in sheet.leading if sheet.holds_words(place) and sheet.tells_rows_apart(place)]


def _names(sheet: _Sheet, places: list[int]) -> pl.Series | None:
    """Joins the parts of each name. A Chinese family name goes first, with no space."""
    if not places:
        return None
    parts = [pl.lit(sheet.cells[place]) for place in places]
    chinese = pl.concat_str(parts[::-1])
    names = pl.select(
        pl.when(chinese.str.contains(HAN)).then(chinese).otherwise(pl.concat_str(parts, separator=" "))
    )
    return pl.Series([" ".join(tidy(name).split()) or None for name in names.to_series()], dtype=pl.String)


def _extra_answers(sheet: _Sheet, places: list[int]) -> Iterator[tuple[str, pl.Series]]:
    """Marks the cells of these columns that may have been meant to count, by heading.

    They are all of a numbered column, and the marks and letters of any other after the first question.
    """
    for place in places:
        heading, cells = sheet.table.header[place], sheet.cells[place]
        if TOP_WORD.search(name := fold(heading)) or MARK_WORD.fullmatch(name) or SUMMARY.search(name):
            continue
        if re.search(r"\d", name):
            yield heading, cells != ""
        elif place not in sheet.leading:
            yield heading, cells.str.contains(LIKE_AN_ANSWER)


def _listed(masks: Iterable[tuple[str, pl.Series]]) -> pl.Expr:
    """For each row, the names whose masks hold."""
    names = (pl.when(pl.lit(mask)).then(pl.lit(name)) for name, mask in masks)
    return pl.concat_list(pl.lit(None, pl.String), *names).list.drop_nulls()


def _rewritten(
    sheet: _Sheet, ids: Columns | None, places: list[int], known_as: pl.Series, is_absent: pl.Series
) -> ResponseTable:
    """Empties the absentees' cells, and puts what each student is known by in one column."""
    table, columns, header = sheet.table, list(sheet.batch.columns), list(sheet.table.header)
    for place in sheet.columns.cells:
        columns[place] = pc.if_else(is_absent.to_arrow(), "", columns[place])
    if places and not table.settings.ids:
        first, *others = [int(ids.ids[0])] if ids else places
        columns[first] = known_as.fill_null("").to_arrow().cast(pa.string())
        header[first] = " + ".join(header[place] or "name" for place in (first, *others))
        table = _with_ids(replace(table, header=tuple(header)), header[first])
    return with_rows(table, Batch(sheet.batch.rows, columns))
