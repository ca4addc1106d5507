"""The study file's `[reports]` section. docs/reports.md describes each setting."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Language = Literal["en", "zh"]


class ReportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    language: Language = "en"
    title: str | None = None
    board: str | None = None
    # The board's own words to students. Each has a plain default in the report's language.
    covers: str | None = None
    meaning: str | None = None
    use: str | None = None
