"""Finding a paper's items in the response files, before any answer is read."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from warehouse.errors import Refusal
from warehouse.readers.columns import expected_headings, spare_columns
from warehouse.readers.faults import Faults
from warehouse.readers.formats import open_grids
from warehouse.readers.items import Cells, judge_columns, matching
from warehouse.readers.keys import NO_KEY, read_key
from warehouse.readers.marks import known_items
from warehouse.readers.names import fold, listing
from warehouse.readers.paper import Paper
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.sources import response_files


def find_paper(
    responses: Path,
    listed: Sequence[str],
    key_file: Path | None,
    settings: ResponseSettings,
    skipped: Collection[Path] = (),
) -> Paper:
    """The items are all that the Q-matrix (`listed`), the `items` setting or the key names."""
    files = students_files(responses, skipped)
    has_wildcards = any("*" in each for each in settings.items)
    headings = [name for columns, _ in _tables(files, settings) for name in columns] if has_wildcards else []
    items = _distinct([*listed, *matching(settings.items, headings)])
    key = read_key(key_file, items, settings.tables_encoding) if key_file else NO_KEY
    items = _distinct([*items, *key.items])
    is_inferred = not items
    items = items or _inferred(files, settings)
    annulled = {*known_items("annulled", settings.annulled, items), *key.annulled}
    if len(annulled) == len(items):
        raise Refusal("Every item is annulled.")
    return Paper(items, key, settings, frozenset(annulled), is_inferred)


def students_files(path: Path, skipped: Collection[Path]) -> list[Path]:
    """`skipped` are the study's other files, which may lie in the folder too."""
    others = {file.resolve() for file in skipped} - {path.resolve()}
    return [file for file in response_files(path) if file.resolve() not in others]


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(fold(name), name)
    return tuple(first.values())


def _tables(files: Sequence[Path], settings: ResponseSettings) -> Iterator[tuple[dict[str, Cells], bool]]:
    for file in files:
        for grid in open_grids(file, settings, expected_headings((), settings), Faults()):
            yield spare_columns(grid, settings)


def _inferred(files: Sequence[Path], settings: ResponseSettings) -> tuple[str, ...]:
    items, doubtful = list[str](), list[str]()
    for columns, are_items in _tables(files, settings):
        verdict = judge_columns(columns, settings.codes)
        items += columns if are_items else verdict.items
        doubtful += [] if are_items else verdict.doubtful
    doubtful = [name for name in _distinct(doubtful) if fold(name) not in map(fold, items)]
    advice = 'List the items in the study file, as in `items = ["q*", "essay"]` under [responses]'
    if not items:
        raise Refusal(f"No columns are plainly items. {advice}, or give a key or a Q-matrix.")
    if doubtful:
        raise Refusal(
            f"These columns may or may not be items: {listing(doubtful, 20)}. Those that plainly are: "
            f"{listing(_distinct(items), 4)}. {advice}, or name the other columns in `groups`."
        )
    return _distinct(items)
