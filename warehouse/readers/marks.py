"""What one cell means. A student's row is staged as one of these marks per item."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_lowercase

from warehouse.errors import Refusal
from warehouse.readers.keys import Key
from warehouse.readers.names import code, listing, number, respell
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
BLANKS = {"", ".", "-", "na", "n/a", "#n/a", "nan", "null", "#null!", "<na>"}


class Marker:
    def __init__(self, items: Sequence[str], key: Key, settings: ResponseSettings) -> None:
        self.options = {code(each) for each in settings.options} or _usual_options(key.answers)
        self.has_key = bool(key.answers)
        self.cuts = _per_item("correct_from", settings.correct_from, items)
        self.tops = self.cuts | _per_item("max_score", settings.max_score, items)
        if odd := [item for item, top in self.tops.items() if top < self.cuts.get(item, top + 1)]:
            raise Refusal(f"Give {listing(odd)} a `correct_from` that is no more than `max_score`.")
        self.ends_are_not_reached = settings.trailing_blanks == "not_reached"
        self.codes = dict.fromkeys(BLANKS, BLANK) | {"*": DOUBLE}
        self.codes |= {code(each): OMITTED for each in settings.omitted}
        self.codes |= {code(each): NOT_REACHED for each in settings.not_reached}
        self.codes |= {code(each): DOUBLE for each in settings.double_marked}
        self.codes |= {code(each): NOT_GIVEN for each in settings.missing}

    def mark(self, item: str, keys: frozenset[str], text: str) -> str:
        answer = code(text)
        if answer in keys:
            return RIGHT
        if answer in self.codes:
            return self.codes[answer]
        return self._choice(keys, answer) if keys else self._score(item, number(text))

    def problem(self, item: str, keys: frozenset[str]) -> str:
        """What to say of a cell that was marked bad."""
        if keys:
            return f"is not one of the options {listing(sorted(self.options), 12).upper()}"
        scale = f" from 0 to {self.tops[item]:g}" if item in self.tops else ", 0 or 1"
        return f"is not a score{scale}" + ", and the key has no answer for this item" * self.has_key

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
