"""Which questions the board says are the same in different years. Nothing else links two cohorts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from cdm_engine.findings import Finding
from tasks.inputs import qmatrix
from tasks.linking.cohorts import HOW_TO_LINK, Question, name_in
from tasks.run import Run
from tasks.steps import step
from warehouse.errors import Refusal
from warehouse.readers.names import ITEM_HEADINGS, fold, listing
from warehouse.readers.tables import read_table
from warehouse.schema.comparisons import DECLARED_ANCHORS


@step("Reading the anchors")
def stage_anchors(run: Run) -> None:
    settings, items = run.study.linking, qmatrix(run).items
    questions: list[Question] = [
        {None: name} for name in (items if settings.anchors == "all" else settings.anchors)
    ]
    questions += [dict(names.items()) for names in settings.same]
    if run.study.anchors:
        questions += _read(run.study.anchors, run.study.responses.tables_encoding)
    questions = list({frozenset(question.items()): question for question in questions}.values())
    _refuse_repeats(questions)
    rows = [
        {"anchor": number, "in_year": year, "item": name}
        for number, question in enumerate(questions, 1)
        for year, name in question.items()
    ]
    run.write(DECLARED_ANCHORS, rows)
    run.note("anchors", _findings(questions, items, run.year))


def _read(path: Path, encoding: str | None) -> list[Question]:
    """An `item` column, columns headed by years, or both. Any others are notes."""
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
        message = f"No anchors are declared, so {year} is not linked with earlier years. {HOW_TO_LINK}"
        yield Finding("info", "anchors", message)
    elif len(absent) == len(own):
        message = (
            f"None of the declared anchors is an item of {year}. Check their names against the Q-matrix."
        )
        yield Finding("warning", "anchors", message)
    elif absent:
        yield Finding(
            "info", "anchors", f"These anchors are not among the items of {year}: {listing(absent)}."
        )
