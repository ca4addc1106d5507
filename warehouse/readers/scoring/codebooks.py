"""Answers as the tables `scripts` and `answer_codes`, and back.

An answer that many students gave has a character in its item's codebook. Any other is written out in the
student's own row, so that it goes when the student is erased.
"""

from string import ascii_letters, digits
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from warehouse.readers.scoring.answers import (
    BESIDE,
    FIRST_ANSWER,
    NO_ANSWERS,
    SEPARATOR,
    Answers,
    ItemAnswers,
    as_characters,
    as_strings,
    narrow,
    recoded,
)

Characters = NDArray[np.uint8]

FEWEST_SHARING = 10  # students; by judgement, an answer that so many gave identifies none of them
ALPHABET = ".-/#*" + digits + ascii_letters  # first come `NO_ANSWERS`
RARE = "~"
BLOCK_CELLS = 2**22  # answers that are turned from rows into columns, or back, at a time
CODEBOOK = {"item": str, "position": pl.Int32, "code": str, "kind": str, "answer": str, "mark": str}


class StoredAnswers(NamedTuple):
    scripts: pl.DataFrame
    answer_codes: pl.DataFrame


def pack(answers: Answers) -> StoredAnswers:
    """The same answers give the same tables, in whatever order they were read."""
    answers, characters, codebook = answers.by_id(), [], []
    for position, (item, given) in enumerate(answers.items.items(), 1):
        common = _common(given)
        characters.append(_characters(given, common))
        meanings: list[tuple[str | None, ...]] = [(kind.name.lower(), None, None) for kind in NO_ANSWERS]
        for answer, is_pair, mark in (text.partition(BESIDE) for text in common):
            meanings.append(("answered", answer or None, mark if is_pair else None))
        codebook += [(item, position, code, *each) for code, each in zip(ALPHABET, meanings, strict=False)]
    scripts = answers.students.with_columns(
        answer_string=_strings(answers, characters), rare_answers=_rare_answers(answers, characters)
    )
    return StoredAnswers(scripts, pl.DataFrame(codebook, CODEBOOK, orient="row"))


def unpack(scripts: pl.DataFrame | pl.LazyFrame, answer_codes: pl.DataFrame) -> Answers:
    students = scripts.lazy().drop("answer_string", "rare_answers").collect().rechunk()
    return Answers(students, unpack_items(scripts.lazy(), answer_codes))


def unpack_items(scripts: pl.LazyFrame, answer_codes: pl.DataFrame) -> dict[str, ItemAnswers]:
    books: dict[str, dict[str, str]] = {}  # by item: the text that each character stands for
    rows = answer_codes.sort("position", maintain_order=True).select("item", "code", "kind", "answer", "mark")
    for item, code, kind, answer, mark in rows.iter_rows():
        book = books.setdefault(item, {})
        if kind == "answered":
            book[code] = (answer or "") + ("" if mark is None else BESIDE + mark)
    rare = scripts.select("rare_answers").with_row_index("author").drop_nulls().collect()
    columns = _columns(scripts, len(books))
    return {
        item: _unpacked(book, columns.pop(0), rare, place) for place, (item, book) in enumerate(books.items())
    }


def merge(stored: StoredAnswers, late: StoredAnswers) -> StoredAnswers:
    """Puts late and re-marked scripts among a run's answers."""
    return pack(unpack(*stored).amended(unpack(*late)))


def _common(given: ItemAnswers) -> list[str]:
    counts = dict(zip(given.texts, given.counts[FIRST_ANSWER:], strict=True))
    shared = [text for text in given.texts if counts[text] >= FEWEST_SHARING]
    return sorted(sorted(shared, key=lambda text: (-counts[text], text))[: len(ALPHABET) - FIRST_ANSWER])


def _characters(given: ItemAnswers, common: list[str]) -> Characters:
    """Gives the character that stores each of an item's codes."""
    codes = dict(zip(common, ALPHABET[FIRST_ANSWER:], strict=False))
    by_code = ALPHABET[:FIRST_ANSWER] + "".join(codes.get(text, RARE) for text in given.texts)
    return np.frombuffer(by_code.encode(), np.uint8)


def _blocks(students: int, items: int) -> list[slice]:
    size = max(1, BLOCK_CELLS // items)
    return [slice(start, start + size) for start in range(0, students, size)]


def _strings(answers: Answers, characters: list[Characters]) -> pl.Series:
    strings = np.empty((answers.students.height, len(characters)), np.uint8)
    for rows in _blocks(*strings.shape):
        items = zip(answers.items.values(), characters, strict=True)
        strings[rows] = np.array([recoded(given.codes[rows], by_code) for given, by_code in items]).T
    return pl.Series(as_strings(strings))


def _rare_answers(answers: Answers, characters: list[Characters]) -> pl.Series | pl.Expr:
    items = [(given, own == ord(RARE)) for given, own in zip(answers.items.values(), characters, strict=True)]
    is_author = np.zeros(answers.students.height, bool)
    for given, is_rare in items:
        if given.counts[is_rare].any():
            is_author |= is_rare.take(given.codes)
    if not len(authors := np.flatnonzero(is_author)):
        return pl.lit(None, pl.String)
    fields = [
        pa.array([""] * FIRST_ANSWER + [*given.texts]).take((codes := given.codes[authors]) * is_rare[codes])
        for given, is_rare in items
    ]
    column = pl.repeat(None, answers.students.height, dtype=pl.String, eager=True)
    return column.scatter(authors, pl.Series(pc.binary_join_element_wise(*fields, SEPARATOR)))


def _columns(scripts: pl.LazyFrame, items: int) -> list[Characters]:
    """Splits the answer strings into an array of characters for each item."""
    students = scripts.select(pl.len()).collect().item()
    columns = [np.empty(students, np.uint8) for _ in range(items)]
    for rows in _blocks(students, items):
        block = as_characters(scripts.select("answer_string")[rows].collect().to_series(), items)
        for column, characters in zip(columns, block.T, strict=True):
            column[rows] = characters
    return columns


def _unpacked(book: dict[str, str], characters: Characters, rare: pl.DataFrame, place: int) -> ItemAnswers:
    """`rare` has the rows that have `rare_answers`, and the number of each as `author`."""
    authors = rare["author"].to_numpy()
    is_theirs, own = characters[authors] == ord(RARE), None
    if is_theirs.any():
        fields = rare["rare_answers"].filter(is_theirs).str.split(SEPARATOR).list.get(place)
        own = pc.dictionary_encode(fields.to_arrow())
    texts = (*book.values(), *(own.dictionary.to_pylist() if own else ()))
    by_character = narrow([FIRST_ANSWER + len(texts)] * 128)
    for code, character in enumerate([*ALPHABET[:FIRST_ANSWER], *book]):
        by_character[ord(character)] = code
    codes = recoded(characters, by_character)
    if own:
        codes[authors[is_theirs]] = own.indices.to_numpy() + FIRST_ANSWER + len(book)
    return ItemAnswers(texts, codes)
