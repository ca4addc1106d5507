"""Finding a paper's items in the response files, before any answer is read."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import Grid, encode
from warehouse.readers.formats.opening import open_grids
from warehouse.readers.formats.sources import response_files
from warehouse.readers.layout.columns import ID_HEADINGS, expected_headings, find_answers, find_people
from warehouse.readers.layout.items import Verdict, judge_columns
from warehouse.readers.layout.samples import Sample, sampled
from warehouse.readers.layout.spans import find_spans, names_marks, plainest
from warehouse.readers.names import fold, listing, naturally, tidy
from warehouse.readers.scoring.marker import Paper, known_items
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.keys import NO_KEY, Key, read_key


def find_paper(
    responses: Path,
    listed: Sequence[str],
    key: Path | Key,
    settings: ResponseSettings,
    skipped: Collection[Path] = (),
) -> Paper:
    """The items are all that the Q-matrix (`listed`), the `items` setting or the key names."""
    files = students_files(responses, skipped)
    has_wildcards = any("*" in each for each in settings.items)
    names = [name for own, _ in _surveyed(files, settings) for name in own] if has_wildcards else []
    items = _distinct([*listed, *(name for each in settings.items for name in _matching(each, names))])
    key = read_key(key, items, settings.tables_encoding) if isinstance(key, Path) else key
    named = _distinct([*items, *key.items])
    items = named or _inferred([verdict for _, verdict in _surveyed(files, settings)])
    annulled = {*known_items("annulled", settings.annulled, items), *key.annulled}
    if len(annulled) == len(items):
        raise Refusal("Every item is annulled.")
    return Paper(items, key, settings, frozenset(annulled), is_inferred=not named)


def students_files(path: Path, skipped: Collection[Path]) -> list[Path]:
    """`skipped` are the study's other files, which may lie in the folder too."""
    others = {file.resolve() for file in skipped} - {path.resolve()}
    return [file for file in response_files(path) if file.resolve() not in others]


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(fold(name), name)
    return tuple(first.values())


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    """Only `*` is a wildcard."""
    escaped = re.sub(r"[\[?]", r"[\g<0>]", fold(pattern))
    if found := [name for name in names if fnmatchcase(fold(name), escaped)] if "*" in pattern else [pattern]:
        return found
    raise Refusal(
        f"`items` in the study file has {pattern}, which matches no column.",
        details=f"The responses have: {listing(names, 12)}",
    )


def _surveyed(files: Sequence[Path], settings: ResponseSettings) -> Iterator[tuple[list[str], Verdict]]:
    """Of each table: every name that could be an item's, and those that seem to be."""
    for file in files:
        for unread in open_grids(file, settings, expected_headings((), settings), Faults()):
            grid, samples = sampled(unread, settings.codes)
            item, answer = find_answers(grid, samples, settings)
            if item is None or answer is None:
                yield _in_header(grid, samples, settings)
            else:
                yield _in_rows(grid, item)


def _in_rows(grid: Grid, item: int) -> tuple[list[str], Verdict]:
    """A name that hardly any row has may be a misspelling."""
    rows = Counter[str]()
    for batch in grid.batches:
        texts, places = encode(batch.columns[item])
        for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
            rows[tidy(text)] += count
    names, students = sorted(rows.keys() - {""}, key=naturally), max(rows.values(), default=0)
    items = _distinct([name for name in names if rows[name] > max(1, students // 100) or students < 3])
    return names, Verdict(list(items), [name for name in names if name not in items])


def _in_header(
    grid: Grid, samples: Sequence[Sample], settings: ResponseSettings
) -> tuple[list[str], Verdict]:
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
    taken |= {place for span in spans.values() for place in span.all}
    spare = {name: samples[place] for place, name in enumerate(grid.header) if name and place not in taken}
    items, doubtful = judge_columns(spare, {item: samples[span.mark or 0] for item, span in spans.items()})
    names = [name for name in _distinct(grid.header) if name in spans or name in spare]
    return names, Verdict([name for name in names if name in items], doubtful)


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
