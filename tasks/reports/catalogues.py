"""The catalogues in words/: every phrase of a language, by dotted key. docs/reports.md describes them."""

import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

CATALOGUES = Path(__file__).with_name("words")


def languages() -> list[str]:
    return sorted(file.stem for file in CATALOGUES.glob("*.toml") if "." not in file.stem)


@cache
def catalogue(language: str) -> dict[str, str]:
    """From words/LANGUAGE.toml, and then words/LANGUAGE.*.toml."""
    files = [CATALOGUES / f"{language}.toml", *sorted(CATALOGUES.glob(f"{language}.*.toml"))]
    return dict(entry for file in files for entry in _entries(tomllib.loads(file.read_text("utf-8"))))


def _entries(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, str):
            yield prefix + name, value
        else:
            yield from _entries(value, f"{prefix}{name}.")


@cache
def placeholders(phrase: str) -> list[tuple[str, str | None, str | None]]:
    """Each run of text, with the name and the style of the placeholder that follows it."""
    return [(text, name, style) for text, name, style, _ in Formatter().parse(phrase)]
