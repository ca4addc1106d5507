"""A few more scripts of an exam that has been analysed, read and scored as its cohort was."""

from dataclasses import replace
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.readers.faults import describe
from warehouse.readers.keys import NO_KEY, read_key
from warehouse.readers.marks import file_mark
from warehouse.readers.names import fold, listing
from warehouse.readers.paper import Paper
from warehouse.readers.reading import read_responses
from warehouse.readers.scoring import Scores, score
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.symbols import Legend
from warehouse.schema.inputs import ANSWER_CODES, INTAKE, ITEM_MARKS, ITEM_RESPONSES, ITEMS


def read_scripts(path: Path, run: Folder, settings: ResponseSettings, key: Path | None = None) -> Scores:
    """With the run's items, maxima and symbols. `item_marks()` then has its rows, and any for new marks."""
    paper, blanks_are = _paper(run, settings, key), run.read(INTAKE)["blanks_are"].item()
    answers, reading = read_responses(path, paper)
    if count := sum(reading.fault_counts.values()):
        details = "\n".join(describe(reading.faults))
        raise Refusal(f"Faults in {path.name}: {count:,}. Correct them and try again.", details)
    if blanks_are == "wrong" and (absent := [item for item in paper.counted if not reading.files_with(item)]):
        raise Refusal(f"{path.name} lacks these items: {listing(absent)}.")
    if answers.students.is_empty():
        raise Refusal(f"{path.name} has no script with an answer in it.")
    legends: dict[str, Legend] = {item: {} for item in paper.counted}
    for item, symbol, mark in run.read(ITEM_MARKS).select("item", "symbol", "mark").rows():
        legends[item][mark] = symbol
    settled = paper.settings.model_copy(update={"blank": blanks_are})
    return score(answers, replace(paper, settings=settled), legends)


def _paper(run: Folder, settings: ResponseSettings, key_file: Path | None) -> Paper:
    """All that the cohort's marks showed is stated. Items that the run left out are as if annulled."""
    tops = dict(run.read(ITEMS).sort("position").select("item", "max_score").rows())
    known = [
        item for table in (ANSWER_CODES, ITEM_RESPONSES) if run.has(table) for item in run.read(table)["item"]
    ]
    key = read_key(key_file, [*tops, *known], settings.tables_encoding) if key_file else NO_KEY
    items = tuple(dict.fromkeys([*tops, *known, *key.items]))
    names = set(map(fold, items))
    stated = {
        name: {item: each for item, each in value.items() if fold(item) in names}
        for name in ("correct_from", "max_score")
        if isinstance(value := getattr(settings, name), dict)
    }
    marker = Paper(items, key, settings.model_copy(update=stated)).marker
    given = (
        run.read(ANSWER_CODES).drop_nulls("answer").select("item", "answer").rows()
        if run.has(ANSWER_CODES)
        else []
    )
    for item, cut in marker.cuts.items():
        tops[item] = marker.tops.get(item) or max(
            [cut, *(file_mark(a)[0] or 0 for i, a in given if i == item)]
        )
    letters = {a for item, a in given if item in tops and item not in marker.keyed and marker.chosen(fold(a))}
    stated |= {
        "max_score": tops,
        "min_score": settings.min_score or run.read(ITEM_MARKS)["mark"].min(),
        "options": tuple(marker.options) if letters else settings.options,
    }
    analysed = set(run.read(ITEMS)["item"])
    return Paper(items, key, settings.model_copy(update=stated), frozenset(items) - analysed)
