"""Finding a paper's items in the response files, before any answer is read."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import Grid, encode
from warehouse.readers.formats.opening import check_settings, open_grids
from warehouse.readers.formats.sources import response_files
from warehouse.readers.layout.blocks import people_in
from warehouse.readers.layout.columns import (
    ID_HEADINGS,
    check_orientation,
    expected_headings,
    find_answers,
    find_columns,
    find_people,
)
from warehouse.readers.layout.items import TOTAL, Verdict, is_total, judge_columns
from warehouse.readers.layout.samples import Sample, sampled
from warehouse.readers.layout.spans import find_spans, names_marks, plainest
from warehouse.readers.names import fold, listing, naturally, number, tidy
from warehouse.readers.scoring.marker import Paper, known_items
from warehouse.readers.settings import MAX_ITEMS, ResponseSettings
from warehouse.readers.tables.keys import EVERYONE, NO_KEY, Key, accepted_answers, read_key


class Survey(NamedTuple):
    """Of one table."""

    names: Sequence[str]  # that could be items', without the marks that go beside an answer
    headings: Sequence[str]
    verdict: Verdict


def find_paper(
    responses: Path,
    listed: Sequence[str],
    key: Path | Key,
    settings: ResponseSettings,
    skipped: Collection[Path] = (),
) -> Paper:
    """The items are all that the Q-matrix (`listed`), the `items` setting or the key names."""
    files = students_files(responses, skipped)
    check_settings(files, settings)
    has_wildcards = any("*" in each for each in settings.items)
    surveys = [*_surveyed(files, settings)] if has_wildcards else []
    items = _distinct([*listed, *(name for each in settings.items for name in _matching(each, surveys))])
    if isinstance(key, Path):
        key = read_key(key, items, settings.tables_encoding, settings.case_sensitive)
    named = _distinct([*items, *key.items])
    items = named or _inferred([each.verdict for each in _surveyed(files, settings)])
    if len(items) > MAX_ITEMS:
        raise Refusal(f"The paper has {len(items):,} items. The limit is {MAX_ITEMS:,}.")
    if settings.key_row:
        key = key_in_rows(files, Paper(items, key, settings))
    annulled = {*known_items("annulled", settings.annulled, items), *key.annulled}
    if len(annulled) == len(items):
        raise Refusal("Every item is annulled.")
    return Paper(items, key, settings, frozenset(annulled), is_inferred=not named)


def students_files(path: Path, skipped: Collection[Path]) -> list[Path]:
    """`skipped` are the study's other files, which may lie in the folder too."""
    others = {file.resolve() for file in skipped} - {path.resolve()}
    return [file for file in response_files(path) if file.resolve() not in others]


def key_in_rows(files: Sequence[Path], paper: Paper) -> Key:
    """From the rows whose id is `key_row`, which must agree with each other and with any key given."""
    label, keys = paper.settings.key_row, [paper.key] if paper.key.keyed else []
    for cells, samples in _rows_named(files, paper):
        numbered = [
            item for item, cell in cells.items() if number(cell) is not None and samples[item].holds_marks
        ]
        if numbered and all(number(cells[item]) == np.nanmax(samples[item].marks) for item in numbered):
            raise Refusal(
                f"The row {label} may give the most marks for {listing(numbered)}, and not an answer. If so, "
                "empty those cells. If they are answers, give the key as a file, with --key."
            )
        accepted = accepted_answers([*cells.items()], paper.settings.case_sensitive)
        keys.append(Key({EVERYONE: dict(zip(cells, accepted, strict=True))}))
    if not keys:
        raise Refusal(
            f"No row with a column for each item has the id {label}, which is the `key_row`. "
            "Correct that, or give the key as a file, with --key: a string of answers needs one."
        )
    if any(form not in keys[0].booklets.values() for key in keys for form in key.booklets.values()):
        raise Refusal(
            f"A row {label} differs from another, or from the key in use, so this may be another version of "
            "the paper. Give each version's key under a `booklet` column in a file, with --key."
        )
    return keys[0]


def _rows_named(files: Sequence[Path], paper: Paper) -> Iterator[tuple[dict[str, str], dict[str, Sample]]]:
    """By item: the cell of each row whose id is `key_row`, and a sample of its column."""
    settings = paper.settings
    for file in files:
        for unread in open_grids(file, settings, expected_headings(paper.items, settings), Faults()):
            grid, samples = sampled(unread, settings.codes)
            columns = find_columns(grid, samples, paper)
            places = {item: span.answer for item, span in columns.items.items()}
            for batch in grid.batches if places else ():
                ids = people_in(batch, grid, grid.name, columns)["student_id"].fill_null("")
                for row in np.flatnonzero(pc.equal(ids, settings.key_row)):
                    cells = {item: tidy(batch.columns[place][row].as_py()) for item, place in places.items()}
                    yield cells, {item: samples[place] for item, place in places.items()}


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(fold(name), name)
    return tuple(first.values())


