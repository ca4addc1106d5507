"""The study file's `[design]` and `[attributes.NAME]` sections. docs/qmatrix.md describes each setting."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt, field_validator


class DesignSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    raters: tuple[Path, ...] = ()
    drop_thin_attributes: bool | None = None  # by default, only from a Q-matrix built from raters
    min_items: PositiveInt = 3

    @field_validator("raters")
    @classmethod
    def _are_a_panel(cls, raters: tuple[Path, ...]) -> tuple[Path, ...]:
        if len(raters) == 1 or len(set(raters)) < len(raters):
            raise ValueError("list two or more different sheets, or give a single one as `qmatrix`")
        return raters


class AttributeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str | None = None
    description: str | None = None
    standard_level: PositiveInt | None = None
