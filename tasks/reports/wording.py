"""A report's sentences and numbers, in one language."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from tasks.reports.settings import Language

ABSENT = "–"
COUNTED: dict[object, str] = {0: "_zero", 1: "_one"}


@dataclass(frozen=True)
class Words:
    """Gives plain text, which whoever shows it must escape."""

    language: Language

    def __call__(self, key: str, /, **values: object) -> str:
        """The sentence at `section.name`. Where `n` is 0 or 1, `name_zero` or `name_one` comes first."""
        section, name = key.split(".")
        phrases = phrasebook(self.language)[section]
        phrase: str = phrases.get(name + COUNTED.get(values.get("n"), ""), phrases[name])
        return phrase.format(**values)

    def listing(self, names: Iterable[str]) -> str:
        return self("page.comma").join(names)

    def span(self, low: float, high: float, places: int = 0) -> str:
        """Between two shares."""
        start, end = percent(low, places), percent(high, places)
        return start if start == end else self("page.range", low=start, high=end)

    def sentences(self, *sentences: str | None) -> str:
        return self("page.space").join(filter(None, sentences))

    def stored(self, message: str) -> str:
        """A finding or a reason, which is stored in English."""
        if self.language == "en":
            return message
        notes = phrasebook(f"{self.language}-notes")
        return self.sentences(*(_translated(each, notes) for each in re.split(r"(?<=\.) ", message)))


def _translated(text: str, notes: dict[str, dict[str, str]], part: str = "sentences") -> str:
    for english, translation in notes[part].items():
        pattern = re.escape(english).replace(r"\{\}", "(.+?)").replace(r"\#", r"([\d,]+)")
        if found := re.fullmatch(pattern, text):
            return translation.format(*(_translated(each, notes, "phrases") for each in found.groups()))
    return text


@cache
def phrasebook(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"words/{name}.toml").read_text("utf-8"))


def number(value: float | None, places: int = 0, sign: str = "") -> str:
    return ABSENT if value is None else f"{value:{sign}z,.{places}f}".replace("-", "−")


def percent(share: float | None, places: int = 0) -> str:
    """Rounding never turns "few" into "none", or "most" into "all"."""
    if share is None:
        return ABSENT
    least = 10.0**-places
    if 0 < 100 * share < least / 2:
        return f"<{number(least, places)}%"
    if 100 - least / 2 <= 100 * share < 100:
        return f">{number(100 - least, places)}%"
    return f"{number(100 * share, places)}%"


def hundredths(probability: float) -> int:
    """Rounded half up, as for the bands."""
    return int(100 * probability + 0.5)


def chance(hundredths: int) -> str:
    """For a statement about one student, which is never certain."""
    return {0: "<1%", 100: ">99%"}.get(hundredths, f"{hundredths}%")


def points(change: float | None) -> str:
    return number(None if change is None else 100 * change, 1, "+")


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p, 3)
