"""Matching names and numbers as people type them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

ITEM_HEADINGS = (
    *("item", "item id", "itemid", "item name", "item number", "item no"),
    *("question", "question id", "questionid", "question name", "question number", "question no"),
    *("items", "题目", "题号", "试题"),
)
REMARK_HEADINGS = ("note", "notes", "comment", "comments", "remark", "remarks", "备注")
BLANKS = {"", ".", "-", "--", "na", "n/a", "#n/a", "nan", "null", "#null!", "<na>"}
# Text that a spreadsheet would run, or would show without its first apostrophe, is written after one more.
FORMULA = re.compile(r"'*(?![+-][\d.]*$)[=+\-@\t\r]")
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?")


def tidy(text: str) -> str:
    """Normalises accents and spaces, trims what is invisible, and drops the apostrophe before a `FORMULA`."""
    plain = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\ufeff\u200b\0").strip()
    return plain[1:].strip() if plain.startswith("'") and FORMULA.match(plain[1:]) else plain


def fold(name: str) -> str:
    """Gives the form in which names are compared: `Item_1 `, `ITEM 1` and `item-1` are one name."""
    plain = unicodedata.normalize("NFKC", tidy(name)).casefold()
    return re.sub(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])", " ", re.sub(r"^(\d+)[.,]0$", r"\1", plain))


def respell(names: Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    """Spells each name as `known` does, if it is there."""
    spelling = {fold(name): name for name in known}
    return tuple(spelling.get(fold(name), name) for name in names)


def find(header: Sequence[str], names: Iterable[str]) -> int | None:
    """Gives the place of the first of these names that the header has."""
    folded = [fold(each) for each in header]
    return next((folded.index(name) for name in map(fold, names) if name in folded), None)


def naturally(name: str) -> str:
    """Gives the key that sorts q2 before q10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def number(text: str) -> float | None:
    """Parses `1`, `1.0`, `1,0` or `TRUE`, and gives None for any other text."""
    plain = unicodedata.normalize("NFKC", tidy(text)).casefold().replace("\u2212", "-")
    if NUMBER.fullmatch(plain):
        return float(plain.replace(",", "."))
    return {"true": 1.0, "false": 0.0}.get(plain)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Lists the first few names for a message, and says how many more there are."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def code(text: str) -> str:
    """Gives the form in which answers are compared: `b` is `B`, and `2.0` is `2`."""
    value = number(text)
    return fold(text) if value is None else f"{value:.15g}"
