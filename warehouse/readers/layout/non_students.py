"""Rows that are not students: keys, maxima, means and footers. They are unlike the others."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.formats.headers import shape
from warehouse.readers.names import code
from warehouse.readers.scoring.answers import FIRST_ANSWER, ItemAnswers, Kind, file_mark
from warehouse.readers.scoring.marker import Paper
from warehouse.readers.tables.keys import EVERYONE

NUMBERED = r"[0-9@]"  # an id that is not just words
PLACEHOLDER = r"^(00+|9999+)$"  # what a scanner calls the key's sheet
SUMMARY = (  # needed only where ids are names
    r"(?i)^((answer )?key|answers?|totals?|sum|mean|average|max(imum)? (score|mark|point)s?|maximum"
    r"|答案|合计|满分)$"
)
MOST_OUTSIDERS = 10_000


@dataclass(frozen=True)
class Suspect:
    place: int
    id: str | None
    is_labelled: bool  # its id is missing or unlike the students'
    values: str  # foreign, perfect, zero, empty or ordinary


def find_outsiders(rows: pl.DataFrame, answers: Mapping[str, ItemAnswers], paper: Paper) -> dict[int, bool]:
    """By place: whether the row is surely no student's, or only may be."""
    values, ids = _Values({item: answers[item] for item in paper.counted}, paper), pl.col("student_id")
    is_foreign = pl.col("place").is_in(values.foreign.tolist())
    usual = rows.gather_every(1 + rows.height // 2_000).filter(~is_foreign)["student_id"].drop_nulls()
    usual = usual[len(usual) // 4 : len(usual) - len(usual) // 4]
    are_numbered = usual.str.contains(NUMBERED).sum() > 0.9 * len(usual)
    is_word = ~ids.str.contains(NUMBERED).fill_null(False) if are_numbered else ids.str.contains(SUMMARY)
    suspects = rows.with_columns(is_word=is_word.fill_null(False)).filter(
        pl.col("is_word") | ids.str.contains(PLACEHOLDER) | is_foreign
    )
    if not 0 < suspects.height <= min(MOST_OUTSIDERS, rows.height // 2):
        return {}
    shapes = {shape(each) for each in usual} if are_numbered else None
    verdicts: dict[int, bool] = {}
    for run, is_at_edge in _runs(rows, suspects):
        own = [_suspect(row, values, shapes, is_at_edge) for row in run]
        verdicts |= _verdicts(own, is_at_edge)
    return verdicts


def _runs(rows: pl.DataFrame, suspects: pl.DataFrame) -> Iterator[tuple[list[dict[str, Any]], bool]]:
    """Suspects with no student between them, from the students outwards, and whether they end their file."""
    order = rows.select("place", "file", "row").sort("file", "row").with_row_index("rank")
    order = order.with_columns(
        first=pl.col("file").is_first_distinct(), last=pl.col("file").is_last_distinct()
    )
    ranked = suspects.join(order.drop("file", "row"), "place").sort("rank")
    for run in ranked.with_columns(run=pl.col("rank") - pl.int_range(pl.len())).partition_by("file", "run"):
        yield (
            (run.reverse() if run["first"].any() else run).to_dicts(),
            run["first"].any() or run["last"].any(),
        )


def _suspect(row: Mapping[str, Any], values: "_Values", shapes: set[str] | None, is_at_edge: bool) -> Suspect:
    """Where ids are names, or there are none, a row's place must stand in for its label."""
    kind = values.of(row["place"], code(row.get("booklet") or ""))
    is_unlike = is_at_edge if shapes is None else shape(row["student_id"] or "") not in shapes
    return Suspect(row["place"], row["student_id"], row["is_word"] or (kind == "foreign" and is_unlike), kind)


def _verdicts(run: Sequence[Suspect], is_at_edge: bool) -> dict[int, bool]:
    """A labelled row is sure by its own values, or by lying beyond one that is."""
    has_foreign = any(each.is_labelled and each.values == "foreign" for each in run)
    is_apart, is_beyond, verdicts = is_at_edge or has_foreign, False, {}
    for each in run:
        is_named = bool(re.match(SUMMARY, each.id or ""))
        if not each.is_labelled:
            if each.values == "foreign" or (each.values == "perfect" and is_at_edge):
                verdicts[each.place] = False
        elif is_apart or is_named:
            is_sure = each.values in ("foreign", "perfect") or (each.values == "zero" and has_foreign)
            is_beyond |= is_sure
            if is_beyond or each.values == "empty" or each.id:  # otherwise it is refused for having no id
                verdicts[each.place] = is_beyond or each.values == "empty"
    return verdicts


class _Values:
    """How rows' answers compare with everyone's."""

    def __init__(self, items: Mapping[str, ItemAnswers], paper: Paper) -> None:
        self.items, self.paper = items, paper
        self.is_odd = {item: self._odd_codes(item) for item in items}
        self.marks: dict[str, dict[str, NDArray[np.float64]]] = {}
        odd = [self.is_odd[item].take(each.codes) for item, each in items.items() if self.is_odd[item].any()]
        counts = np.sum(odd, axis=0, dtype=np.uint16)
        places = np.flatnonzero(counts > 1)
        cells = np.array([each.codes[places] for each in items.values()])
        self.foreign = places[2 * np.take(counts, places) >= (cells >= FIRST_ANSWER).sum(axis=0)]

    def of(self, place: int, booklet: str) -> str:
        codes = {
            item: each.codes[place] for item, each in self.items.items() if each.codes[place] >= FIRST_ANSWER
        }
        texts = {self.items[item].texts[own - FIRST_ANSWER] for item, own in codes.items()}
        if not codes:
            return "empty"
        if place in self.foreign:  # one word throughout is a code for an absentee
            return "foreign" if len(texts) > 1 or file_mark(texts.pop())[0] is not None else "ordinary"
        marks = self._marks(booklet if self.paper.key.has_booklets else EVERYONE)
        tops = {item: np.nanmax(marks[item], where=~self.is_odd[item], initial=1e-9) for item in codes}
        if len(codes) > 2 and all(marks[item][own] >= tops[item] for item, own in codes.items()):
            return "perfect"
        return "zero" if all(marks[item][own] == 0 for item, own in codes.items()) else "ordinary"

    def _marks(self, booklet: str) -> dict[str, NDArray[np.float64]]:
        if booklet not in self.marks:
            self.marks[booklet] = {
                item: np.array([each.mark for each in self.paper.by_code(item, given, booklet)])
                for item, given in self.items.items()
            }
        return self.marks[booklet]

    def _odd_codes(self, item: str) -> NDArray[np.bool_]:
        """Rare answers that are neither options nor small whole marks, unless most answers are such."""
        given, marker = self.items[item], self.paper.marker
        is_odd = (given.counts <= max(2, len(given.codes) / 200)) & (given.counts > 0)
        is_odd[:FIRST_ANSWER] = False
        booklet = next((name for name, form in self.paper.key.booklets.items() if item in form), EVERYONE)
        for each in np.flatnonzero(is_odd):
            text = given.texts[each - FIRST_ANSWER]
            is_bad = marker.meaning(booklet, item, text).kind == Kind.BAD
            is_odd[each] = is_bad or file_mark(text)[0] not in (None, *range(-1, 10))
        return is_odd & bool(3 * given.counts[is_odd].sum() <= given.counts[FIRST_ANSWER:].sum())
