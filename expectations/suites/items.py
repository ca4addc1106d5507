"""Rules on each item, and on each attribute."""

from collections.abc import Iterator, Sequence

from cdm_engine.findings import Finding, error, reason, warning
from expectations.rules import Row, Rule, at_least, between, each, equal, never, not_null, unique

PRESENT, TAKEN = ("files", ">", 0), ("attempts", ">", 0)


def _absent(rows: Sequence[Row]) -> Iterator[Finding]:
    names = [
        reason("answers.perhaps", item=row["item"], heading=row["near_match"])
        if row["near_match"]
        else row["item"]
        for row in rows
    ]
    yield error("answers.items_absent", "cohort", items=names)


def _identical_columns(rows: Sequence[Row]) -> Iterator[Finding]:
    first: dict[str, str] = {}
    for row in rows:
        if (twin := first.setdefault(row["entries"], row["attribute"])) != row["attribute"]:
            yield error("qmatrix.twins", row["attribute"], twin=twin, attribute=row["attribute"])


ITEM_RULES = (
    Rule("items_present", "Every item is in some response file.", not_null("first_file"), _absent),
    Rule(
        "item_has_attribute",
        "Every item requires an attribute.",
        between("attributes", low=1),
        each(lambda row: error("qmatrix.empty_row", row["item"], item=row["item"])),
    ),
    Rule(
        "steps_match",
        "An item that the Q-matrix gives by step has a mark for each step.",
        never("steps_match", False),
        each(
            lambda row: error(
                "qmatrix.steps_unmatched",
                row["item"],
                item=row["item"],
                steps=row["steps"],
                marks=row["marks"],
            )
        ),
    ),
    Rule(
        "single_marks",
        "At most 20% of an item's answers mark several options, unless its key does.",
        between("double_share", high=0.2),
        each(
            lambda row: error("key.several_options", row["item"], item=row["item"], share=row["double_share"])
        ),
        where=[("double_marked", ">=", 5)],
    ),
    Rule(
        "item_in_every_file",
        "Every item is in every file.",
        equal("files", "files_read"),
        each(
            lambda row: warning(
                "answers.not_in_every_file", row["item"], item=row["item"], n=row["files_read"] - row["files"]
            )
        ),
        "warning",
        where=[PRESENT],
    ),
    Rule(
        "item_taken",
        "Somebody answered every item.",
        between("attempts", low=1),
        each(lambda row: warning("answers.item_untaken", row["item"], item=row["item"])),
        "warning",
        where=[PRESENT, ("attempt_share", ">=", 0)],
    ),
    Rule(
        "item_takers",
        "An item that under half of the students answered has 20 answers.",
        between("attempts", low=20),
        each(lambda row: warning("answers.few_takers", row["item"], item=row["item"], n=row["attempts"])),
        "warning",
        where=[TAKEN, ("attempt_share", "<", 0.5)],
    ),
    Rule(
        "item_failed",
        "Not every answer to an item is right.",
        never("right_share", 1),
        each(lambda row: warning("items.all_right", row["item"], item=row["item"])),
        "warning",
        where=[("facility", ">", 0.9)],  # or its wrong answers are the blanks
    ),
    Rule(
        "item_passed",
        "Not every answer to an item is wrong.",
        never("right_share", 0),
        each(lambda row: warning("key.all_wrong", row["item"], item=row["item"])),
        "warning",
    ),
    Rule(
        "item_blanks",
        "Where blanks count as wrong, at most half of the students leave an item blank.",
        between("blank_share", high=0.5),
        each(
            lambda row: warning(
                "answers.item_blanks", row["item"], item=row["item"], share=row["blank_share"]
            )
        ),
        "warning",
        where=[TAKEN, ("blanks_are", "==", "wrong")],
    ),
    Rule(
        "item_discriminates",
        "No item is unrelated to the others.",
        never("is_dead", True),
        each(
            lambda row: warning(
                "items.dead",
                row["item"],
                item=row["item"],
                r=row["correlation"],
                typical=row["typical_correlation"],
            )
        ),
        "warning",
    ),
    Rule(
        "item_agrees",
        "Stronger students do no worse on an item that is given as scores.",
        at_least("correlation", "least_correlation"),
        each(lambda row: warning("key.item_reversed", row["item"], item=row["item"], r=row["correlation"])),
        "warning",
        where=[("has_key", "==", False)],
    ),
)

ATTRIBUTE_RULES = (
    Rule(
        "attribute_has_item",
        "Some item requires every attribute.",
        between("items", low=1),
        each(lambda row: error("qmatrix.empty_column", row["attribute"], attribute=row["attribute"])),
    ),
    Rule(
        "attribute_taken",
        "Somebody answered an item of every attribute.",
        between("items_taken", low=1),
        each(lambda row: warning("skills.attribute_untaken", row["attribute"], attribute=row["attribute"])),
        "warning",
    ),
    Rule(
        "attributes_differ",
        "No two attributes are required by just the same items.",
        unique("entries"),
        _identical_columns,
    ),
)
