"""Rules on the key of each booklet, and of each item in it."""

from cdm_engine.findings import Finding, error, reason, warning
from expectations.key_profiles import SHIFT_GAIN
from expectations.rules import Row, Rule, at_least, between, each, never


def _where(row: Row) -> Finding | str:
    return reason("key.in_booklet", booklet=row["booklet"]) if row["booklet"] else ""


def _shifted(row: Row) -> Finding:
    places = row["shift"]
    return error(
        "key.shifted",
        "key",
        where=_where(row),
        first=row["first_item"],
        last=row["last_item"],
        now=row["score_now"],
        shifted=row["score_shifted"],
        shift=reason("key.later", n=places) if places > 0 else reason("key.earlier", n=-places),
    )


def _at_chance(row: Row) -> Finding:
    return error("key.at_chance", "key", where=_where(row), score=row["score"], chance=row["chance"])


def _unchosen(row: Row) -> Finding:
    likely = reason("key.likely", key=row["likely_key"]) if row["likely_key"] else reason("key.none_likely")
    return error(
        "key.unchosen", row["item"], item=row["item"], where=_where(row), key=row["key"], likely=likely
    )


def _beaten(row: Row) -> Finding:
    return error(
        "key.beaten",
        row["item"],
        item=row["item"],
        where=_where(row),
        key=row["key"],
        r=row["correlation"],
        likely=row["likely_key"],
        likely_r=row["likely_correlation"],
    )


def _miskeyed(row: Row) -> Finding:
    likely = (
        reason("key.preferred", key=row["likely_key"]) if row["likely_key"] else reason("key.none_likely")
    )
    return warning(
        "key.miskeyed",
        row["item"],
        item=row["item"],
        where=_where(row),
        key=row["key"],
        r=row["correlation"],
        likely=likely,
    )


BOOKLET_RULES = (
    Rule(
        "key_in_step",
        "No stretch of items at chance would gain 25 points from a shifted key.",
        between("shift_gain", high=SHIFT_GAIN),
        each(_shifted),
    ),
    Rule(
        "scores_above_chance",
        "The mean score is at least 3 points above guessing.",
        at_least("score", "least_score"),
        each(_at_chance),
    ),
)

KEY_RULES = (
    Rule(
        "keys_chosen",
        "At least 0.2% of the students gave each key.",
        between("key_share", low=0.002),
        each(_unchosen),
        where=[("is_judged", "==", True)],
    ),
    Rule(
        "keys_unbeaten",
        "No key with a negative correlation is beaten, beyond doubt, by another answer.",
        never("is_beaten", True),
        each(_beaten),
    ),
    Rule(
        "key_agrees",
        "Stronger students give each key no less often.",
        at_least("correlation", "least_correlation"),
        each(_miskeyed),
        "warning",
    ),
)
