"""A few more scripts of an exam that has been analysed, read and scored as its cohort was."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.readers.faults import describe
from warehouse.readers.layout.account import Layout
from warehouse.readers.layout.reading import read_responses
from warehouse.readers.layout.staging import Preparation
from warehouse.readers.layout.survey import key_in_rows
from warehouse.readers.names import fold, listing
from warehouse.readers.scoring.answers import Answers, file_mark
from warehouse.readers.scoring.booklets import (
    Lacking,
    lacking_items,
    outside_booklets,
    require_within_booklets,
)
from warehouse.readers.scoring.paper import Paper
from warehouse.readers.scoring.scores import Legend, Scores, score
from warehouse.readers.settings import LAYOUT, PerItem, ResponseSettings
from warehouse.readers.tables.keys import NO_KEY, Key
from warehouse.schema.inputs import ANSWER_CODES, INTAKE, ITEM_MARKS, ITEM_RESPONSES, ITEMS, STUDENTS

ADVICE = {
    "not_students": "List the ids of rows that are not students in `not_students`, or set that to [].",
    "bad_cells": "If a code means that there is no answer, list it in `omitted`, `not_reached` or `missing`.",
    "repeated_ids": 'If one column does not tell the students apart, set `id`, as in ["class", "name"].',
}
# By judgement. A script may exceed a best mark that so few earned by a quarter, which is never a whole mark
# more on an item of under 4.
RARE_SHARE, RARE_STUDENTS, HEADROOM = 0.02, 5, 1.25
WHERE = "Settings go under [responses] in a study file, which --study gives."
CODES = ("booklet", "omitted", "not_reached", "double_marked", "missing", "digits_are_marks")


def settings_for_scripts(cohort: ResponseSettings, own: ResponseSettings | None) -> ResponseSettings:
    """Adds the scripts' settings to the cohort's. They cannot change what an answer is worth.

    If they state an `id`, they describe the file afresh, and nothing of the cohort's layout is kept.
    """
    own = own or ResponseSettings()
    stated = own.model_dump(exclude_defaults=True).keys() & {*LAYOUT, *CODES}
    names = stated | {"not_students"} | (LAYOUT if "id" in stated else set())
    return cohort.model_copy(update={name: getattr(own, name) for name in names})


def read_scripts(
    path: Path, run: Folder, settings: ResponseSettings, key: Key = NO_KEY
) -> tuple[Scores, Layout]:
    marking = Marking.of(run, settings, key)
    answers, layout = marking.read(path)
    marking.check(path.name, layout)
    return marking.score(answers), layout


@dataclass(frozen=True)
class Marking:
    """Marks scripts with a run's items, maxima and symbols. A new mark gets a new symbol."""

    run: Folder
    paper: Paper
    ceilings: Mapping[str, float]  # of the items on which a script may do better than the cohort did
    blanks_are: str
    has_booklets: bool
    lacking: Lacking | None

    @classmethod
    def of(cls, run: Folder, settings: ResponseSettings, key: Key) -> Self:
        items = tuple(dict.fromkeys([*items_read(run), *key.items]))
        credit = {name: of_items(getattr(settings, name), items) for name in ("correct_from", "max_score")}
        stated, given = Paper(items, key, settings.model_copy(update=credit)), _common_answers(run)
        blanks_are, design = run.read(INTAKE).select("blanks_are", "design").row()
        paper, ceilings = _cohorts_paper(run, stated, given), _ceilings(run, stated, given)
        return cls(run, paper, ceilings, blanks_are, design == "booklets", lacking_items(run, settings, key))

    def read(self, path: Path, prepare: Preparation | None = None) -> tuple[Answers, Layout]:
        if self.paper.settings.key_row:
            key_in_rows(path, self.paper)
        return read_responses(
            path, self.paper.with_settings(max_score={**self.paper.tops, **self.ceilings}), (), prepare
        )

    def check(self, file: str, layout: Layout) -> None:
        """These scripts pass no gate, so any fault refuses them here."""
        if count := sum(layout.fault_counts.values()):
            advice = [ADVICE[rule] for rule in layout.fault_counts if rule in ADVICE]
            lines = [
                f"Faults in {file}: {count:,}. Correct them and try again.",
                *advice,
                *[WHERE] * bool(advice),
            ]
            raise Refusal(" ".join(lines), "\n".join(describe(layout.faults)))
        found = {item for each in layout.tables.values() for item in each.items}
        if self.blanks_are == "wrong" and (
            absent := [each for each in self.paper.counted if each not in found]
        ):
            raise Refusal(
                f"{file} lacks these items: {listing(absent)}. Give each a column, headed by that name."
            )
        if not layout.attendance.students:
            raise Refusal(f"{file} has no script with an answer in it.")
        if not all(each.id for each in layout.tables.values()):
            raise Refusal(f"{file} has no column of ids, so nothing says whose scripts these are. Add one.")

    def score(self, answers: Answers) -> Scores:
        paper, tops = self.paper, dict(self.paper.tops)
        legends: dict[str, Legend] = {item: {} for item in paper.counted}
        for item, symbol, mark in self.run.read(ITEM_MARKS).select("item", "symbol", "mark").rows():
            legends[item][mark] = symbol
        for item in self.ceilings:
            tops[item] = max(
                [tops[item], *(mark for mark, _ in paper.file_marks(item, answers.of(item)).values())]
            )
        answers = replace(answers, students=_with_sheets(answers.students, self.run, paper.settings))
        outside = outside_booklets(answers, self.lacking)
        scores = score(answers, paper.with_settings(max_score=tops, blank=self.blanks_are), legends, outside)
        require_within_booklets(scores, outside)
        return scores


