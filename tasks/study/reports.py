"""The study file's `[reports]` section. docs/reports.md describes each setting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from babel import localedata
from pydantic import BaseModel, ConfigDict, model_validator

from tasks.wording.catalogues import languages
from warehouse.errors import Refusal
from warehouse.readers.names import fold, listing
from warehouse.rewording import ROOT

Language = str  # a CLDR code, such as zh or pt_BR


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SkillWords(Section):
    name: str | None = None
    description: str | None = None


class LevelWords(Section):
    names: tuple[str, ...] = ()
    descriptors: tuple[str, ...] = ()

    def of(self, count: int) -> Self:
        """With another number of levels than the study file names, nothing says which name is whose."""
        return type(self)(**{field: words for field, words in self if len(words) == count})


class BoardWords(Section):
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

    def fitted(self, attributes: Sequence[str], n_levels: int) -> Self:
        """To a run: with its spelling of the attributes, and words for the levels if they are as many."""
        spelling = {fold(name): name for name in attributes}
        skills = {spelling.get(fold(name), name): words for name, words in self.attributes.items()}
        return self.model_copy(update={"attributes": skills, "levels": self.levels.of(n_levels)})


class ReportSettings(BoardWords):
    """In a run's wording, the language ROOT has the words of `[attributes]` and `[levels]`."""

    language: Language = "en"
    languages: dict[Language, Translation] = {}

    @property
    def offered(self) -> list[Language]:
        own = (code for code, each in self.languages.items() if each.phrases or each.catalogue)
        return sorted({*languages(), *own})

    @property
    def translation(self) -> Translation:
        return self.languages.get(self.language, Translation())

    @model_validator(mode="after")
    def _has_each_catalogue(self) -> Self:
        for code in {self.language, *self.languages.keys() - {ROOT}}:
            if not localedata.exists(code):
                raise ValueError(f"{code} is not a language's code, such as en, zh, fr or pt_BR")
            if code not in self.offered:
                raise ValueError(f"{code} needs a `catalogue` under [reports.languages.{code}]")
        return self

    def in_language(self, language: Language | None = None) -> Self:
        """What the language's section leaves out stays as the rest of the study file has it."""
        if language not in (None, *self.offered):
            raise Refusal(
                f"This run has no catalogue for {language}, only for {listing(self.offered)}. "
                "docs/reports.md says how to add a language."
            )
        chosen = self.model_copy(update={"language": language or self.language})
        own = chosen.translation.model_dump(include=set(BoardWords.model_fields), exclude_none=True)
        return chosen.model_copy(update=own)

    def fitted(self, attributes: Sequence[str], n_levels: int) -> Self:
        each = {code: own.fitted(attributes, n_levels) for code, own in self.languages.items()}
        return self.model_copy(update={"languages": each})
