"""Rules on the cohort as a whole, on its blanks, and on the exam's other years."""

from collections.abc import Iterator, Sequence

from cdm_engine.findings import Finding, error, warning
from expectations.rules import Row, Rule, among, at_least, between, each, never, no_rows


def _skips_or_choices(row: Row) -> Finding:
    if row["electives"]:
        return error("answers.electives_unsettled", "cohort", setting=row["electives"])
    return error("answers.skips_unsettled", "cohort")


BLANK_RULES = (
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


ASSUMED = [("blanks_assumed", "==", True)]


def _already_loaded(found: Sequence[Row]) -> Iterator[Finding]:
    years = [f"{row['exam']} {row['year']}" for row in found[0]["rows"]]
    yield error("answers.already_loaded", "years", years=years)


COHORT_RULES = (
    Rule(
        "has_students",
        "Somebody answered something.",
        between("students", low=1),
        each(lambda _: error("answers.no_students", "cohort")),
    ),
    Rule(
        "has_a_cohort",
        "With a Q-matrix, there is more than one student.",
        between("students", low=2),
        each(lambda _: error("answers.one_student", "cohort")),
        where=[("parameters", ">", 0), ("students", ">", 0)],
    ),
    Rule(
        "blanks_settled",
        "At most 40% of cells are blank, unless a design or a setting explains them.",
        between("blank_share", high=0.4),
        each(lambda row: error("answers.blanks_unsettled", "cohort", share=row["blank_share"])),
        where=ASSUMED,
    ),
    Rule(
        "few_blanks",
        "At most 10% of cells are blanks that were assumed to be wrong.",
        between("blank_share", high=0.1),
        each(lambda row: warning("answers.many_blanks", "cohort", share=row["blank_share"])),
        "warning",
        where=ASSUMED,
    ),
    Rule(
        "no_blank_blocks",
        "On a single form, at most 1% of students leave the same whole block blank.",
        between("block_share", high=0.01),
        each(lambda row: warning("answers.blank_block", "cohort", share=row["block_share"])),
        "warning",
        where=ASSUMED,
    ),
    Rule(
        "scores_above_chance",
        "Low scores that came without a key correlate, as those of a hard test do.",
        at_least("correlation", "least_correlation"),
        each(
            lambda row: error("key.scores_like_chance", "cohort", score=row["facility"], r=row["correlation"])
        ),
    ),
    Rule(
        "marks_agree",
        "Marks that could be the numbers of options rise together, as marks do.",
        at_least("marks_correlation", "least_marks_correlation"),
        each(lambda row: error("key.marks_like_options", "cohort", r=row["marks_correlation"])),
    ),
    Rule(
        "items_agree",
        "The mean item-rest correlation is at least 0.05.",
        between("correlation", low=0.05),
        each(lambda row: warning("answers.items_disagree", "cohort", r=row["correlation"])),
        "warning",
    ),
    Rule(
        "zero_scores",
        "Scores of zero are not, beyond doubt, more common than the other scores imply.",
        between("zero_evidence", high=0.999),
        each(
            lambda row: error(
                "answers.zeros_absent",
                "cohort",
                n=row["zero_suspects"],
                expected=row["plausible_zeros"],
                rows=row["zero_rows"],
            )
        ),
    ),
    Rule(
        "few_zeros",
        "There is not even half of that evidence.",
        between("zero_evidence", high=0.5),
        each(
            lambda row: warning(
                "answers.many_zeros",
                "cohort",
                n=row["zero_suspects"],
                expected=row["plausible_zeros"],
                rows=row["zero_rows"],
            )
        ),
        "warning",
    ),
    Rule(
        "single_answers",
        "No student answered only one item.",
        among("single_answers", 0),
        each(lambda row: warning("answers.single_answers", "cohort", n=row["single_answers"])),
        "warning",
    ),
    Rule(
        "enough_students",
        "There are two students for each parameter of the saturated model.",
        between("students_per_parameter", low=2),
        each(
            lambda row: warning(
                "estimation.few_students", "cohort", students=row["students"], parameters=row["parameters"]
            )
        ),
        "warning",
    ),
)

YEAR_RULES = (
    Rule(
        "new_cohort",
        "No other year of the exam has these responses.",
        no_rows(),
        _already_loaded,
        where=[("has_same_responses", "==", True)],
    ),
)