def _ceilings(run: Folder, stated: Paper, given: Mapping[str, list[str]]) -> dict[str, float]:
    """Where an item's worth is only the best mark seen, and few earned that, a script may do better."""
    rows = run.read(ITEMS).join(run.read(ITEM_RESPONSES), "item")
    rare = rows.filter(pl.col("correct") <= (RARE_SHARE * pl.col("incorrect")).clip(RARE_STUDENTS))
    out_of = (item for item in given if "/" in "".join(given[item]))
    fixed = {*stated.tops, *stated.cuts, *stated.keyed, *out_of}
    return {item: HEADROOM * top for item, top in rare["item", "max_score"].rows() if item not in fixed}


def items_read(run: Folder) -> list[str]:
    """Lists the items that a run analysed, and then those that it left out."""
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


def _cohorts_paper(run: Folder, paper: Paper, given: Mapping[str, list[str]]) -> Paper:
    """States all that the cohort's marks showed. Items that the run left out count as annulled."""
    tops, settings = dict(run.read(ITEMS).select("item", "max_score").rows()), paper.settings
    highest = {  # before the cut
        item: paper.tops.get(item) or max([cut, *(n or 0 for text in given[item] for n in file_mark(text))])
        for item, cut in paper.cuts.items()
    }
    texts = (text for item in tops.keys() - paper.keyed for text in given[item])
    has_letters = any(text.isalpha() and paper.chosen(fold(text)) for text in texts)
    return Paper(paper.items, paper.key, settings, frozenset(paper.items - tops.keys())).with_settings(
        max_score=tops | highest,
        min_score=settings.min_score or run.read(ITEM_MARKS)["mark"].min(),
        options=tuple(paper.options) if has_letters else settings.options,
        zero_scores="kept",
        ordered=settings.ordered or (),
    )


def of_items(value: PerItem, items: Sequence[str]) -> PerItem:
    """Restricts a setting to these items, since the study may name others that the run does not list."""
    if not isinstance(value, dict):
        return value
    names = set(map(fold, items))
    return {item: each for item, each in value.items() if fold(item) in names}


def _common_answers(run: Folder) -> dict[str, list[str]]:
    """Gives each item's common marks, or its common answers where there is no mark beside them."""
    given, codes = defaultdict(list), run.read_or_empty(ANSWER_CODES)
    for item, text in codes.select("item", pl.coalesce("mark", "answer")).drop_nulls().rows():
        given[item].append(text)
    return given
