"""Sentences and numbers for a person, in one language."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from babel.numbers import format_decimal, get_decimal_symbol, get_group_symbol

from cdm_engine.findings import Finding
from tasks.wording.catalogues import borrowed, phrasebook, placeholders, shipped_for
from tasks.wording.findings import worst_first
from tasks.wording.locales import locale, writing

M = TypeVar("M")
ABSENT = "–"
# A longer list is cut to its first few and a count of the rest. Both are set by judgement, for readability.
LONGEST_LIST, FEW = 8, 5
EXACT_FORMS = {0: "zero", 1: "one"}  # a catalogue may use these even where the grammar has no such form
ANY_NUMBER = "#,##0.######"  # the CLDR pattern for a placeholder that gives none
_separators = ContextVar("separators", default=(",", "."))


@dataclass(frozen=True)
class Words:
    """Writes sentences in one language. They are plain text, which the caller must escape."""

    language: str = "en"
    skills: Mapping[str, str] = field(default_factory=dict)  # the board's name for each attribute
    own: Mapping[str, str] = field(default_factory=dict)  # from the board's catalogue

    @cached_property
    def _phrases(self) -> dict[str, str]:
        return phrasebook(self.language, self.own)

    @property
    def tag(self) -> str:
        """The language of the phrases, as HTML names it."""
        if self.has_other_script and not self.own:
            return "-".join(filter(None, writing(shipped_for(self.language))))
        return self.reader_tag

    @property
    def reader_tag(self) -> str:
        """The language that was asked for, as HTML names it."""
        own = locale(self.language)
        return "-".join(filter(None, (own.language, own.script, own.territory)))

    @cached_property
    def has_other_script(self) -> bool:
        """Whether some phrases are in the reader's language but not their script, as Simplified for zh_TW."""
        is_own_language = locale(self.language).language == locale(shipped_for(self.language)).language
        return is_own_language and bool(borrowed(self.language, self.own))

    @property
    def direction(self) -> str:
        return locale(self.language).text_direction

    @contextmanager
    def numerals(self) -> Iterator[None]:
        """During the block, and in this thread, this module's formats use the language's separators."""
        own = locale(self.language)
        token = _separators.set((get_group_symbol(own), get_decimal_symbol(own)))
        try:
            yield
        finally:
            _separators.reset(token)

    def __call__(self, key: str, /, **values: Any) -> str:
        """The sentence at `section.name`, or at the plural form that `n` calls for, such as `name_one`."""
        phrases = self._phrases
        phrase = phrases.get(f"{key}_{self._plural_form(values.get('n'))}", phrases[key])
        return "".join(
            text if name is None else text + self._shown(values[name], style or "")
            for text, name, style in placeholders(phrase)
        )

    def finding(self, finding: Finding) -> str:
        return self(f"findings.{finding.code}", **finding.parameters)

    def skill(self, attribute: str) -> str:
        return self.skills.get(attribute, attribute)

    def listing(self, names: Iterable[str]) -> str:
        """Writes a whole list, however long. A sentence leaves it so."""
        return self("page.comma").join(names)

    def few(self, names: Iterable[str]) -> str:
        """Writes a list, or the start of a long one and a count of the rest. Give the worst first."""
        shown, rest = cut(names)
        return self("page.more", names=self.listing(shown), n=len(rest)) if rest else self.listing(shown)

    def span(self, low: float, high: float, places: int = 0) -> str:
        """Writes a range of shares, or one share if both ends print alike."""
        start, end = percent(low, places), percent(high, places)
        return start if start == end else self("page.range", low=start, high=end)

    def sentences(self, *sentences: str | None) -> str:
        return self("page.space").join(filter(None, sentences))

    def _plural_form(self, n: Any) -> str:
        if n is None or isinstance(n, str):
            return "other"
        return EXACT_FORMS.get(n) or locale(self.language).plural_form(float(n))

    def _shown(self, value: Any, style: str) -> str:
        if hasattr(value, "tolist"):  # a NumPy array or scalar
            value = value.tolist()
        match value:
            case str() if style == "sitting" and value.isdigit() and len(value) < len("2000"):
                return self("growth.numbered", number=value)
            case str():
                return self.skill(value) if style == "skill" else value
            case Finding():
                return self.finding(value)
            case list() | tuple():
                return self._joined(value, style)
            case int() | float() if math.isfinite(value):
                return _formatted(value + 0, style or ANY_NUMBER, self.language)  # -0.0 + 0 is 0.0
            case None | float():
                return ABSENT
        raise TypeError(f"A sentence cannot hold a {type(value).__name__}.")

    def _joined(self, values: list[Any] | tuple[Any, ...], style: str) -> str:
        """Joins values into a list, or into a paragraph if they are findings that form whole sentences."""
        if not values or not all(isinstance(each, Finding) for each in values):
            return self.few(self._shown(each, style) for each in values)
        if self.finding(values[0]).endswith(self("page.stop")):
            return self.sentences(*map(self.finding, values))
        return self.few(map(self.finding, worst_first(values)))


def cut(members: Iterable[M]) -> tuple[list[M], list[M]]:
    """Parts a list into what is shown and what is only counted."""
    every = list(members)
    end = FEW if len(every) > LONGEST_LIST else len(every)
    return every[:end], every[end:]


@lru_cache(maxsize=4096)  # students' reports repeat a few numbers very many times
def _formatted(value: float, pattern: str, language: str) -> str:
    return format_decimal(value, pattern, locale(language))


def number(value: float | None, places: int = 0, sign: str = "") -> str:
    return ABSENT if value is None else _signed(f"{value:{sign}z,.{places}f}")


def marks(value: float) -> str:
    """Writes a number of marks with up to two decimals, and no trailing zeros."""
    return _signed(f"{value:z,.2f}".rstrip("0").rstrip("."))


def _signed(digits: str) -> str:
    group, decimal = _separators.get()
    return digits.translate({ord("-"): "−", ord(","): group, ord("."): decimal})


def percent(share: float | None, places: int = 0) -> str:
    """Writes a share as a percentage. One that is not exactly 0 or 1 is never rounded to 0% or 100%."""
    if share is None:
        return ABSENT
    least = 10.0**-places
    if 0 < 100 * share < least / 2:
        return f"<{number(least, places)}%"
    if 100 - least / 2 <= 100 * share < 100:
        return f">{number(100 - least, places)}%"
    return f"{number(100 * share, places)}%"


def hundredths(probability: float) -> int:
    """A probability in whole percent, rounded half up as it is for the mastery bands."""
    return int(100 * probability + 0.5)


def chance(hundredths: int) -> str:
    """Writes a probability about one student, which is never shown as 0% or 100%."""
    return {0: "<1%", 100: ">99%"}.get(hundredths, f"{hundredths}%")


def points(change: float | None) -> str:
    return number(None if change is None else 100 * change, 1, "+")


def p_value(p: float | None) -> str:
    return f"<{number(0.001, 3)}" if p is not None and p < 0.001 else number(p, 3)
