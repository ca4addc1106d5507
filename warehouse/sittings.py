"""A sitting is stored as an exam of its own, named EXAM@SITTING.

So each has its own versions, sign-off and trend over the years, and `exam` and `year` still name one cohort.
"""

from warehouse.errors import Refusal
from warehouse.snapshot import exam_key

AT = "@"


def at_sitting(exam: str, sitting: str | None) -> str:
    if sitting is not None and (AT in sitting or not sitting.strip()):
        raise Refusal(f"A sitting's label cannot be empty or hold {AT}.")
    return exam if sitting is None else exam + AT + sitting


def split(name: str) -> tuple[str, str]:
    """Splits a name into the exam and the sitting, which is empty if there is none."""
    exam, _, sitting = name.rpartition(AT)
    return (exam, sitting) if exam else (name, "")


def is_of(name: str, exam: str) -> bool:
    """Says whether the name is that exam's, or one of its sittings'."""
    return exam_key(exam) in (exam_key(name), exam_key(split(name)[0]))


def overlap(first: str, second: str) -> bool:
    """Says whether the names are of one exam, or of an exam and one of its sittings."""
    return is_of(first, second) or is_of(second, first)
