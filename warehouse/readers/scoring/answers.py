"""What each student gave for each item, before any of it is scored: kinds of cell, marks and codes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.readers.names import number

SEPARATOR = "\x1f"  # no stored answer holds it
BESIDE = "\x1e"  # parts an answer from the mark that the file gave it
LARGEST_MARK = 1_000  # unless `max_score` says more; by judgement, a larger number is an id or a code


class Kind(IntEnum):
    """What a cell holds. The first five are the ways to give no answer."""

    BLANK = 0
    OMITTED = 1
    NOT_REACHED = 2
    NOT_ADMINISTERED = 3
    DOUBLE_MARKED = 4  # from here on, a student who has one was present
    BAD = 5
    MARKED = 6


Codes = NDArray[Any]  # unsigned, and no wider than they need be
NO_ANSWERS = [kind for kind in Kind if kind < Kind.BAD]
FIRST_ANSWER = len(NO_ANSWERS)
STANDING_FOR = {kind: f"#{kind.name}!" for kind in NO_ANSWERS}  # in place of a file's own missing codes
UNEXPLAINED = "#MISSING!"  # goes before a missing code whose meaning is not known


def written_mark(text: str) -> tuple[float | None, float | None]:
    """Parses `2,5` or `2.50 / 4` into the mark, and the most that the cell says can be earned."""
    earned, slash, possible = text.partition("/")
    mark, top = number(earned), number(possible)
    if mark is None or not abs(mark) < 1e9 or (slash and not (top and mark <= top)):
        return None, None
    return round(mark, 6) + 0.0, top


def file_mark(answer: str) -> tuple[float | None, float | None]:
    """Parses the mark of a stored answer that is a mark, or has one beside it."""
    return written_mark(answer.rpartition(BESIDE)[2])


@dataclass(frozen=True, eq=False)
class ItemAnswers:
    """Every student's answer to one item. The first codes are `NO_ANSWERS`, and the others index `texts`."""

    texts: tuple[str, ...]
    codes: Codes  # (students,)

    @classmethod
    def not_given(cls, students: int) -> Self:
        return cls((), np.full(students, Kind.NOT_ADMINISTERED, np.uint8))

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The number of students with each code."""
        return tally(self.codes, FIRST_ANSWER + len(self.texts))

    def given(self) -> list[str]:
        """Lists the answers that some student still has."""
        return [text for text, count in zip(self.texts, self.counts[FIRST_ANSWER:], strict=True) if count]

    def followed_by(self, other: Self) -> Self:
        book = Codebook(self.texts)
        codes = narrow([*range(FIRST_ANSWER), *map(book.code, other.texts)]).take(other.codes)
        return type(self)(book.texts, np.concatenate([self.codes, codes]))


@dataclass(frozen=True, eq=False)
class Answers:
    students: pl.DataFrame  # student_id, booklet_sat, weight and the groups
    items: Mapping[str, ItemAnswers]
    origins: pl.DataFrame | None = None  # each student's `file` (with its sheet) and `row`, if just read

    def take(self, places: NDArray[Any]) -> Self:
        origins = None if self.origins is None else self.origins[places]
        return type(self)(self.students[places], taken(self.items, places), origins)

    def by_id(self) -> Self:
        """Sorts the students by id, as the stored tables are sorted."""
        ids = self.students["student_id"]
        return self if ids.is_sorted() else self.take(ids.arg_sort().to_numpy().astype(np.intp))

    def of(self, item: str) -> ItemAnswers:
        return self.items.get(item) or ItemAnswers.not_given(self.students.height)

    def amended(self, late: Self) -> Self:
        """Adds the late students, each in place of any who has the same id."""
        is_replaced = self.students["student_id"].is_in(late.students["student_id"].implode())
        kept = self.take(np.flatnonzero(~is_replaced.to_numpy()))
        items = {item: kept.of(item).followed_by(late.of(item)) for item in {**self.items, **late.items}}
        return type(self)(pl.concat([kept.students, late.students], how="diagonal_relaxed"), items)


class Codebook:
    """Numbers one item's answers as they turn up."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._codes = {text: code for code, text in enumerate(texts, FIRST_ANSWER)}

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(self._codes)

    def code(self, text: str) -> int:
        return self._codes.setdefault(text, FIRST_ANSWER + len(self._codes))


def taken(items: Mapping[str, ItemAnswers], places: NDArray[Any]) -> dict[str, ItemAnswers]:
    return {item: ItemAnswers(each.texts, each.codes.take(places)) for item, each in items.items()}


def narrow(codes: list[int]) -> Codes:
    return np.array(codes, np.min_scalar_type(max(codes, default=0)))


def tally(codes: Codes, size: int) -> NDArray[np.int64]:
    """Counts each code. For a few codes, a pass for each is quicker than `bincount`, which widens them."""
    if size > 16:
        return np.bincount(codes, minlength=size)
    return np.array([np.count_nonzero(codes == code) for code in range(size)], np.int64)


def recoded(codes: Codes, by_code: Codes) -> Codes:
    """Gives `by_code[codes]`. Single bytes go through `bytes.translate`, which is several times faster."""
    if codes.dtype == by_code.dtype == np.uint8 and len(by_code) <= 256:
        return np.frombuffer(bytearray(codes).translate(by_code.tobytes().ljust(256)), np.uint8)
    return by_code.take(codes)


def as_strings(characters: NDArray[np.uint8]) -> Any:
    """Converts (rows, width) ASCII characters to an Arrow array of texts."""
    offsets = np.arange(len(characters) + 1, dtype=np.int64) * characters.shape[1]
    content = pa.py_buffer(np.ascontiguousarray(characters).ravel())
    return pa.LargeStringArray.from_buffers(len(characters), pa.py_buffer(offsets), content)


def as_characters(strings: pl.Series, width: int) -> NDArray[np.uint8]:
    """Reverses `as_strings`."""
    characters = strings.cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, width))
    return characters.to_numpy().reshape(len(strings), width)
