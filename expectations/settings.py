"""One of the study file's `[[expectations]]`. examples/study.toml describes them."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

# A `row_condition` may be code, which a study file must not be able to run.
RESERVED = {
    "row_condition",
    "condition_parser",
    "result_format",
    "catch_exceptions",
    "batch_id",
    "meta",
    "id",
}


class BoardExpectation(BaseModel):
    """An expectation that the board states. Any further setting is passed to it as an argument."""

    model_config = ConfigDict(extra="allow", frozen=True)

    profile: str
    type: str
    severity: Literal["info", "warning", "error"] = "error"
    description: str | None = None
    where: dict[str, Any] = {}  # by column: the value, or the values, of the rows that it applies to

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _has_plain_arguments(self) -> Self:
        if reserved := sorted(RESERVED & self.arguments.keys()):
            raise ValueError(f'cogpath sets `{reserved[0]}`. To choose rows, write where = {{ item = "q7" }}')
        return self
