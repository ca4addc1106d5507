"""A few more scripts of an exam that has been analysed, read and scored as its cohort was."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.readers.faults import describe
from warehouse.readers.layout.reading import read_responses
from warehouse.readers.names import fold, listing
from warehouse.readers.scoring.answers import file_mark
from warehouse.readers.scoring.marker import Marker, Paper
from warehouse.readers.scoring.scores import Scores, score
from warehouse.readers.scoring.symbols import Legend
from warehouse.readers.settings import PerItem, ResponseSettings
from warehouse.readers.tables.keys import NO_KEY, Key
from warehouse.schema.inputs import ANSWER_CODES, INTAKE, ITEM_MARKS, ITEM_RESPONSES, ITEMS, STUDENTS


def read_scripts(path: Path, run: Folder, settings: ResponseSettings, key: Key = NO_KEY) -> Scores:
    """With the run's items, maxima and symbols. `item_marks()` then has its rows, and any for new marks."""
    paper, blanks_are = _paper(run, settings, key), run.read(INTAKE)["blanks_are"].item()
    answers, reading = read_responses(path, paper)
    if count := sum(reading.fault_counts.values()):
        details = "\n".join(describe(reading.faults))
        raise Refusal(f"Faults in {path.name}: {count:,}. Correct them and try again.", details)
    if blanks_are == "wrong" and (absent := [item for item in paper.counted if not reading.files_with(item)]):
        raise Refusal(f"{path.name} lacks these items: {listing(absent)}.")
    if None in reading.chosen_ids.values():
        raise Refusal(f"{path.name} has no column of ids, so nothing says whose scripts these are. Add one.")
    if answers.students.is_empty():
        raise Refusal(f"{path.name} has no script with an answer in it.")
    legends: dict[str, Legend] = {item: {} for item in paper.counted}
    for item, symbol, mark in run.read(ITEM_MARKS).select("item", "symbol", "mark").rows():
        legends[item][mark] = symbol
    settled = paper.settings.model_copy(update={"blank": blanks_are})
    return score(
        replace(answers, students=_with_sheets(answers.students, run, settings)),
        replace(paper, settings=settled),
        legends,
    )


def items_read(run: Folder) -> list[str]:
    """The items that it analysed, then those that it left out."""
    tables = [table for table in (ANSWER_CODES, ITEM_RESPONSES) if run.has(table)]
    others = [item for table in tables for item in run.read(table)["item"]]
    return list(dict.fromkeys([*run.read(ITEMS).sort("position")["item"], *others]))


def _with_sheets(students: pl.DataFrame, run: Folder, settings: ResponseSettings) -> pl.DataFrame:
    """Where the run's sheets are a group, a re-marked student stays in theirs."""
    if "sheet" in map(fold, settings.groups) or not run.has(STUDENTS):
        return students
    if "sheet" not in (known := run.read(STUDENTS)).columns:
        return students.drop("sheet", strict=False)
    joined = students.join(known.select("student_id", "sheet"), "student_id", "left", maintain_order="left")
    return joined.with_columns(sheet=pl.coalesce("^sheet(_right)?$")).drop("sheet_right", strict=False)


def _paper(run: Folder, settings: ResponseSettings, key: Key) -> Paper:
    """All that the cohort's marks showed is stated. Items that the run left out are as if annulled."""
    tops = dict(run.read(ITEMS).select("item", "max_score").rows())
    items = tuple(dict.fromkeys([*items_read(run), *key.items]))
    credit = {name: of_items(getattr(settings, name), items) for name in ("correct_from", "max_score")}
    marker, given = Marker(items, key, settings.model_copy(update=credit)), _common_answers(run)
    highest = {  # before the cut
        item: marker.tops.get(item) or max([cut, *(file_mark(text)[0] or 0 for text in given[item])])
        for item, cut in marker.cuts.items()
    }
    has_letters = any(
        marker.chosen(fold(text)) and text.isalpha()
        for item in tops.keys() - marker.keyed
        for text in given[item]
    )
    stated = {
        "correct_from": credit["correct_from"],
        "max_score": tops | highest,
        "min_score": settings.min_score or run.read(ITEM_MARKS)["mark"].min(),
        "options": tuple(marker.options) if has_letters else settings.options,
        "zero_scores": "kept",
    }
    return Paper(items, key, settings.model_copy(update=stated), frozenset(items - tops.keys()))


def of_items(value: PerItem, items: Sequence[str]) -> PerItem:
    """The study may also have named items that the run does not list."""
    names = set(map(fold, items))
    return (
        {item: each for item, each in value.items() if fold(item) in names}
        if isinstance(value, dict)
        else value
    )


def _common_answers(run: Folder) -> dict[str, list[str]]:
    """By item: its marks, or its answers where there is no mark beside them."""
    given = defaultdict(list)
    if run.has(ANSWER_CODES):
        for item, text in (
            run.read(ANSWER_CODES).select("item", pl.coalesce("mark", "answer")).drop_nulls().rows()
        ):
            given[item].append(text)
    return given
