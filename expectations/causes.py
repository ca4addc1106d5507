"""Which failures merely follow from others, so that a refusal can give causes and leave out their effects."""

from collections.abc import Sequence
from dataclasses import replace

from expectations.rules import Row
from expectations.runner import Outcome, Validation

ONE_ITEM = {"key_agrees", "item_agrees", "item_discriminates", "item_passed", "item_failed", "items_agree"}
KEYS = {"keys_chosen", "keys_unbeaten", *ONE_ITEM}
SCRIPTS = {"parts_above_chance", "parts_agree", "no_weak_parts", "pages_complete", "zero_scores", "few_zeros"}
SCORES = {"marks_agree", "key_in_step", "scores_above_chance", *KEYS, *SCRIPTS}
BLANKS = {"few_blanks", "no_blank_blocks", "item_blanks", "item_takers", "single_answers"}
UNSETTLED = {"blanks_settled", "electives_settled", "skips_settled", "trailing_blanks_settled", *BLANKS}
UNREAD = {"zeros_present", "item_taken", "attribute_taken", *UNSETTLED, *SCORES}
ROWS_LOST = {"has_students", "has_a_cohort", "enough_students"}

# Each rule, with those that its failure explains on the same items and booklet. Causes come first.
EFFECTS = {
    "not_students": set(),
    "ragged_rows": ROWS_LOST,
    "string_lengths": ROWS_LOST,
    "unknown_booklets": ROWS_LOST,
    "rounded_ids": {"repeated_ids"},
    "uncalculated_cells": ROWS_LOST | UNREAD,
    "bad_cells": {"steps_match", "single_marks", *SCORES},
    "has_students": {"enough_students", *UNREAD},
    "has_a_cohort": {"enough_students", *UNREAD},
    "items_present": {"attribute_taken"},
    "zeros_present": UNSETTLED | SCORES,
    "electives_settled": {"pages_complete", *UNSETTLED},
    "blanks_settled": UNSETTLED | SCORES,
    "marks_agree": {"steps_match", *SCORES},
    "key_in_step": KEYS | SCRIPTS,
    "scores_above_chance": KEYS | SCRIPTS,
    "zero_scores": {"few_zeros"},
    "parts_above_chance": {"pages_complete", "few_zeros", *ONE_ITEM},
    "pages_complete": {"parts_agree", "trailing_blanks_settled", *BLANKS, *ONE_ITEM},
    "trailing_blanks_settled": BLANKS,
    "single_marks": KEYS,
    "parts_agree": KEYS,
    "keys_chosen": KEYS,
    "keys_unbeaten": ONE_ITEM,
    "item_discriminates": {"key_agrees", "item_agrees"},
}


def without_effects(validations: Sequence[Validation]) -> list[Validation]:
    """Strips the findings of each rule that fails only as an effect, and lowers its severity to `info`."""
    causes: list[tuple[str, Row]] = []
    kept = {}
    for outcome in causes_first(validations):
        name = outcome.rule.name
        rows = [
            row
            for row in outcome.failed
            if not any(name in EFFECTS[cause] - {cause} and _overlap(own, row) for cause, own in causes)
        ]
        causes += [(name, row) for row in rows if name in EFFECTS]
        rule = outcome.rule if rows or outcome.success else replace(outcome.rule, severity="info")
        kept[id(outcome)] = replace(outcome, rule=rule, failed=rows)
    return [replace(each, outcomes=[kept[id(outcome)] for outcome in each.outcomes]) for each in validations]


def causes_first(validations: Sequence[Validation]) -> list[Outcome]:
    """Sorts the outcomes: faults in the files' rows, then the causes, then the rest."""
    ranks = {name: rank for rank, name in enumerate(EFFECTS)}
    ranked = [
        ((each.suite != "rows", ranks.get(outcome.rule.name, len(ranks))), outcome)
        for each in validations
        for outcome in each.outcomes
    ]
    return [outcome for _, outcome in sorted(ranked, key=lambda pair: pair[0])]


def _overlap(cause: Row, effect: Row) -> bool:
    """Says whether two rows share an item and a booklet. A row that names none is about all of them."""
    booklets = {cause.get("booklet"), effect.get("booklet")} - {None}
    first, second = _items(cause), _items(effect)
    return len(booklets) < 2 and (first is None or bool(first if second is None else first & second))


def _items(row: Row) -> set[str] | None:
    if row.get("item"):
        return {row["item"]}
    return None if row.get("affected") is None else set(row["affected"])
