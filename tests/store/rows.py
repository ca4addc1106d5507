"""The least that a run needs for the store to decide about it."""

from functools import cache

from warehouse.folders import conform, labelled, parquet
from warehouse.schema.amendments import AMENDMENTS
from warehouse.schema.inputs import INTAKE, ITEM_MARKS, ITEMS, PATTERNS, STUDENTS


def intake(answers):
    return dict.fromkeys(column.name for column in INTAKE.columns) | {"answers_fingerprint": answers}


@cache
def tiny_files(labels, scripts, fingerprint, amended=()):
    """`scripts` are pairs of an id and three scores, such as ("ann", "101")."""
    tables = {
        INTAKE: [intake(fingerprint)],
        ITEMS: [
            {"item": f"item{place}", "position": place, "max_score": 1, "passage": None}
            for place in (1, 2, 3)
        ],
        ITEM_MARKS: [
            {"item": f"item{n}", "symbol": str(mark), "mark": mark} for n in (1, 2, 3) for mark in (0, 1)
        ],
        PATTERNS: [{"pattern": n, "answers": f"{n:03b}", "students": 1, "weight": 1} for n in range(8)],
        STUDENTS: [{"student_id": each, "pattern": int(scores, 2), "weight": 1} for each, scores in scripts],
        AMENDMENTS: [{"student_id": each, "kind": "late", "amended_run_id": ""} for each in amended],
    }
    return {
        f"{table.name}.parquet": parquet(labelled(table, conform(table, rows), dict(labels)))
        for table, rows in tables.items()
        if rows
    }
