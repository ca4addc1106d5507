"""The study file's `[reports]` section. docs/reports.md describes each setting."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict

from tasks.reports.catalogues import languages

if TYPE_CHECKING:
    Language = str
else:
    Language = Literal[*languages()]


class ReportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    language: Language = "en"
    title: str | None = None
    board: str | None = None
    # The board's own words to students. Each has a plain default in the report's language.
    covers: str | None = None
    meaning: str | None = None
    use: str | None = None
