"""Something that a reader of the results should know."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["info", "warning"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    subject: str  # an item, an attribute, a model, or the part of the analysis concerned
    message: str  # whole sentences in plain words; never a student's id or answers