def _matching(pattern: str, surveys: Sequence[Survey]) -> list[str]:
    """Only `*` is a wildcard. Columns of marks beside answers match only if no other does."""
    if "*" not in pattern:
        return [pattern]
    escaped = re.sub(r"[\[?]", r"[\g<0>]", fold(pattern))
    names = [name for each in surveys for name in each.names]
    for candidates in (names, [name for each in surveys for name in each.headings]):
        if found := [name for name in candidates if fnmatchcase(fold(name), escaped)]:
            return found
    raise Refusal(
        f"`items` in the study file has {pattern}, which matches no column.",
        details=f"The responses have: {listing(names, 12)}",
    )


def _surveyed(files: Sequence[Path], settings: ResponseSettings) -> Iterator[Survey]:
    for file in files:
        for unread in open_grids(file, settings, expected_headings((), settings), Faults()):
            grid, samples = sampled(unread, settings.codes)
            item, answer = find_answers(grid, samples, settings)
            if item is None or answer is None:
                check_orientation(grid, samples, (), settings)
                yield _in_header(grid, samples, settings)
            else:
                yield _in_rows(grid, item)


def _in_rows(grid: Grid, item: int) -> Survey:
    """A name that hardly any row has may be a misspelling, and a total may be no item."""
    rows = Counter[str]()
    for batch in grid.batches:
        texts, places = encode(batch.columns[item])
        for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
            rows[tidy(text)] += count
    names, students = sorted(rows.keys() - {""}, key=naturally), max(rows.values(), default=0)
    common = [name for name in names if rows[name] > max(1, students // 100) or students < 3]
    items = _distinct([name for name in common if not TOTAL.fullmatch(fold(name))])
    return Survey(names, (), Verdict(list(items), [name for name in names if name not in items]))


def _in_header(grid: Grid, samples: Sequence[Sample], settings: ResponseSettings) -> Survey:
    """An answer with a mark beside it is surely an item."""
    ids = [grid.find(name) for name in settings.ids] or [grid.find(*ID_HEADINGS)]
    taken = {each for each in (*ids, *find_people(grid, NO_KEY, settings).values()) if isinstance(each, int)}
    uses = Counter(zip(grid.header, grid.subheadings, strict=True))
    leading = [
        name
        for (place, name), subheading in zip(enumerate(grid.header), grid.subheadings, strict=True)
        if name and place not in taken and uses[name, subheading] == 1 and samples[place].variety > 1
        if not names_marks(" ".join(re.findall(r"[^\W\d]+", fold(name))))
        and not re.fullmatch(r"\d+[.,]0+", name)
    ]
    spans = find_spans(grid, samples, plainest(_distinct(leading)), taken)
    spans = {item: span for item, span in spans.items() if span.mark is not None}
    total = np.nansum([samples[span.mark or 0].marks for span in spans.values()], axis=0)
    spans = {item: span for item, span in spans.items() if not is_total(samples[span.mark or 0], total)}
    taken |= {place for span in spans.values() for place in span.all}
    spare = {name: samples[place] for place, name in enumerate(grid.header) if name and place not in taken}
    items, doubtful = judge_columns(spare, {item: samples[span.mark or 0] for item, span in spans.items()})
    names = [name for name in _distinct(grid.header) if name in spans or name in spare]
    return Survey(names, grid.header, Verdict([name for name in names if name in items], doubtful))


def _inferred(verdicts: Sequence[Verdict]) -> tuple[str, ...]:
    items = _distinct([name for each in verdicts for name in each.items])
    doubtful = _distinct([*items, *(name for each in verdicts for name in each.doubtful)])[len(items) :]
    advice = 'List the items in the study file, as in `items = ["q*", "essay"]` under [responses]'
    if not items:
        raise Refusal(f"No columns are plainly items. {advice}, or give a key or a Q-matrix.")
    if doubtful:
        raise Refusal(
            f"These columns may or may not be items: {listing(doubtful, 20)}. Those that plainly are: "
            f"{listing(items, 4)}. {advice}, or name the other columns in `groups`."
        )
    return items
