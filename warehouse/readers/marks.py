"""What one cell means: the answer in it, and which of these marks it earns."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from warehouse.errors import Refusal
from warehouse.readers.keys import ANNULLED, Key
from warehouse.readers.names import code, listing, number, respell, tidy
from warehouse.readers.settings import ResponseSettings

RIGHT, WRONG, BLANK, OMITTED, NOT_REACHED, DOUBLE, NOT_GIVEN, BAD = "10bordn?"
MARKS = {
    "correct": RIGHT,
    "incorrect": WRONG,
    "blank": BLANK,
    "omitted": OMITTED,
    "not_reached": NOT_REACHED,
    "double_marked": DOUBLE,
    "not_administered": NOT_GIVEN,
}
ATTEMPTS = RIGHT + WRONG + DOUBLE + BAD  # a student with none of these was absent
NO_ANSWERS = BLANK + OMITTED + NOT_REACHED + DOUBLE + NOT_GIVEN  # the marks that a code can stand for
BLANKS = {"", ".", "-", "na", "n/a", "#n/a", "nan", "null", "#null!", "<na>"}
SEPARATOR = "\x1f"  # no stored answer holds it

Marks = NDArray[np.uint8]  # characters


def has(marks: Marks, kinds: str) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = marks == ord(kinds[0])
    for kind in kinds[1:]:
        found |= marks == ord(kind)
    return found


class Marker:
    def __init__(self, items: Sequence[str], key: Key, settings: ResponseSettings) -> None:
        self.options = {code(each) for each in settings.options} or _usual_options(key.answers)
        self.key, self.has_key = key, bool(key.answers)
        self.cuts = _per_item("correct_from", settings.correct_from, items)
        self.tops = self.cuts | _per_item("max_score", settings.max_score, items)
        if odd := [item for item, top in self.tops.items() if top < self.cuts.get(item, top + 1)]:
            raise Refusal(f"Give {listing(odd)} a `correct_from` that is no more than `max_score`.")
        self.codes = dict.fromkeys(BLANKS, BLANK) | {"*": DOUBLE}
        self.codes |= {code(each): OMITTED for each in settings.omitted}
        self.codes |= {code(each): NOT_REACHED for each in settings.not_reached}
        self.codes |= {code(each): DOUBLE for each in settings.double_marked}
        self.codes |= {code(each): NOT_GIVEN for each in settings.missing}

    def answer(self, booklet: str, item: str, text: str) -> str | None:
        """What is kept of a cell: a score or an option in one spelling, and anything else as written."""
        plain = code(text)
        if plain in self.codes and self.mark(booklet, item, text) in NO_ANSWERS:
            return None
        if number(text) is not None and not self._keys(booklet, item):
            return plain
        return plain.upper() if len(plain) == 1 and plain.isascii() else tidy(text).replace(SEPARATOR, " ")

    def mark(self, booklet: str, item: str, text: str) -> str:
        answer, keys = code(text), self._keys(booklet, item)
        if self._is_unlisted(booklet, item):
            return NOT_GIVEN if self.codes.get(answer) in (BLANK, NOT_GIVEN) else BAD
        if answer in keys:
            return RIGHT
        if answer in self.codes:
            return self.codes[answer]
        return self._choice(keys, answer) if keys else self._score(item, number(text))

    def problem(self, booklet: str, item: str) -> str:
        """What to say of a cell that was marked bad."""
        if self._is_unlisted(booklet, item):
            return "answers an item that the key does not list for this booklet"
        if self._keys(booklet, item):
            return f"is not one of the options {listing(sorted(self.options), 12).upper()}"
        scale = f" from 0 to {self.tops[item]:g}" if item in self.tops else ", 0 or 1"
        return f"is not a score{scale}" + ", and the key has no answer for this item" * self.has_key

    def _keys(self, booklet: str, item: str) -> frozenset[str]:
        return self.key.booklets.get(booklet, {}).get(item, frozenset()) - ANNULLED

    def _is_unlisted(self, booklet: str, item: str) -> bool:
        return self.key.has_booklets and item not in self.key.booklets.get(booklet, {})

    def _score(self, item: str, score: float | None) -> str:
        if item not in self.cuts:
            return RIGHT if score == 1 else WRONG if score == 0 else BAD
        if score is None or not 0 <= score <= self.tops[item]:
            return BAD
        return RIGHT if score >= self.cuts[item] else WRONG

    def _choice(self, keys: frozenset[str], answer: str) -> str:
        wanted = [self.chosen(key) for key in keys]
        if not all(wanted):  # a written answer
            return WRONG
        chosen = self.chosen(answer)
        if chosen in wanted:
            return RIGHT
        if not chosen:
            return BAD
        return DOUBLE if len(chosen) > max(map(len, wanted)) == 1 else WRONG

    def spelt(self, answer: str) -> str:
        """One spelling for `ac`, `ca` and `a,c`."""
        return "".join(sorted(self.chosen(answer))) or answer

    def chosen(self, answer: str) -> set[str]:
        """The options that an answer such as `b` or `a,c` marks; none if it is anything else."""
        if answer in self.options:
            return {answer}
        letters = re.sub(r"[ ,;/|+&]", "", answer)
        is_choice = letters.isalpha() and len(set(letters)) == len(letters) and set(letters) <= self.options
        return set(letters) if is_choice else set()


def _usual_options(keys: set[str]) -> set[str]:
    """A to H, or 1 to 5 if every key is a digit, and any further option that is some item's key."""
    if keys and all(re.fullmatch("[0-9]", key) for key in keys):
        return keys | {str(digit) for digit in range(1, max(5, int(max(keys))) + 1)}
    return {*ascii_lowercase[:8], *(key for key in keys if len(key) == 1 and key.isalpha())}


def _per_item(setting: str, value: float | Mapping[str, float], items: Sequence[str]) -> dict[str, float]:
    if isinstance(value, Mapping):
        return dict(zip(known_items(setting, list(value), items), value.values(), strict=True))
    return dict.fromkeys(items, value)


def known_items(setting: str, names: Sequence[str], items: Sequence[str]) -> list[str]:
    """The items that a setting names, in the Q-matrix's spelling. A misspelt one must not pass unseen."""
    named = list(respell(names, items))
    if unknown := [name for name in named if name not in items]:
        raise Refusal(f"`{setting}` in the study file names {listing(unknown)}, which the Q-matrix lacks.")
    return named
