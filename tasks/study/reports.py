"""The study file's `[reports]` section. examples/study.toml describes each setting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from tasks.wording.catalogues import languages
from tasks.wording.locales import is_language, nearest
from warehouse.errors import Refusal
from warehouse.readers.names import fold, listing
from warehouse.rewording import ROOT

Language = str  # a CLDR code, such as zh, zh_TW or pt_BR


class WordingSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SkillWords(WordingSection):
    name: str | None = None
    description: str | None = None


class LevelWords(WordingSection):
    names: tuple[str, ...] = ()
    descriptors: tuple[str, ...] = ()

    def of(self, count: int) -> Self:
        """The names and descriptors, where there are `count` of them.

        Otherwise they cannot be matched to the levels.
        """
        return type(self)(**{field: words for field, words in self if len(words) == count})


class BoardWords(WordingSection):
    title: str | None = None
    board: str | None = None
    # The board's own words to students. Each has a plain default in the report's language.
    covers: str | None = None
    meaning: str | None = None
    use: str | None = None


class Translation(BoardWords):
    attributes: dict[str, SkillWords] = {}
    levels: LevelWords = LevelWords()
    catalogue: Path | None = None  # read into `phrases` with the study file, so that the run keeps it
    phrases: dict[str, str] = {}

    def for_run(self, attributes: Sequence[str], n_levels: int) -> Self:
        """These words with the run's spelling of attributes, less level names that do not fit its levels."""
        spelling = {fold(name): name for name in attributes}
        skills = {spelling.get(fold(name), name): words for name, words in self.attributes.items()}
        return self.model_copy(update={"attributes": skills, "levels": self.levels.of(n_levels)})


class ReportSettings(BoardWords):
    """The `[reports]` section.

    In a run's wording, the language ROOT has the words of `[attributes]` and `[levels]`.
    """

    language: Language = "en"
    languages: dict[Language, Translation] = {}

    @property
    def offered(self) -> list[Language]:
        own = (code for code, each in self.languages.items() if each.phrases or each.catalogue)
        return sorted({*languages(), *own})

    @property
    def translation(self) -> Translation:
        return self.translation_for(self.language) or Translation()

    def translation_for(self, language: Language) -> Translation | None:
        """The section of the nearest language, so that `[reports.languages.zh]` also serves zh_CN."""
        code = nearest(language, self.languages.keys() - {ROOT})
        return self.languages[code] if code else None

    @model_validator(mode="after")
    def _has_each_catalogue(self) -> Self:
        codes = {self.language, *self.languages.keys() - {ROOT}}
        for code in codes:
            if not is_language(code):
                raise ValueError(f"{code} is not a language's code, such as en, zh, fr or pt_BR")
        for code in codes:
            if not nearest(code, self.offered):
                raise ValueError(f"{code} needs a `catalogue` under [reports.languages.{code}]")
        return self

    def in_language(self, language: Language | None = None) -> Self:
        """The settings in one language. Words that its section lacks come from the rest of the study file."""
        if language and not (is_language(language) and nearest(language, self.offered)):
            raise Refusal(
                f"This run has no catalogue for {language}, only for {listing(self.offered)}. "
                "docs/reference.md#wording-and-languages says how to add a language."
            )
        chosen = self.model_copy(update={"language": language or self.language})
        own = chosen.translation.model_dump(include=set(BoardWords.model_fields), exclude_none=True)
        return chosen.model_copy(update=own)

    def for_run(self, attributes: Sequence[str], n_levels: int) -> Self:
        each = {code: own.for_run(attributes, n_levels) for code, own in self.languages.items()}
        return self.model_copy(update={"languages": each})
