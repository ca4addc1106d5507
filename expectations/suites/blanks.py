"""Blanks whose meaning matters and is not known. These rules are part of the suite `cohort`."""

from cdm_engine.findings import Finding, error
from expectations.rules import Row, Rule, between, each, never


def _skips_or_choices(row: Row) -> Finding:
    if row["electives"]:
        return error("answers.electives_unsettled", "cohort", setting=row["electives"])
    return error("answers.skips_unsettled", "cohort")


RULES = (
    Rule(
        "zeros_present",
        "Where many cells are blank, some answer is wrong.",
        never("lacks_zeros", True),
        each(lambda _: error("answers.no_zeros", "cohort")),
    ),
    Rule(
        "electives_settled",
        "No items are answered in place of each other, unless a design or a setting says so.",
        never("has_electives", True),
        each(_skips_or_choices),
    ),
    Rule(
        "skips_settled",
        "Where most items are common to all and blanks would count as missing, at most 0.5% are skipped.",
        between("common_skips", high=0.005),
        each(_skips_or_choices),
    ),
    Rule(
        "trailing_blanks_settled",
        "At most 10% of the students stop early, unless a setting says what that means.",
        between("stopped_share", high=0.1),
        each(lambda row: error("answers.trailing_unsettled", "cohort", share=row["stopped_share"])),
    ),
)
