"""Faults that the readers found in single rows and cells. The profile has a row for each kind found."""

from collections.abc import Callable

from cdm_engine.findings import Finding, error
from expectations.rules import Rule, each, never


def _none(fault: str, description: str, finding: Callable[[int], Finding]) -> Rule:
    return Rule(fault, description, never("fault", fault), each(lambda row: finding(row["count"])))


RULES = (
    _none("ragged_rows", "Every row fits the header.", lambda n: error("answers.ragged_rows", "rows", n=n)),
    _none(
        "uncalculated_cells",
        "Every formula has a value.",
        lambda n: error("answers.uncalculated_cells", "rows", n=n),
    ),
    _none(
        "bad_cells",
        "Every cell is an answer, a blank or a known code.",
        lambda n: error("answers.bad_cells", "rows", n=n),
    ),
    _none(
        "empty_ids", "Every row with answers has an id.", lambda n: error("answers.empty_ids", "rows", n=n)
    ),
    _none(
        "repeated_ids",
        "No id occurs twice in a sitting.",
        lambda n: error("answers.repeated_ids", "rows", n=n),
    ),
    _none(
        "not_students",
        "Every row is plainly a student, or plainly not.",
        lambda n: error("answers.not_students", "rows", n=n),
    ),
    _none(
        "rounded_ids",
        "No id was rounded by a spreadsheet.",
        lambda n: error("answers.rounded_ids", "rows", n=n),
    ),
    _none(
        "bad_weights",
        "Every weight is plainly a positive number.",
        lambda n: error("answers.bad_weights", "rows", n=n),
    ),
    _none(
        "empty_sittings",
        "Every row with answers names its sitting.",
        lambda n: error("answers.empty_sittings", "rows", n=n),
    ),
    _none(
        "unknown_booklets",
        "The key has every student's booklet.",
        lambda n: error("answers.unknown_booklets", "rows", n=n),
    ),
    _none(
        "string_lengths",
        "Every answer string is as long as its key.",
        lambda n: error("answers.string_lengths", "rows", n=n),
    ),
    _none(
        "stray_answers",
        "Each student has one answer per item, under its right name.",
        lambda n: error("answers.stray_answers", "rows", n=n),
    ),
    _none(
        "disputed_marks",
        "Where there are both a key and marks, they agree.",
        lambda n: error("key.disputed_marks", "rows", n=n),
    ),
)
