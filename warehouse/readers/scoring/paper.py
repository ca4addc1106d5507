"""An exam's paper, and what one cell of it means: the answer in it, and the mark that it earns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from math import nan
from string import ascii_lowercase
from typing import Any, NamedTuple

from warehouse.errors import Refusal
from warehouse.readers.names import BLANKS, code, listing, number, respell, tidy
from warehouse.readers.scoring.answers import (
    BESIDE,
    LARGEST_MARK,
    NO_ANSWERS,
    SEPARATOR,
    STANDING_FOR,
    UNEXPLAINED,
    ItemAnswers,
    Kind,
    file_mark,
    written_mark,
)
from warehouse.readers.settings import PerItem, ResponseSettings
from warehouse.readers.tables.keys import ANNULLED, EVERYONE, Key

BETWEEN_OPTIONS = re.compile(r"[ ,;/|+&、]")
FAILED = re.compile(r"#(error|missing|ref|value|num|div/0)!.*|#name\?")  # never an answer


class Meaning(NamedTuple):
    kind: Kind
    mark: float = nan  # as the file or the key gives it, before any cut


class Paper:
    """An exam's items, with the key and the settings by which each cell is marked."""

    def __init__(
        self,
        items: tuple[str, ...],
        key: Key,
        settings: ResponseSettings,
        annulled: frozenset[str] = frozenset(),  # their answers are kept, but neither checked nor counted
        is_inferred: bool = False,  # nothing named the items, so they were told by their columns
    ) -> None:
        self.items, self.key, self.settings, self.keyed = items, key, settings, key.keyed
        self.annulled, self.is_inferred = annulled, is_inferred
        self.counted = [item for item in items if item not in annulled]
        self.options = {code(each) for each in settings.options} or _usual_options(key)
        self.cuts = _per_item("correct_from", settings.correct_from, items, self.keyed)
        self.tops = {**key.worth, **_per_item("max_score", settings.max_score, items, self.keyed)}
        self.cuts = {item: cut for item, cut in self.cuts.items() if item not in self.keyed}
        if odd := [item for item, cut in self.cuts.items() if self.tops.get(item, cut) < cut]:
            raise Refusal(f"Give {listing(odd)} a `correct_from` that is no more than `max_score`.")
        self.codes = dict.fromkeys(BLANKS - key.answers, Kind.BLANK) | {"*": Kind.DOUBLE_MARKED}
        self.codes |= {code(text): kind for kind, text in STANDING_FOR.items()}
        self.codes |= {code(each): Kind.OMITTED for each in settings.omitted}
        self.codes |= {code(each): Kind.NOT_REACHED for each in settings.not_reached}
        self.codes |= {code(each): Kind.DOUBLE_MARKED for each in settings.double_marked}
        self.codes |= {code(each): Kind.NOT_ADMINISTERED for each in settings.missing}
        self.long_scales = known_items("digits_are_marks", settings.digits_are_marks, items)
        self.ordered = known_items("ordered", settings.ordered or (), items)
        self.cased = known_items("case_sensitive", settings.case_sensitive, items)
        self.exact = {*self.ordered, *self.cased}  # their answers are written ones, however like options
        sizes = [len(self.chosen(each)) for keys in key.accepted for each in keys if self.chosen(each)]
        self.asks_for_several = sum(size > 1 for size in sizes) >= max(2, len(sizes) / 4)

    def with_settings(self, **changes: Any) -> "Paper":
        settings = self.settings.model_copy(update=changes)
        return Paper(self.items, self.key, settings, self.annulled, self.is_inferred)

    def by_code(self, item: str, given: ItemAnswers, booklet: str = EVERYONE) -> list[Meaning]:
        return [*map(Meaning, NO_ANSWERS), *(self.meaning(booklet, item, t) for t in given.texts)]

    def file_marks(self, item: str, given: ItemAnswers) -> dict[str, tuple[float, float | None]]:
        """Maps each answer for which the file itself gives a mark to that mark, and what it is out of."""
        marks = {text: file_mark(text) for text in given.given() if item not in self.keyed or BESIDE in text}
        return {text: (mark, top) for text, (mark, top) in marks.items() if mark is not None}

    def stated_top(self, item: str, given: ItemAnswers) -> float:
        """Gives the item's worth by the study file, the key or cells such as `1 / 2`; 0 if none says."""
        return self.tops.get(item) or max(
            [0, *(top or 0 for _, top in self.file_marks(item, given).values())]
        )

    def answer(self, booklet: str, item: str, text: str) -> str | Kind:
        """Gives what is stored of a cell: a mark or an option in one spelling, or else its own text."""
        given, is_pair, beside = text.rpartition(BESIDE)
        if is_pair:
            return self._paired(booklet, item, given, beside)
        if (kind := self.meaning(booklet, item, text).kind) < Kind.BAD and code(text) in self.codes:
            return kind
        keys = self.keys(booklet, item)
        mark, out_of = written_mark(text)
        if not keys and mark is not None and out_of and self.tops.get(item) == 1:  # a fraction of one mark
            return _spelt_mark(str(mark / out_of))
        return (not keys and _spelt_mark(text)) or self._as_given(item, text, keys)

    def meaning(self, booklet: str, item: str, text: str) -> Meaning:
        answer, keys = code(text), self.keys(booklet, item)
        if self._is_unlisted(booklet, item):
            is_empty = self.codes.get(answer) in (Kind.BLANK, Kind.NOT_ADMINISTERED)
            return Meaning(Kind.NOT_ADMINISTERED if is_empty else Kind.BAD)
        if BESIDE in text:
            mark = text.rpartition(BESIDE)[2]
            is_mark = written_mark(mark)[0] is not None and not self.is_disputed(booklet, item, text)
            return self._by_file(item, mark) if is_mark else Meaning(Kind.BAD)
        if self._is_code(item, answer) and answer not in keys:
            return Meaning(self.codes[answer])
        if FAILED.fullmatch(answer):
            return Meaning(Kind.BAD)
        return self._by_key(item, keys, text) if keys else self._by_file(item, text)

    def is_disputed(self, booklet: str, item: str, text: str) -> bool:
        """Says whether the file gives the key's answer no credit, or credits another single option."""
        keys, answer, mark = self.keys(booklet, item), text.partition(BESIDE)[0], file_mark(text)[0]
        if BESIDE not in text or mark is None or not keys or self.settings.marks_from:
            return False
        by_key = self._by_key(item, keys, answer).mark
        is_single = all(len(self.chosen(each)) == 1 for each in (code(answer), *keys))
        return mark <= 0 if by_key > 0 else mark > 0 and is_single

    def problem(self, booklet: str, item: str, text: str) -> str:
        """Says what is wrong with a bad cell."""
        if self._is_unlisted(booklet, item):
            return "answers an item that the key does not list for this booklet"
        if text.rpartition(BESIDE)[2].startswith(UNEXPLAINED):
            return "is a missing code of the file's, and its label does not say which kind"
        if text.endswith(BESIDE):
            return "has no mark beside it"
        if self.keys(booklet, item) and BESIDE not in text:
            options = f"is not one of the options {listing(sorted(self.options), 12).upper()}"
            return "is not an answer" if FAILED.fullmatch(code(text)) else options
        scale = f" from {self.settings.min_score or 0:g} to {self.tops[item]:g}" if item in self.tops else ""
        lacks_key = self.keyed and item not in self.keyed and BESIDE not in text
        return f"is not a mark{scale}" + ", and the key has no answer for this item" * bool(lacks_key)

    def keys(self, booklet: str, item: str) -> frozenset[str]:
        return self.key.booklets.get(booklet, {}).get(item, frozenset()) - ANNULLED

    def spelt(self, item: str, text: str) -> str:
        """Spells an answer for comparison: `AC`, `ca` and `a,c` are one, unless order or case matters."""
        answer = code(text)
        if item in self.cased and number(text) is None:
            return tidy(text)
        if item in self.ordered:
            return BETWEEN_OPTIONS.sub("", answer.replace(">", " "))
        return "".join(sorted(self.chosen(answer))) or answer

    def chosen(self, answer: str) -> set[str]:
        """Gives the options that an answer such as `b` or `a,c` marks, and none for any other answer."""
        if answer in self.options:
            return {answer}
        letters = BETWEEN_OPTIONS.sub("", answer)
        is_choice = letters.isalpha() and len(set(letters)) == len(letters) and set(letters) <= self.options
        return set(letters) if is_choice else set()

    def _paired(self, booklet: str, item: str, given: str, beside: str) -> str | Kind:
        """Stores an answer with its mark. A blank with 0 is omitted, and a wrong answer may lack its 0."""
        keys, mark = self.keys(booklet, item), _spelt_mark(beside)
        no_answer = None if code(given) in keys else self.codes.get(code(given))
        written = code(beside.partition("/")[0])
        no_mark = self.codes[written] if self._is_code(item, written) else None
        if no_mark not in (None, Kind.BLANK):
            return Kind(no_mark)
        if no_answer is not None and (no_mark is not None or written_mark(beside)[0] == 0):
            return Kind.OMITTED if no_answer == Kind.BLANK and no_mark is None else no_answer
        if no_mark is not None:
            is_wrong = self._by_key(item, keys, given).mark == 0 if keys else self.settings.blank == "wrong"
            mark, beside = "0" * is_wrong, ""
        answer = "" if no_answer is not None else self._as_given(item, given, keys)
        return answer + BESIDE + (mark or tidy(beside))

    def _as_given(self, item: str, text: str, keys: frozenset[str]) -> str:
        plain = code(text)
        is_option = (len(plain) == 1 and plain.isascii()) or (keys and all(map(self.chosen, {plain, *keys})))
        if is_option and item not in self.cased:
            return self.spelt(item, plain).upper()
        return tidy(text).replace(SEPARATOR, " ").replace(BESIDE, " ")

    def _is_code(self, item: str, answer: str) -> bool:
        return answer in self.codes and not (re.fullmatch("[0-9]", answer) and item in self.long_scales)

    def _is_unlisted(self, booklet: str, item: str) -> bool:
        is_in_key = self.key.has_booklets and item in self.key.items
        return is_in_key and item not in self.key.booklets.get(booklet, {})

    def _by_file(self, item: str, text: str) -> Meaning:
        """A letter in place of a mark is the wrong option that was chosen, if the other cells bear it out."""
        mark, _ = written_mark(text)
        if mark is None:
            return Meaning(Kind.MARKED, 0.0) if self.chosen(code(text)) else Meaning(Kind.BAD)
        least = -LARGEST_MARK if self.settings.min_score is None else self.settings.min_score
        is_in_range = least <= mark <= self.tops.get(item, LARGEST_MARK)
        return Meaning(Kind.MARKED, mark) if is_in_range else Meaning(Kind.BAD)

    def _by_key(self, item: str, keys: frozenset[str], text: str) -> Meaning:
        if self.spelt(item, text) in {self.spelt(item, key) for key in keys}:
            return Meaning(Kind.MARKED, self.tops.get(item, 1.0))
        if item in self.exact:
            return Meaning(Kind.MARKED, 0.0)
        wanted, chosen = [self.chosen(key) for key in keys], self.chosen(code(text))
        if all(wanted) and not chosen:
            return Meaning(Kind.BAD)
        takes_one = all(len(each) == 1 for each in wanted) and (len(keys) > 1 or not self.asks_for_several)
        return Meaning(Kind.DOUBLE_MARKED) if takes_one and len(chosen) > 1 else Meaning(Kind.MARKED, 0.0)


