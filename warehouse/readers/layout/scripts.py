"""A few more scripts of an exam that has been analysed, read and scored as its cohort was."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.readers.faults import describe
from warehouse.readers.layout.account import Layout
from warehouse.readers.layout.reading import read_responses
from warehouse.readers.layout.survey import key_in_rows, students_files
from warehouse.readers.names import fold, listing
from warehouse.readers.scoring.answers import file_mark
from warehouse.readers.scoring.marker import Marker, Paper
from warehouse.readers.scoring.scores import Scores, score
from warehouse.readers.scoring.symbols import Legend
from warehouse.readers.settings import LAYOUT, PerItem, ResponseSettings
from warehouse.readers.tables.keys import NO_KEY, Key
from warehouse.schema.inputs import ANSWER_CODES, INTAKE, ITEM_MARKS, ITEM_RESPONSES, ITEMS, STUDENTS

ADVICE = {
    "not_students": "List the ids of rows that are not students in `not_students`, or set that to [].",
    "bad_cells": "If a code means that there is no answer, list it in `omitted`, `not_reached` or `missing`.",
    "repeated_ids": 'If one column does not tell the students apart, set `id`, as in ["class", "name"].',
}
RARE_SHARE, RARE_STUDENTS, HEADROOM = 0.02, 5, 1.25  # so never a whole mark more on an item of under 4
WHERE = "Settings go under [responses] in a study file, which --study gives."
CODES = ("booklet", "omitted", "not_reached", "double_marked", "missing", "digits_are_marks")


def settings_for_scripts(cohort: ResponseSettings, own: ResponseSettings | None) -> ResponseSettings:
    """Their own settings add to the cohort's, or describe the file afresh if they state its `id`.

    They cannot change what an answer is worth.
    """
    own = own or ResponseSettings()
    stated = own.model_dump(exclude_defaults=True).keys() & {*LAYOUT, *CODES}
    names = stated | {"not_students"} | (LAYOUT if "id" in stated else set())
    return cohort.model_copy(update={name: getattr(own, name) for name in names})


def read_scripts(
    path: Path, run: Folder, settings: ResponseSettings, key: Key = NO_KEY
) -> tuple[Scores, Layout]:
    """With the run's items, maxima and symbols. `item_marks()` then has its rows, and any for new marks."""
    items = tuple(dict.fromkeys([*items_read(run), *key.items]))
    credit = {name: of_items(getattr(settings, name), items) for name in ("correct_from", "max_score")}
    stated = Marker(items, key, settings.model_copy(update=credit))
    paper, blanks_are = _paper(run, items, stated), run.read(INTAKE)["blanks_are"].item()
    if settings.key_row:
        key_in_rows(students_files(path, ()), paper)
    answers, layout = read_responses(path, _worth(paper, ceilings := _ceilings(run, stated)))
    if count := sum(layout.fault_counts.values()):
        advice = [ADVICE[rule] for rule in layout.fault_counts if rule in ADVICE]
        lines = [
            f"Faults in {path.name}: {count:,}. Correct them and try again.",
            *advice,
            *[WHERE] * bool(advice),
        ]
        raise Refusal(" ".join(lines), "\n".join(describe(layout.faults)))
    found = {item for each in layout.tables.values() for item in each.items}
    if blanks_are == "wrong" and (absent := [item for item in paper.counted if item not in found]):
        raise Refusal(f"{path.name} lacks these items: {listing(absent)}.")
    if not all(each.id for each in layout.tables.values()):
        raise Refusal(f"{path.name} has no column of ids, so nothing says whose scripts these are. Add one.")
    if answers.students.is_empty():
        raise Refusal(f"{path.name} has no script with an answer in it.")
    legends: dict[str, Legend] = {item: {} for item in paper.counted}
    for item, symbol, mark in run.read(ITEM_MARKS).select("item", "symbol", "mark").rows():
        legends[item][mark] = symbol
    earned = {
        item: max(
            paper.marker.tops[item], *(file_mark(text)[0] or 0 for text in ["0", *answers.of(item).given()])
        )
        for item in ceilings
    }
    paper = _worth(paper, earned)
    settled = paper.settings.model_copy(update={"blank": blanks_are})
    answers = replace(answers, students=_with_sheets(answers.students, run, settings))
    return score(answers, replace(paper, settings=settled), legends), layout


def _ceilings(run: Folder, stated: Marker) -> dict[str, float]:
    """Where an item's worth is only the best mark seen, and few earned that, a script may do better."""
    rows, given = run.read(ITEMS).join(run.read(ITEM_RESPONSES), "item"), _common_answers(run)
    rare = rows.filter(pl.col("correct") <= (RARE_SHARE * pl.col("incorrect")).clip(RARE_STUDENTS))
    fixed = {
        *stated.tops,
        *stated.cuts,
        *stated.keyed,
        *(item for item in given if "/" in "".join(given[item])),
    }
    return {
        item: HEADROOM * top for item, top in rare.select("item", "max_score").rows() if item not in fixed
    }


def _worth(paper: Paper, tops: Mapping[str, float]) -> Paper:
    return replace(
        paper, settings=paper.settings.model_copy(update={"max_score": {**paper.marker.tops, **tops}})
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


def _paper(run: Folder, items: tuple[str, ...], marker: Marker) -> Paper:
    """All that the cohort's marks showed is stated. Items that the run left out are as if annulled."""
    tops = dict(run.read(ITEMS).select("item", "max_score").rows())
    key, settings, given = marker.key, marker.settings, _common_answers(run)
    highest = {  # before the cut
        item: marker.tops.get(item)
        or max([cut, *(each or 0 for text in given[item] for each in file_mark(text))])
        for item, cut in marker.cuts.items()
    }
    has_letters = any(
        marker.chosen(fold(text)) and text.isalpha()
        for item in tops.keys() - marker.keyed
        for text in given[item]
    )
    stated = {
        "max_score": tops | highest,
        "min_score": settings.min_score or run.read(ITEM_MARKS)["mark"].min(),
        "options": tuple(marker.options) if has_letters else settings.options,
        "zero_scores": "kept",
        "ordered": settings.ordered or (),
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
