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

from warehouse.readers.answers import FIRST_ANSWER, Answers, ItemAnswers, as_characters, as_strings, narrow
from warehouse.readers.marks import BESIDE, NO_ANSWERS, SEPARATOR

FEWEST_SHARING = 10  # students, for an answer to be nobody's own
ALPHABET = ".-/#*" + digits + ascii_letters  # first come `NO_ANSWERS`
RARE = "~"
KINDS = [kind.name.lower() for kind in NO_ANSWERS]
CODEBOOK = pl.Schema(
    {
        "item": pl.String,
        "position": pl.Int32,
        "code": pl.String,
        "kind": pl.String,
        "answer": pl.String,
        "mark": pl.String,
    }
)


class StoredAnswers(NamedTuple):
    scripts: pl.DataFrame
    answer_codes: pl.DataFrame


def pack(answers: Answers) -> StoredAnswers:
    """The same answers give the same tables, in whatever order they were read."""
    characters = np.empty((len(answers.items), answers.students.height), np.uint8)
    codebook = []
    for place, (item, given) in enumerate(answers.items.items()):
        common = _common(given)
        characters[place] = _characters(given, common)
        meanings = [
            *((kind, None, None) for kind in KINDS),
            *(("answered", *_parted(text)) for text in common),
        ]
        codebook += [(item, place + 1, code, *each) for code, each in zip(ALPHABET, meanings, strict=False)]
    scripts = answers.students.with_columns(
        answer_string=pl.Series(as_strings(characters.T)),
        rare_answers=_rare_answers(answers, characters == ord(RARE)),
    )
    return StoredAnswers(scripts.sort("student_id"), pl.DataFrame(codebook, CODEBOOK, orient="row"))


def unpack(stored: StoredAnswers) -> Answers:
    scripts, books = stored.scripts, stored.answer_codes.sort("position").partition_by("item")
    characters = as_characters(scripts["answer_string"], len(books))
    items = {
        book["item"][0]: _unpacked(book, characters[:, place], scripts["rare_answers"])
        for place, book in enumerate(books)
    }
    return Answers(scripts.drop("answer_string", "rare_answers"), items)


def merge(stored: StoredAnswers, late: StoredAnswers) -> StoredAnswers:
    """A run's answers with late and re-marked scripts among them."""
    return pack(unpack(stored).amended(unpack(late)))


def _common(given: ItemAnswers) -> list[str]:
    counts = dict(zip(given.texts, given.counts[FIRST_ANSWER:], strict=True))
    shared = [text for text in given.texts if counts[text] >= FEWEST_SHARING]
    return sorted(sorted(shared, key=lambda text: (-counts[text], text))[: len(ALPHABET) - FIRST_ANSWER])


def _parted(text: str) -> tuple[str | None, str | None]:
    answer, is_pair, mark = text.partition(BESIDE)
    return answer or None, mark if is_pair else None


def _characters(given: ItemAnswers, common: list[str]) -> NDArray[np.uint8]:
    codes = dict(zip(common, ALPHABET[FIRST_ANSWER:], strict=False))
    by_code = ALPHABET[:FIRST_ANSWER] + "".join(codes.get(text, RARE) for text in given.texts)
    characters: NDArray[np.uint8] = np.frombuffer(by_code.encode(), np.uint8).take(given.codes)
    return characters


def _rare_answers(answers: Answers, is_rare: NDArray[np.bool_]) -> pl.Series:
    """`is_rare` is (items, students)."""
    column = pl.repeat(None, answers.students.height, dtype=pl.String, eager=True)
    authors = np.flatnonzero(is_rare.any(axis=0))
    if not len(authors):
        return column
    fields = [
        pa.array([""] * FIRST_ANSWER + [*given.texts]).take(given.codes[authors] * is_theirs[authors])
        for given, is_theirs in zip(answers.items.values(), is_rare, strict=True)
    ]
    return column.scatter(authors, pl.Series(pc.binary_join_element_wise(*fields, SEPARATOR)))


def _unpacked(book: pl.DataFrame, characters: NDArray[np.uint8], rare_answers: pl.Series) -> ItemAnswers:
    common = {
        code: (answer or "") + ("" if mark is None else BESIDE + mark)
        for code, answer, mark in book.filter(kind="answered").select("code", "answer", "mark").rows()
    }
    authors = np.flatnonzero(characters == ord(RARE))
    fields = rare_answers.gather(authors).str.split(SEPARATOR).list.get(book["position"][0] - 1)
    rare = pc.dictionary_encode(fields.to_arrow())
    texts = (*common.values(), *rare.dictionary.to_pylist())
    by_character = narrow([FIRST_ANSWER + len(texts)] * 128)
    for code, character in enumerate([*ALPHABET[:FIRST_ANSWER], *common]):
        by_character[ord(character)] = code
    codes = by_character.take(characters)
    codes[authors] = rare.indices.to_numpy() + FIRST_ANSWER + len(common)
    return ItemAnswers(texts, codes)
