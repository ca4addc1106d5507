"""The study file's `[models]` section."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Candidate = Literal["GDINA", "LCDM", "DINA", "DINO", "ACDM", "LLM", "RRUM", "mixed"]


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    candidates: tuple[Candidate, ...] = Field(
        default=("GDINA", "LCDM", "DINA", "DINO", "ACDM", "LLM", "RRUM", "mixed"), min_length=1
    )
    structure: Literal["free", "higher-order"] = "free"
    starts: int | None = Field(default=None, ge=1, le=1000)  # by default, until the best maximum recurs
    max_steps: int = Field(default=5000, ge=1)
    seed: int = Field(default=0, ge=0)
