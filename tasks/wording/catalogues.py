"""The catalogues: every phrase of a language, by dotted key. `cogpath dictionary --help` gives the syntax.

words/ has a folder for each language, with a file for each subject.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby
from pathlib import Path
from string import Formatter
from typing import Any

from tasks.wording.locales import nearest, writing
from warehouse.errors import Refusal

CATALOGUES = Path(__file__).with_name("words")
PLURAL = re.compile(r"_(zero|one|two|few|many)$")
UNTRANSLATED = "terminal."


def languages() -> list[str]:
    return sorted(folder.name for folder in CATALOGUES.iterdir() if folder.is_dir())


@cache
def shipped_for(language: str) -> str:
    """The shipped catalogue that a language falls back on: its nearest, or else English."""
    return nearest(language, languages()) or "en"


@cache
def catalogue(language: str) -> dict[str, str]:
    subjects = sorted((CATALOGUES / language).glob("*.toml"))
    return dict(entry for file in subjects for entry in _entries(tomllib.loads(file.read_text("utf-8"))))


def _entries(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, str):
            yield prefix + name, value
        elif isinstance(value, Mapping):
            yield from _entries(value, f"{prefix}{name}.")


@cache
def placeholders(phrase: str) -> list[tuple[str, str | None, str | None]]:
    """Splits a phrase into runs of text, each with the name and style of the placeholder after it."""
    return [(text, name, style) for text, name, style, _ in Formatter().parse(phrase)]


def phrasebook(language: str, own: Mapping[str, str]) -> dict[str, str]:
    """A language's phrases: the board's own, or else those of the catalogue that it falls back on."""
    shipped = catalogue(shipped_for(language))
    usable = {
        key: phrase for key, phrase in own.items() if _stem(key) in shipped and not _mismatch(key, phrase)
    }
    return {key: phrase for key, phrase in shipped.items() if _stem(key) not in usable} | usable


def borrowed(language: str, own: Mapping[str, str]) -> list[str]:
    """The keys of the phrases that a report must give in another language, or in another script."""
    phrases = {} if writing(language) == writing(shipped_for(language)) else catalogue("en")
    wanted = (key for key in phrases if key == _stem(key) and not key.startswith(UNTRANSLATED))
    return [key for key in wanted if key not in own or _mismatch(key, own[key])]


def read_catalogue(file: Path) -> dict[str, str]:
    """Reads a board's own catalogue, and leaves out the phrases that this release does not use."""
    try:
        written = dict(_entries(tomllib.loads(file.read_text("utf-8-sig"))))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Refusal(f"{file} is not TOML in UTF-8: {error}.") from None
    except OSError:
        raise Refusal(f"There is no catalogue at {file}.") from None
    phrases = {key: phrase for key, phrase in written.items() if _stem(key) in catalogue("en")}
    if faults := [f"{file}, {key}: {why}" for key, each in phrases.items() if (why := _mismatch(key, each))]:
        raise Refusal("\n".join(faults[:10]))
    if not phrases:
        raise Refusal(
            f"{file} has none of the reports' phrases. `cogpath dictionary --phrases en` prints them."
        )
    return phrases


def as_toml(language: str) -> str:
    """The catalogue as one file, for a translator."""
    entries = ((*key.rsplit(".", 1), phrase) for key, phrase in catalogue(language).items())
    wanted = sorted(
        (each for each in entries if not each[0].startswith(UNTRANSLATED)), key=lambda each: each[0]
    )
    return "\n".join(
        f"[{table}]\n"
        + "".join(f"{name} = {json.dumps(text, ensure_ascii=False)}\n" for _, name, text in own)
        for table, own in groupby(wanted, lambda each: each[0])
    )


def _stem(key: str) -> str:
    """The key without its plural suffix, if it has one."""
    return stem if (stem := PLURAL.sub("", key)) in catalogue("en") else key


def _mismatch(key: str, phrase: str) -> str | None:
    """Why a translated phrase cannot replace the English one, or None if it can."""
    english, stem = catalogue("en"), _stem(key)
    forms = [english.get(stem + ending) for ending in ("", "_zero", "_one")]
    known = {(name, style) for form in forms if form for _, name, style in placeholders(form)}
    known |= {("n", "")} if any(forms[1:]) else set()
    try:
        blanks = [(name, style) for _, name, style in placeholders(phrase) if name is not None]
    except ValueError:
        return "a brace is not closed."
    for name, style in (each for each in blanks if each not in known):
        return (
            f"the English phrase has no {{{name}{':' * bool(style)}{style}}}. Leave its braces as they are."
        )
    if phrase.count("|") != english[stem].count("|"):
        return f"it needs {english[stem].count('|') + 1} headings, parted by |."
    return None
