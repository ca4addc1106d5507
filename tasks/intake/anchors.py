"""Reads the anchors: the questions that the board declares to be the same in different years."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import polars as pl

from cdm_engine.findings import Finding, note, reason, warning
from tasks.runtime.steps import ExamYear, Outputs, Setting, step
from tasks.study.sections import LinkSettings
from warehouse.errors import Refusal
from warehouse.readers.names import ITEM_HEADINGS, fold, listing
from warehouse.readers.tables.text_tables import read_table
from warehouse.schema.comparisons import DECLARED_ANCHORS
from warehouse.schema.inputs import ITEMS

Question = Mapping[int | None, str | None]  # its name by year; None stands for any other year

HOW_TO_LINK = reason("linking.how_to_link")


@step("Reading the anchors", DECLARED_ANCHORS)
def stage_anchors(
    items: Annotated[pl.DataFrame, ITEMS],
    settings: Annotated[LinkSettings, Setting("linking")],
    file: Annotated[Path | None, Setting("anchors")],
    encoding: Annotated[str | None, Setting("responses.tables_encoding")],
    year: ExamYear,
) -> Outputs:
    names = items["item"].to_list()
    questions: list[Question] = [
        {None: name} for name in (names if settings.anchors == "all" else settings.anchors)
    ]
    questions += [dict(by_year.items()) for by_year in settings.same]
    questions += _read(file, encoding) if file else []
    questions = list({frozenset(question.items()): question for question in questions}.values())
    _refuse_repeats(questions)
    rows = [
        {"anchor": number, "in_year": in_year, "item": name}
        for number, question in enumerate(questions, 1)
        for in_year, name in question.items()
    ]
    yield DECLARED_ANCHORS, rows
    yield from _findings(questions, names, year)


def name_in(question: Question, year: int | None) -> str | None:
    return question.get(year, question.get(None))


def _read(path: Path, encoding: str | None) -> list[Question]:
    """Reads a file with an `item` column, columns headed by years, or both. Other columns are ignored."""
    table = read_table(path, ITEM_HEADINGS, encoding)
    places: dict[int | None, int] = {
        int(year): place for place, year in enumerate(map(fold, table.header)) if year.isdecimal()
    }
    if (place := table.find(*ITEM_HEADINGS, "anchor", "anchors")) is not None:
        places[None] = place
    elif len(places) < 2:
        raise Refusal(
            f"{path.name} needs a column headed `item` that lists the anchors, or a column for each year, "
            f"headed by the year, with their names in it. Its headings are: {listing(table.header)}."
        )
    if not table.rows:
        raise Refusal(f"{path.name} lists no anchors. Leave it out if the years share no questions.")
    return [{year: row[place] or None for year, place in places.items()} for row in table.rows]


def _refuse_repeats(questions: Sequence[Question]) -> None:
    for year in {year for question in questions for year in question}:
        names = [name for question in questions if (name := name_in(question, year))]
        counts = Counter(map(fold, names))
        if repeated := dict.fromkeys(name for name in names if counts[fold(name)] > 1):
            raise Refusal(
                f"More than one anchor is called {listing(repeated)}{f' in {year}' if year else ''}. "
                "Declare each question once, with all its names together."
            )


def _findings(questions: Sequence[Question], items: Sequence[str], year: int) -> Iterator[Finding]:
    own = [name for question in questions if (name := name_in(question, year))]
    absent = [name for name in own if fold(name) not in set(map(fold, items))]
    if not questions:
        yield note("linking.no_anchors", "anchors", year=year, advice=HOW_TO_LINK)
    elif len(absent) == len(own):
        yield warning("linking.anchors_unknown", "anchors", year=year)
    elif absent:
        yield note("linking.anchors_absent", "anchors", year=year, items=absent)
