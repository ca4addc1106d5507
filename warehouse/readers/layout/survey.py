"""Finding a paper's items in the response files, before any answer is read."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import encode
from warehouse.readers.formats.opening import check_settings
from warehouse.readers.formats.sources import response_files
from warehouse.readers.layout.blocks import people_in
from warehouse.readers.layout.columns import (
    Columns,
    check_orientation,
    find_answers,
    find_columns,
    find_people,
)
from warehouse.readers.layout.pivot import is_rare_item
from warehouse.readers.layout.samples import ID_HEADINGS, ColumnSample, ResponseTable, open_tables
from warehouse.readers.layout.spans import MARK_WORD, TOP_WORD, find_spans, names_marks, plainest
from warehouse.readers.names import fold, listing, naturally, number, tidy
from warehouse.readers.scoring.paper import Paper, known_items
from warehouse.readers.settings import MAX_ITEMS, ResponseSettings
from warehouse.readers.tables.keys import EVERYONE, NO_KEY, Key, accepted_answers, read_key

TOTAL = re.compile(r"total( (score|marks?|points))?|总分")
# Set by judgement. A column that they leave in doubt is asked about.
LOW_TOP = 5  # marks: no kind of question is doubted for being worth this many
HIGHEST_TOP = 100  # marks: a column with larger values is no item
LIKE_A_TOTAL = 0.97  # a column that correlates so well with the sum of the items is their total

Samples = Mapping[str, ColumnSample]  # by heading


class _Found(NamedTuple):
    """The names that one table offers as items."""

    items: Sequence[str]
    doubtful: Sequence[str]
    names: Sequence[str]  # all that could be items, without the marks that go beside an answer
    headings: Sequence[str] = ()


def find_paper(
    path: Path,
    listed: Sequence[str],
    key: Path | Key,
    settings: ResponseSettings,
    skipped: Collection[Path] = (),
) -> Paper:
    """The items are all that the Q-matrix (`listed`), the `items` setting or the key names."""
    check_settings(response_files(path, skipped), settings)
    surveys = map(_survey, open_tables(path, skipped, (), settings, Faults()))  # read only if they are needed
    found = [*surveys] if any("*" in each for each in settings.items) else []
    items = _distinct([*listed, *(name for each in settings.items for name in _matching(each, found))])
    if isinstance(key, Path):
        key = read_key(key, items, settings.tables_encoding, settings.case_sensitive)
    named = _distinct([*items, *key.items])
    items = named or _inferred([*surveys])
    if len(items) > MAX_ITEMS:
        raise Refusal(f"The paper has {len(items):,} items. The limit is {MAX_ITEMS:,}.")
    if settings.key_row:  # `correct_from` waits until it is known which items have a key
        key = key_in_rows(path, Paper(items, key, settings.model_copy(update={"correct_from": {}})), skipped)
    annulled = {*known_items("annulled", settings.annulled, items), *key.annulled}
    if len(annulled) == len(items):
        raise Refusal("Every item is annulled.")
    return Paper(items, key, settings, frozenset(annulled), is_inferred=not named)


def key_in_rows(path: Path, paper: Paper, skipped: Collection[Path] = ()) -> Key:
    """Reads the key from the rows whose id is `key_row`. They must agree, and with any key given."""
    label, keys = paper.settings.key_row, [paper.key] if paper.key.keyed else []
    for cells, samples in _key_rows(open_tables(path, skipped, paper.items, paper.settings, Faults()), paper):
        numbered = [item for item in cells if number(cells[item]) is not None and samples[item].holds_marks]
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


def _key_rows(
    tables: Iterable[ResponseTable], paper: Paper
) -> Iterator[tuple[dict[str, str], dict[str, ColumnSample]]]:
    """Gives the cells of each row whose id is `key_row`, and samples of their columns, by item."""
    for table in tables:
        columns = find_columns(table, paper)
        places = {item: span.answer for item, span in columns.items.items()}
        for batch in table.batches if places else ():
            ids = people_in(batch, table, columns)["student_id"].fill_null("")
            for row in np.flatnonzero(pc.equal(ids, paper.settings.key_row)):
                cells = {item: tidy(batch.columns[place][row].as_py()) for item, place in places.items()}
                yield cells, {item: table.samples[place] for item, place in places.items()}


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(fold(name), name)
    return tuple(first.values())


def _matching(pattern: str, surveys: Sequence[_Found]) -> list[str]:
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


def _survey(table: ResponseTable) -> _Found:
    """With a row per answer, the items are the names in the rows, except a total and any very rare one."""
    item, answer = find_answers(table)
    if item is None or answer is None:
        check_orientation(table, ())
        return _in_header(table)
    rows = Counter[str]()
    for batch in table.batches:
        texts, places = encode(batch.columns[item])
        for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
            rows[tidy(text)] += count
    names, students = sorted(rows.keys() - {""}, key=naturally), max(rows.values(), default=0)
    doubtful = [name for name in names if is_rare_item(rows[name], students) or TOTAL.fullmatch(fold(name))]
    return _Found([name for name in names if name not in doubtful], doubtful, names)


def _in_header(table: ResponseTable) -> _Found:
    """An answer with a mark beside it is surely an item, unless the mark is the total of the others."""
    header, samples = table.header, table.samples
    ids = [table.find(name) for name in table.settings.ids] or [table.find(*ID_HEADINGS)]
    taken = {each for each in (*ids, *find_people(table, NO_KEY).values()) if isinstance(each, int)}
    uses = Counter(zip(header, table.subheadings, strict=True))
    leading = [
        name
        for (place, name), subheading in zip(enumerate(header), table.subheadings, strict=True)
        if name and place not in taken and uses[name, subheading] == 1 and samples[place].variety > 1
        if not names_marks(" ".join(re.findall(r"[^\W\d]+", fold(name))))
        and not re.fullmatch(r"\d+[.,]0+", name)
    ]
    spans = find_spans(table, plainest(_distinct(leading)), taken)
    paired = {item: samples[span.mark] for item, span in spans.items() if span.mark is not None}
    half = np.nansum([each.marks for each in paired.values()], axis=0) / 2  # what a total among them equals
    paired = {item: own for item, own in paired.items() if own.variety <= LOW_TOP or not _equals(own, half)}
    taken |= {place for item in paired for place in spans[item].all}
    spare = {name: samples[place] for place, name in enumerate(header) if name and place not in taken}
    items, doubtful = _judge(spare, paired)
    names = [name for name in _distinct(header) if name in paired or name in spare]
    return _Found([name for name in names if name in items], doubtful, names, header)


def _equals(sample: ColumnSample, total: NDArray[np.float64]) -> bool:
    return np.allclose(np.nan_to_num(sample.marks), total)


def _inferred(surveys: Sequence[_Found]) -> tuple[str, ...]:
    items = _distinct([name for each in surveys for name in each.items])
    doubtful = _distinct([*items, *(name for each in surveys for name in each.doubtful)])[len(items) :]
    advice = 'List the items in the study file, as in `items = ["q*", "essay"]` under [responses]'
    if not items:
        raise Refusal(f"No columns are plainly items. {advice}, or give a key or a Q-matrix.")
    if doubtful:
        raise Refusal(
            f"These columns may or may not be items: {listing(doubtful, 20)}. Those that plainly are: "
            f"{listing(items, 4)}. {advice}, or name the other columns in `groups`."
        )
    return items


def _judge(columns: Samples, sure: Samples) -> tuple[list[str], list[str]]:
    """Gives the items, which are numbered alike and hold marks, and any other column that could be one."""
    columns, families = {**sure, **columns}, defaultdict(list)
    for name, sample in columns.items():
        families[_shape(name)].append(sample)
    tops = {
        shape: median(float(np.nanmax(each.marks, initial=0)) for each in own)
        for shape, own in families.items()
        if "#" in shape and 1 < len(own) <= 2 * sum(map(_holds_answers, own))
    }
    usual = min(tops, key=lambda shape: (-len(families[shape]), len(shape), tops[shape]), default="")
    kinds = [
        shape
        for shape, top in tops.items()
        if top <= max(LOW_TOP, tops[usual])
        and not any(f" {other} " in f" {shape} " for other in tops.keys() - {shape})
    ]
    items = [name for name in columns if name in sure or _shape(name) in kinds]
    total = np.nansum([columns[name].marks for name in items], axis=0)
    others = {name: each for name, each in columns.items() if name not in items}
    if any(TOTAL.fullmatch(fold(name)) and _equals(each, total) for name, each in others.items()):
        return items, []  # by the file's own sum, nothing else counts
    return items, [name for name, each in others.items() if _could_be_item(each, total)]


def like_items(table: ResponseTable, columns: Columns) -> list[str]:
    """Names the unused columns that might have been meant to count."""
    found = {item: table.samples[span.mark or span.answer] for item, span in columns.items.items()}
    taken = {*columns.about, *(place for span in columns.spans for place in span.all)}
    spare = {name: table.samples[at] for at, name in enumerate(table.header) if name and at not in taken}
    varied = {name: each for name, each in spare.items() if found and each.variety > 1}
    items, doubtful = _judge(varied, found) if varied else ([], [])
    totals = [name for name in doubtful if TOP_WORD.search(fold(name)) or MARK_WORD.fullmatch(fold(name))]
    return [name for name in varied if name in items or (name in doubtful and name not in totals)]


def _shape(name: str) -> str:
    """Reduces a heading to its numbering scheme, which `b3.1`, `b12`, `b7a` and `b8: Ratios` share."""
    return re.sub(r"\d+([., ]\d+|\(\w{1,3}\))*([a-z]\b)?(: .*)?", "#", fold(name))


def _holds_answers(sample: ColumnSample) -> bool:
    return sample.holds_marks or sample.holds_options or not sample.variety


def _could_be_item(sample: ColumnSample, total: NDArray[np.float64]) -> bool:
    """A column of marks could be an item, unless it is a constant, a serial number, an age or a total."""
    is_known = np.isfinite(sample.marks)
    seen = np.unique(sample.marks[is_known])
    if not sample.holds_marks or len(seen) < 2 or seen[-1] > HIGHEST_TOP:
        return False
    if np.array_equal(seen[:20], np.arange(20) + seen[0]) and len(seen) == is_known.sum():
        return False
    if seen[0] > max(LOW_TOP, 0.7 * seen[-1]) or (seen.round(2) != seen).sum() > 50:
        return False
    if not np.ndim(total) or not total[is_known].std():
        return True
    return bool(abs(np.corrcoef(sample.marks[is_known], total[is_known])[0, 1]) < LIKE_A_TOTAL)
