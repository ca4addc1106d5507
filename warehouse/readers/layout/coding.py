"""From blocks of cells to coded answers. A cell that can be neither an answer nor a blank is a fault."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults, FileFault
from warehouse.readers.formats.grids import encode
from warehouse.readers.layout.blocks import Block
from warehouse.readers.names import code, listing
from warehouse.readers.scoring.answers import (
    BESIDE,
    FIRST_ANSWER,
    UNEXPLAINED,
    Codebook,
    Codes,
    ItemAnswers,
    Kind,
    file_mark,
    narrow,
    recoded,
)
from warehouse.readers.scoring.marker import BETWEEN_OPTIONS, Paper
from warehouse.readers.scoring.out_of_range import out_of_range

OUT_OF_RANGE = "looks like a code or a slip among this item's marks"
FRACTION = (
    "may be a fraction, or a mark out of several: write the mark as a number, "
    "or set `max_score = 1` if it is a fraction of one mark"
)


@dataclass(frozen=True)
class Origin:
    """Where a block's cells were."""

    file: str
    booklet: str
    places: slice  # among all the rows added
    rows: NDArray[Any]
    cell_rows: Mapping[str, NDArray[Any]]


class Coder:
    def __init__(self, paper: Paper) -> None:
        self.paper = paper
        self.books = {item: Codebook() for item in paper.items}
        self.blocks: dict[str, list[Codes]] = {item: [np.zeros(0, np.uint8)] for item in paper.items}
        self.origins: list[Origin] = []
        self.count = 0
        self.digits: set[tuple[str, int]] = set()  # by item, those that were taken for codes
        self.orders = defaultdict[tuple[str, str], set[str]](set)  # in which a key's options were given
        self.code = lru_cache(2**16)(self._code)

    def add(self, block: Block) -> None:
        codes = {item: self._column(block, item) for item in self.paper.items}
        if self.paper.settings.trailing_blanks == "not_reached":
            key = self.paper.key
            order = key.booklets.get(block.booklet, {}) if key.has_booklets else block.cells
            self._mark_not_reached(codes, [item for item in order if item in codes])
        for item, own in codes.items():
            self.blocks[item].append(own)
        places, rows = slice(self.count, self.count + len(block.rows)), block.rows.astype(np.uint32)
        self.origins.append(Origin(block.file, block.booklet, places, rows, block.cell_rows))
        self.count = places.stop

    def finish(self) -> dict[str, ItemAnswers]:
        """Of every row, in the order in which they were added. No more can be."""
        del self.code  # it refers back to the coder, which would then outlive its use
        return {
            item: ItemAnswers(book.texts, np.concatenate(self.blocks.pop(item)))
            for item, book in self.books.items()
        }

    def check(self, answers: Mapping[str, ItemAnswers], faults: Faults) -> None:
        """`answers` are of every row."""
        self._check_digits(answers)
        self._check_orders()
        doubted, booklets = out_of_range(answers, self.paper), {each.booklet for each in self.origins}
        for item in self.paper.counted:
            given = answers[item]
            problems = {each: dict(self._problems(item, given, each, doubted[item])) for each in booklets}
            for origin in (each for each in self.origins if problems[each.booklet]):
                codes, own = given.codes[origin.places], problems[origin.booklet]
                rows = origin.cell_rows.get(item, origin.rows)
                for rule in {rule for rule, *_ in own.values()}:
                    bad = np.flatnonzero(np.isin(codes, [number for number in own if own[number][0] == rule]))
                    listed = (
                        FileFault(rule, origin.file, int(rows[p]), item, *own[codes[p]][1:]) for p in bad
                    )
                    faults.add(listed, len(bad))

    def _check_digits(self, answers: Mapping[str, ItemAnswers]) -> None:
        """A code such as 9 must not take the place of a mark on a long scale."""
        for item, digit in sorted(self.digits):
            marks = {
                file_mark(text)[0] or 0
                for text in answers[item].given()
                if BESIDE in text or item not in self.paper.marker.keyed
            }
            if (
                item not in self.paper.annulled
                and digit - 1 in marks
                and any(digit < mark < 60 for mark in marks)
            ):
                raise Refusal(
                    f"The study file makes {digit} a code, but the marks of {item} run past it. If it is "
                    f'a mark there, set `digits_are_marks = ["{item}"]`. If not, recode that item.'
                )

    def _check_orders(self) -> None:
        varied = {item for (item, _), orders in self.orders.items() if len(orders) > 1}
        if self.paper.settings.ordered is None and (
            items := [each for each in self.paper.counted if each in varied]
        ):
            raise Refusal(
                f"Students give the options of the key to {listing(items)} in different orders. If the order "
                f"is what is asked, set `ordered = {json.dumps(items, ensure_ascii=False)}` under "
                "[responses] in the study file. If any order is right, set `ordered = []`."
            )

    def _problems(
        self, item: str, given: ItemAnswers, booklet: str, doubted: set[str]
    ) -> Iterator[tuple[int, tuple[str, str, str]]]:
        """By code: the rule that it breaks, what is wrong with it, and the cell."""
        marker = self.paper.marker
        for number, text in enumerate(given.texts, FIRST_ANSWER):
            answer, _, mark = text.rpartition(BESIDE)
            cell = (mark or answer).removeprefix(UNEXPLAINED).strip()
            if marker.is_disputed(booklet, item, text):
                yield number, ("disputed_marks", f"has the mark {mark}, which the key contradicts", answer)
            elif marker.meaning(booklet, item, text).kind == Kind.BAD or (text in doubted and cell.isalpha()):
                yield number, ("bad_cells", marker.problem(booklet, item, text), cell)
            elif text in doubted:
                yield number, ("bad_cells", FRACTION if "/" in cell else OUT_OF_RANGE, cell)

    def _column(self, block: Block, item: str) -> Codes:
        if item not in block.cells:
            return ItemAnswers.not_given(len(block.rows)).codes
        texts, places = encode(block.cells[item])
        texts = texts if item in block.paired else [text.replace(BESIDE, " ") for text in texts]
        return recoded(places, narrow([self.code(block.booklet, item, text) for text in texts]))

    def _code(self, booklet: str, item: str, text: str) -> int:
        marker = self.paper.marker
        answer, chosen = marker.answer(booklet, item, text), marker.chosen(code(text))
        if (
            len(chosen) > 1
            and item not in marker.exact
            and chosen in map(marker.chosen, marker.keys(booklet, item))
        ):
            self.orders[item, str(answer)].add(BETWEEN_OPTIONS.sub("", code(text)))
        if isinstance(answer, Kind) and (digit := file_mark(text)[0] or 0) in range(1, 10):
            self.digits.add((item, int(digit)))
        return answer if isinstance(answer, Kind) else self.books[item].code(answer)

    def _mark_not_reached(self, codes: dict[str, Codes], order: Sequence[str]) -> None:
        """The blanks after a student's last attempt, in the order in which the items were set."""
        has_stopped: NDArray[np.bool_] = np.array(True)
        for item in reversed(order):
            own = codes[item]
            if item not in self.paper.annulled:
                has_stopped = has_stopped & (own < Kind.DOUBLE_MARKED) & (own != Kind.OMITTED)
            own[has_stopped & (own == Kind.BLANK)] = Kind.NOT_REACHED