def _usual_options(key: Key) -> set[str]:
    """The options are A to H and any letter that is a key; and digits, if many keys are 1 to 5."""
    keys = Counter(each for accepted in key.accepted for each in accepted)
    letters = {each for each in keys if len(each) == 1 and each.isalpha()}
    written = sum(any(len(each) > 1 and not each.isalpha() for each in accepted) for accepted in key.accepted)
    digits, high = (sum(keys[digit] for digit in each) for each in ("12345", "06789"))
    is_arithmetic = written and (5 * high > digits or written > 2 * digits)
    if is_arithmetic or digits + high < min(5, keys.total() / 2) or not digits:
        return {*ascii_lowercase[:8], *letters}
    last = next(digit for digit in range(5, 10) if digit == 9 or str(digit + 1) not in keys)
    numbered = {str(digit) for digit in range(0 if keys["0"] > 1 else 1, last + 1)}
    return numbered | ({*ascii_lowercase[:8], *letters} if letters else set())


def _per_item(setting: str, value: PerItem, items: Sequence[str], keyed: set[str]) -> dict[str, float]:
    """Spreads a setting over the items. A single number is for those that hold marks, if there are any."""
    if isinstance(value, Mapping):
        return dict(zip(known_items(setting, list(value), items), value.values(), strict=True))
    return dict.fromkeys([item for item in items if item not in keyed] or items, value)


def known_items(setting: str, names: Sequence[str], items: Sequence[str]) -> list[str]:
    """Spells the items that a setting names as the paper does, and refuses a misspelt one."""
    named = list(respell(names, items))
    if unknown := [name for name in named if name not in items]:
        raise Refusal(f"`{setting}` in the study file names {listing(unknown)}, which is not an item.")
    return named


def _spelt_mark(text: str) -> str:
    """Writes a mark in one spelling, and gives an empty text for anything else."""
    mark, top = written_mark(text)
    return "" if mark is None else f"{mark:.15g}" + (f" / {top:g}" if top else "")
