"""What an item's options say of it. The gate has already named wrong keys and dead items."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cdm_engine.findings import Finding, note, reason, warning

Row = Mapping[str, Any]  # of `item_options`
DEVIATE = 2.13  # one-sided, 5% over three distractors
RIVAL_SHARE = 0.05  # the usual least share of a working distractor
LEAST_LEAD = 0.03  # of a rival's correlation, over the key's
UNUSED = 0.02  # of the wrong answers, and at most 1% of all
FEWEST_WRONG = 25


def option_findings(rows: Sequence[Row]) -> Iterator[Finding]:
    item, booklet = rows[0]["item"], rows[0]["booklet"]
    where = reason("key.in_booklet", booklet=booklet) if booklet else ""
    answers = [row for row in rows if row["kind"] in ("option", "written")]
    keys, wrong = ([row for row in answers if row["is_key"] == side] for side in (True, False))
    if keys:
        key = max(keys, key=_correlation)
        rival = max((row for row in wrong if row["share"] >= RIVAL_SHARE), key=_correlation, default=key)
        is_positive = _correlation(rival) > DEVIATE / sum(row["students"] for row in rows) ** 0.5
        if is_positive and 0 <= _correlation(key) < _correlation(rival) - LEAST_LEAD:
            yield warning(
                "key.distractor_beats",
                item,
                item=item,
                where=where,
                key=key["option"],
                r=key["correlation"],
                option=rival["option"],
                share=rival["share"],
                option_r=rival["correlation"],
            )
    if unused := _unused(answers, wrong):
        yield note("items.unused_options", item, item=item, where=where, options=unused, n=len(unused))


def _correlation(row: Row) -> float:
    return float(row["correlation"] or 0)


def _unused(answers: Sequence[Row], wrong: Sequence[Row]) -> list[str]:
    """Of a single-choice item. An easy one has too few wrong answers to tell."""
    errors = sum(row["students"] for row in wrong)
    if errors < FEWEST_WRONG or any(row["kind"] != "option" or len(row["option"]) > 1 for row in answers):
        return []
    return [row["option"] for row in wrong if row["students"] < UNUSED * errors and row["share"] < 0.01]
