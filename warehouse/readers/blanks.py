"""Blanks that a setting explains: zeros that were not written, electives not chosen, and lost pages."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.readers.answers import FIRST_ANSWER, Codebook, ItemAnswers, narrow
from warehouse.readers.marker import known_items
from warehouse.readers.marks import Kind, file_mark
from warehouse.readers.outcomes import MarkedItem
from warehouse.readers.paper import Paper
from warehouse.readers.settings import Elective

Mask = NDArray[np.bool_]  # (students,)

FEWEST_BLANKS = 0.05  # of the cells, for them to be taken for zeros


def lacks_zeros(items: Mapping[str, ItemAnswers], paper: Paper) -> bool:
    """Whether those who answered have many blanks, and nobody has a mark of 0 or less."""
    counted = [items[item] for item in paper.counted if item in items]
    if paper.marker.keyed or not all(
        (file_mark(text)[0] or 0) > 0 for each in counted for text in each.given()
    ):
        return False
    answered = sum((each.codes >= FIRST_ANSWER for each in counted), np.zeros(1, np.uint16))
    blank = sum((each.codes == Kind.BLANK for each in counted), np.zeros(1, np.uint16))
    return bool(np.sum(blank, where=answered > 0) > FEWEST_BLANKS * int(np.sum(answered)))


def with_zeros_restored(
    items: dict[str, ItemAnswers], rows: pl.DataFrame, paper: Paper
) -> dict[str, ItemAnswers]:
    """If blanks are wrong and no zero is written, a row of blanks is a score of 0. Otherwise empty."""
    if paper.settings.blank != "wrong" or not lacks_zeros(items, paper):
        return {}
    places, restored = rows["place"].to_numpy(), dict(items)
    booklets = (
        rows["booklet"].rank("dense").fill_null(0).to_numpy()
        if "booklet" in rows.columns
        else np.zeros_like(places)
    )
    for item in (each for each in paper.counted if each not in _electives(paper)):
        book, own = Codebook(items[item].texts), items[item].codes[places]
        zero = narrow([book.code("0")])
        is_in_booklet = (np.bincount(booklets, own >= FIRST_ANSWER) > 0).take(booklets) | (not booklets.any())
        codes = items[item].codes.astype(zero.dtype)
        codes[places[is_in_booklet & (own == Kind.BLANK)]] = zero
        restored[item] = ItemAnswers(book.texts, codes)
    return restored


def not_given(marked: Mapping[str, MarkedItem], paper: Paper) -> dict[str, Mask]:
    """By item: the students for whom it does not count, as `lost_pages` or `electives` says."""
    outside: dict[str, Mask] = {}
    for page in paper.settings.lost_pages:
        items = [item for item in known_items("lost_pages", page, paper.items) if item in marked]
        is_lost = np.all([marked[item].outcomes == Kind.BLANK for item in items], axis=0)
        outside |= {item: outside.get(item, False) | is_lost for item in items}
    for elective in paper.settings.electives:
        outside |= {item: outside.get(item, False) | own for item, own in _unchosen(elective, marked, paper)}
    return outside


def options_of(elective: Elective, paper: Paper) -> list[list[str]]:
    """The counted items of each question that could be chosen."""
    named = (
        known_items("electives", [each] if isinstance(each, str) else each, paper.items)
        for each in elective.items
    )
    return [own for items in named if (own := [item for item in items if item not in paper.annulled])]


def _electives(paper: Paper) -> set[str]:
    return {
        item for each in paper.settings.electives for option in options_of(each, paper) for item in option
    }


def _unchosen(
    elective: Elective, marked: Mapping[str, MarkedItem], paper: Paper
) -> Iterator[tuple[str, Mask]]:
    """Of too many attempts the best count. With too few, the first of the others count, as skipped."""
    options = options_of(elective, paper)
    merit = [
        np.where(
            np.any([marked[item].outcomes >= Kind.DOUBLE_MARKED for item in option], axis=0),
            np.nansum([marked[item].earned() for item in option], axis=0),
            -np.inf,
        )
        for option in options
    ]
    ranks = np.argsort(np.argsort(-np.array(merit), axis=0, kind="stable"), axis=0)
    for option, rank in zip(options, ranks, strict=True):
        yield from ((item, rank >= elective.choose) for item in option)
