"""Rules on files, sheets, booklets, groups and blocks of scripts. A profile has a row for each at fault."""

import json
from collections.abc import Iterator, Sequence

from cdm_engine.findings import Finding, error, reason, warning
from expectations.rules import Row, Rule, between, each, never


def _who(row: Row) -> Finding:
    if row["column"] is None:
        return reason("key.of_file", file=row["part"], n=row["students"])
    if not row["part"]:
        return reason("key.of_no_group", column=row["column"], n=row["students"])
    return reason("key.of_group", column=row["column"], group=row["part"], n=row["students"])


def _at_chance(row: Row) -> Finding:
    return error(
        "key.part_at_chance",
        row["part"],
        who=_who(row),
        score=row["score"],
        elsewhere=row["elsewhere"],
        rows=row["rows"],
    )


def _weak(rows: Sequence[Row]) -> Iterator[Finding]:
    parts = [
        reason(
            "key.weak_part",
            part=" ".join(filter(None, (row["column"], row["part"]))),
            n=row["students"],
            score=row["score"],
        )
        for row in sorted(rows, key=lambda row: -row["students"])
    ]
    yield warning("key.parts_weak", "parts", parts=parts)


def _items_at_chance(row: Row) -> Finding:
    return error(
        "key.part_items",
        row["part"],
        who=_who(row),
        items=row["affected"],
        score=row["score"],
        elsewhere=row["elsewhere"],
        rows=row["rows"],
    )


def _lost_page(row: Row) -> Finding:
    items, names = row["affected"], json.dumps(row["affected"], ensure_ascii=False)
    what = reason("answers.page_blank") if row["is_blank"] else reason("answers.page_zeros")
    remedy = "" if row["is_blank"] else reason("answers.empty_them")
    return error(
        "answers.lost_page",
        items[0],
        n=row["scripts"],
        what=what,
        first=items[0],
        last=items[-1],
        rows=row["rows"],
        remedy=remedy,
        names=names,
    )


PART_RULES = (
    Rule(
        "parts_above_chance",
        "No part of the cohort scores at chance, unless it answers as weak students do.",
        never("at_chance_on", "paper"),
        each(_at_chance),
    ),
    Rule(
        "parts_agree",
        "No part scores at chance on an item where like students elsewhere are far above it.",
        never("at_chance_on", "items"),
        each(_items_at_chance),
    ),
    Rule(
        "no_weak_parts",
        "No part of the cohort is so weak that it scores at chance.",
        never("at_chance_on", "weak"),
        _weak,
        "warning",
    ),
)

PAGE_RULES = (
    Rule(
        "pages_complete",
        "No block of scripts lacks the same stretch of items.",
        between("scripts", high=0),
        each(_lost_page),
    ),
)
