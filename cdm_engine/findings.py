"""Something that a reader of the results should know, as a code and its parameters.

Each language's catalogue holds the sentence for each code. Give the four constructors a literal code and
literal keyword names: a test finds their calls in the source, and holds every catalogue to them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["info", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    code: str  # "topic.name"
    severity: Severity = "info"
    subject: str = ""  # the item, attribute, model or part of the analysis concerned
    # JSON values, lists of them, or other findings; never a student's id or answers
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)


def note(code: str, subject: str, /, **parameters: Any) -> Finding:
    return Finding(code, "info", subject, parameters)


def warning(code: str, subject: str, /, **parameters: Any) -> Finding:
    return Finding(code, "warning", subject, parameters)


def error(code: str, subject: str, /, **parameters: Any) -> Finding:
    """One that rejects the run."""
    return Finding(code, "error", subject, parameters)


def reason(code: str, /, **parameters: Any) -> Finding:
    """Why a figure is null, or a clause of another finding."""
    return Finding(code, parameters=parameters)
