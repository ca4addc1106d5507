"""Response files into a table with one row per student and sitting, and their cells into coded answers."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.faults import Faults
from warehouse.readers.formats.grids import encode
from warehouse.readers.layout.account import TableLayout
from warehouse.readers.layout.blocks import (
    Block,
    by_booklet,
    declared_codes,
    one_row_per_student,
    split_strings,
)
from warehouse.readers.layout.columns import Columns, Place, find_columns
from warehouse.readers.layout.pivot import Pivot
from warehouse.readers.layout.samples import ResponseTable, open_tables
from warehouse.readers.layout.survey import like_items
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
from warehouse.readers.scoring.out_of_range import out_of_range
from warehouse.readers.scoring.paper import BETWEEN_OPTIONS, Paper
from warehouse.readers.settings import MAX_ANSWERS, MAX_STUDENTS

ROW = pl.Schema({"place": pl.UInt32, "file": pl.UInt32, "row": pl.UInt32, "student_id": pl.String})
OUT_OF_RANGE = "looks like a code or a typing error among this item's marks"
FRACTION = (
    "may be a fraction, or a mark out of several: write the mark as a number, "
    "or set `max_score = 1` if it is a fraction of one mark"
)

Preparation = Callable[[ResponseTable], ResponseTable]  # rewrites a table before it is read


class Staging:
    """Holds what has been read. All is in memory, so no copy of the students is left on a disk."""

    def __init__(self, paper: Paper, prepare: Preparation | None = None) -> None:
        self.paper, self.settings, self.prepare = paper, paper.settings, prepare
        self.faults = Faults()
        self.coder = Coder(paper)
        self.tables: dict[str, TableLayout] = {}
        self.unused: dict[str, None] = {}  # columns, sheets and items that are not read
        self.like_items: dict[str, None] = {}
        self.id_heading = "student_id"

    def load(self, path: Path, skipped: Collection[Path] = ()) -> pl.DataFrame:
        """Gives a row per student and sitting, with the columns of `ROW` and of `Columns.people`."""
        roles = [f"group_{n}" for n in range(len(self.settings.groups))]
        roles += ["sitting"] if self.settings.sitting else []
        frames = [pl.DataFrame(schema={**ROW, **dict.fromkeys(roles, pl.String)})]
        for table in open_tables(path, skipped, self.paper.items, self.settings, self.faults):
            frames += map(self._added, self._blocks(self.prepare(table) if self.prepare else table))
        rows = pl.concat(frames, how="diagonal", rechunk=False)
        return rows if "booklet_sat" in rows else rows.with_columns(booklet_sat=pl.lit(None, pl.String))

    def note(self, rule: str, column: str | None, problem: str, rows: pl.DataFrame, *cells: str) -> None:
        """Reports staged rows. `cells` name the value at fault, and whatever `problem` has braces for."""
        for own in rows.sort("file", "row").partition_by("file"):
            file = list(self.tables)[own["file"][0]]
            self.faults.add(rule, file, own["row"], column, problem, *(own[name] for name in cells))

    def _blocks(self, table: ResponseTable) -> Iterator[Block]:
        columns, key = find_columns(table, self.paper), self.paper.key
        self._describe(table, columns)
        first_answer = min(min(span.all) for span in columns.spans) if columns.item is None else 0
        table = table.without_short_rows(self.faults, first_answer)
        table = table.for_columns(self.faults, columns.used, columns.labels, columns.about)
        codes = {place: dict(declared_codes(table, place, key)) for place in columns.cells}
        table = table.recoded({place: own for place, own in codes.items() if own})
        blocks = one_row_per_student(table, columns)
        if columns.item is not None:
            pivot = Pivot(table, columns, self.paper, self.faults)
            blocks = pivot.blocks()
            self.unused |= dict.fromkeys(pivot.others)
            self.like_items |= dict.fromkeys(pivot.others)
        has_strings = columns.item is None and columns.answer is not None
        found = dict.fromkeys(columns.items)
        for students in blocks:
            for block in by_booklet(students, key, self.faults):
                block = split_strings(block, key, self.faults) if has_strings else block
                found |= key.items if has_strings else dict.fromkeys(block.cells)
                yield block
        self.tables[table.label].items.extend(found)

    def _describe(self, table: ResponseTable, columns: Columns) -> None:
        def heading(place: Place | None) -> str | None:
            return table.header[place] if isinstance(place, int) else place

        answer, mark = columns.answer[:2] if columns.answer else (None, None)
        ids, used = [heading(each) or "" for each in columns.ids], columns.used
        booklet = columns.people.get("booklet_sat")
        named = heading(columns.item), heading(answer), heading(mark), heading(booklet)
        self.tables[table.label] = TableLayout([], ids, *named, table.encoding, table.delimiter)
        self.id_heading = " and ".join(ids) or "the first column"
        self.unused |= {name: None for place, name in enumerate(table.header) if name and place not in used}
        self.unused |= {f"sheet {each}": None for each in table.unread_sheets}
        self.like_items |= dict.fromkeys(like_items(table, columns))

    def _added(self, block: Block) -> pl.DataFrame:
        places = np.arange(self.coder.count, self.coder.count + len(block.rows), dtype=np.uint32)
        self.coder.add(block)
        if self.coder.count > MAX_STUDENTS or self.coder.count * len(self.paper.items) > MAX_ANSWERS:
            raise Refusal(
                f"The responses pass the limit of {MAX_STUDENTS:,} students, or that of {MAX_ANSWERS:,} "
                "students times items. Split the cohort, for example by region."
            )
        file = np.full(len(places), len(self.tables) - 1, np.uint32)
        people = {role: pl.Series(column, dtype=pl.String) for role, column in block.people.items()}
        return pl.DataFrame({"place": places, "file": file, "row": block.rows.astype(np.uint32), **people})


class Coder:
    """Codes the cells of each block. A cell that can be neither an answer nor a blank is a fault."""

    def __init__(self, paper: Paper) -> None:
        self.paper = paper
        self.books = {item: Codebook() for item in paper.items}
        self.blocks: dict[str, list[Codes]] = {item: [np.zeros(0, np.uint8)] for item in paper.items}
        self.origins: list[tuple[slice, Block]] = []  # each block, emptied of its cells, with its places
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
        places = slice(self.count, self.count + len(block.rows))
        self.origins.append((places, replace(block, rows=block.rows.astype(np.uint32), people={}, cells={})))
        self.count = places.stop

    def finish(self) -> dict[str, ItemAnswers]:
        """Gives the answers of every row, in the order of adding. No block can be added afterwards."""
        del self.code  # it refers back to the coder, which would then outlive its use
        return {
            item: ItemAnswers(book.texts, np.concatenate(self.blocks.pop(item)))
            for item, book in self.books.items()
        }

    def check(self, answers: Mapping[str, ItemAnswers], faults: Faults) -> None:
        """Reports the bad cells of every row, and refuses what only a setting can settle."""
        self._check_digits(answers)
        self._check_orders()
        doubted, booklets = out_of_range(answers, self.paper), {each.booklet for _, each in self.origins}
        for item in self.paper.counted:
            given = answers[item]
            problems = {each: dict(self._problems(item, given, each, doubted[item])) for each in booklets}
            for places, block in self.origins:
                codes, own = given.codes[places], problems[block.booklet]
                for rule in {rule for rule, *_ in own.values()}:
                    is_bad = np.isin(codes, [number for number in own if own[number][0] == rule])
                    rows, bad = block.cell_rows.get(item, block.rows)[is_bad], codes[is_bad]
                    cells, texts = (own[each][2] for each in bad), (own[each][1] for each in bad)
                    faults.add(rule, block.file, rows, item, "{}", cells, texts)

    def _check_digits(self, answers: Mapping[str, ItemAnswers]) -> None:
        """A code such as 9 must not take the place of a mark on a long scale."""
        for item, digit in sorted(each for each in self.digits if each[0] not in self.paper.annulled):
            marks = {mark for mark, _ in self.paper.file_marks(item, answers[item]).values()}
            if digit - 1 in marks and any(
                digit < mark < 60 for mark in marks
            ):  # 66 and above are other codes
                raise Refusal(
                    f"The study file makes {digit} a code, but the marks of {item} run past it. If it is "
                    f'a mark there, set `digits_are_marks = ["{item}"]`. If not, recode that item.'
                )

    def _check_orders(self) -> None:
        varied = {item for (item, _), orders in self.orders.items() if len(orders) > 1}
        items = [item for item in self.paper.counted if item in varied]
        if items and self.paper.settings.ordered is None:
            raise Refusal(
                f"Students give the options of the key to {listing(items)} in different orders. If the order "
                f"is what is asked, set `ordered = {json.dumps(items, ensure_ascii=False)}` under "
                "[responses] in the study file. If any order is right, set `ordered = []`."
            )

    def _problems(
        self, item: str, given: ItemAnswers, booklet: str, doubted: set[str]
    ) -> Iterator[tuple[int, tuple[str, str, str]]]:
        """Gives each bad answer's code, with the rule that it breaks, what is wrong, and the cell."""
        paper = self.paper
        for number, text in enumerate(given.texts, FIRST_ANSWER):
            answer, _, mark = text.rpartition(BESIDE)
            cell = (mark or answer).removeprefix(UNEXPLAINED).strip()
            if paper.is_disputed(booklet, item, text):
                yield number, ("disputed_marks", f"has the mark {mark}, which the key contradicts", answer)
            elif paper.meaning(booklet, item, text).kind == Kind.BAD or (text in doubted and cell.isalpha()):
                yield number, ("bad_cells", paper.problem(booklet, item, text), cell)
            elif text in doubted:
                yield number, ("bad_cells", FRACTION if "/" in cell else OUT_OF_RANGE, cell)

    def _column(self, block: Block, item: str) -> Codes:
        if item not in block.cells:
            return ItemAnswers.not_given(len(block.rows)).codes
        texts, places = encode(block.cells[item])
        texts = texts if item in block.paired else [text.replace(BESIDE, " ") for text in texts]
        return recoded(places, narrow([self.code(block.booklet, item, text) for text in texts]))

    def _code(self, booklet: str, item: str, text: str) -> int:
        paper = self.paper
        answer, chosen = paper.answer(booklet, item, text), paper.chosen(code(text))
        keys = map(paper.chosen, paper.keys(booklet, item))
        if len(chosen) > 1 and item not in paper.exact and chosen in keys:
            self.orders[item, str(answer)].add(BETWEEN_OPTIONS.sub("", code(text)))
        if isinstance(answer, Kind) and (digit := file_mark(text)[0] or 0) in range(1, 10):
            self.digits.add((item, int(digit)))
        return answer if isinstance(answer, Kind) else self.books[item].code(answer)

    def _mark_not_reached(self, codes: dict[str, Codes], order: Sequence[str]) -> None:
        """Recodes the blanks after a student's last attempt, in the order in which the items were set."""
        has_stopped: NDArray[np.bool_] = np.array(True)
        for item in reversed(order):
            own = codes[item]
            if item not in self.paper.annulled:
                has_stopped = has_stopped & (own < Kind.DOUBLE_MARKED) & (own != Kind.OMITTED)
            own[has_stopped & (own == Kind.BLANK)] = Kind.NOT_REACHED
