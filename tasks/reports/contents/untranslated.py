"""What a report cannot give in its language, for whoever asked for it."""

from collections.abc import Iterator

from tasks.reports.contents.results import Results
from tasks.study.reports import BoardWords, SkillWords
from tasks.wording.catalogues import left_in_english
from tasks.wording.sentences import Words


def untranslated(results: Results) -> Iterator[str]:
    """The board's usual words are taken to be in the study file's own language."""
    t, settings, code = Words(), results.settings, results.settings.language
    if phrases := left_in_english(code, settings.translation.phrases):
        yield t("terminal.report.in_english", language=code, n=len(phrases), keys=phrases[:5])
    if code != results.usual_language and (missing := list(_missing(results))):
        yield t("terminal.report.untranslated", language=code, settings=missing)


def _missing(results: Results) -> Iterator[str]:
    own, usual = results.wordings
    yield from (
        name for name in BoardWords.model_fields if getattr(results.settings, name) and not getattr(own, name)
    )
    yield from (f"levels.{name}" for name, words in usual.levels if words and not getattr(own.levels, name))
    for key, skill in usual.attributes.items():
        other = own.attributes.get(key, SkillWords())
        yield from (f"attributes.{key}.{name}" for name, words in skill if words and not getattr(other, name))
