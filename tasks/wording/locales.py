"""Language codes, such as zh_CN or pt-BR, and which of several is nearest to a reader's."""

from collections.abc import Iterable
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global, parse_locale


@cache
def locale(code: str) -> Locale:
    """`Locale.parse` also knows the codes that CLDR files under a longer name, as zh_TW under zh_Hant_TW."""
    return Locale.parse(code.replace("-", "_"))


def is_language(code: str) -> bool:
    try:
        locale(code)
    except (ValueError, UnknownLocaleError):
        return False
    return True


@cache
def writing(code: str) -> tuple[str, str | None]:
    """The language and the script that a code stands for. Simplified Chinese is (zh, Hans)."""
    own = locale(code)
    likeliest = get_global("likely_subtags").get(own.language, own.language)
    return own.language, own.script or parse_locale(likeliest)[2]


def nearest(code: str, offered: Iterable[str]) -> str | None:
    """The offered code that best serves a reader of `code`, if any does.

    That is the same locale, or else the same language in the same script, or else the bare language.
    """
    codes, bare = sorted(offered, key=len), locale(code).language
    same = (each for each in codes if locale(each) == locale(code))
    alike = (each for each in codes if writing(each) == writing(code))
    return next(same, None) or next(alike, None) or (bare if bare in codes else None)
