"""Every profile that the gate validates, by the name of its suite. examples/study.toml describes them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cdm_engine.data.categories import Categories
from cdm_engine.data.qmatrix import QMatrix
from expectations import answer_profiles, key_profiles
from expectations.screening.pages import page_profile
from expectations.screening.parts import Partition, part_profile
from expectations.screening.scripts import Scripts
from expectations.screening.zeros import zero_figures
from warehouse.readers.layout.account import Layout
from warehouse.readers.names import listing
from warehouse.readers.scoring.answers import Kind
from warehouse.readers.scoring.outcomes import MarkedItem
from warehouse.readers.scoring.scores import Scores

Rows = list[dict[str, Any]]
SPOILT = 0.2  # of an item's answers; by judgement, so many bad cells explain the item's other failures


def _columns(text: str = "", whole: str = "", real: str = "", flags: str = "", lists: str = "") -> pl.Schema:
    kinds = (pl.String(), pl.Int64(), pl.Float64(), pl.Boolean(), pl.List(pl.String))
    groups = zip((text, whole, real, flags, lists), kinds, strict=True)
    return pl.Schema({name: kind for names, kind in groups for name in names.split()})


COLUMNS = {
    "rows": _columns("fault first_file", "first_row count", lists="affected"),
    "cohort": _columns(
        "electives design blanks_are zero_rows",
        "students rows_read absentees zero_weights items parameters zeros near_zeros zero_suspects "
        "single_answers",
        "facility correlation least_correlation marks_correlation least_marks_correlation "
        "plausible_zeros zero_evidence "
        "blank_share block_share stopped_share common_skips students_per_parameter",
        "blanks_assumed lacks_zeros has_electives",
    ),
    "items": _columns(
        "item first_file near_match blanks_are marks",
        "attributes steps files files_read attempts correct incorrect blank omitted not_reached "
        "double_marked not_administered",
        "max_score facility correlation least_correlation typical_correlation "
        "attempt_share right_share blank_share double_share",
        "has_key steps_match is_dead",
    ),
    "attributes": _columns("attribute entries", "items items_taken"),
    "booklets": _columns(
        "booklet first_item last_item",
        "shift",
        "score chance least_score shift_gain score_now score_shifted",
        lists="affected",
    ),
    "keys": _columns(
        "booklet item key likely_key",
        "students",
        "key_share correlation least_correlation likely_correlation",
        "is_judged is_beaten",
    ),
    "parts": _columns("column part at_chance_on rows", "students", "score elsewhere", lists="affected"),
    "pages": _columns("rows", "scripts", flags="is_blank", lists="affected"),
    "years": _columns("exam", "year", flags="has_same_responses"),
}


def profiles(
    scores: Scores, layout: Layout, qmatrix: QMatrix | None, parameters: int | None
) -> dict[str, Rows]:
    """Computes every profile but `years`, which needs a warehouse."""
    sums, booklets = answer_profiles.moments(scores), key_profiles.keyed_items(scores)
    students = layout.attendance.students
    size = {
        "parameters": parameters,
        "students_per_parameter": students / parameters if students and parameters else None,
    }
    items = answer_profiles.item_profile(scores, layout, sums).to_dicts()
    rows = dict(_qmatrix_rows(qmatrix, scores)) if qmatrix else {}
    keys, screening = list(key_profiles.key_profile(booklets)), screen(scores, booklets, qmatrix)
    miskeyed = {
        row["item"] for row in keys if (row["likely_correlation"] or 0) > 2 * key_profiles.LEAST_BETTER_KEY
    }
    rows |= {item: rows.get(item, {}) | {"is_dead": False} for item in miskeyed}
    return {
        "rows": list(_fault_profile(layout, scores)),
        "cohort": [
            answer_profiles.cohort_profile(scores, layout, sums)
            | answer_profiles.blank_profile(scores, layout)
            | size
            | screening.zeros
        ],
        "items": [each | rows.get(each["item"], {}) for each in items],
        "attributes": list(_attribute_profile(qmatrix, scores.items)) if qmatrix else [],
        "booklets": list(key_profiles.booklet_profile(booklets)),
        "keys": keys,
        "parts": screening.parts,
        "pages": screening.pages,
    }


def as_frames(found: Mapping[str, Rows]) -> dict[str, pl.DataFrame]:
    return {name: pl.DataFrame(found[name], columns) for name, columns in COLUMNS.items()}


def _fault_profile(layout: Layout, scores: Scores) -> Iterator[dict[str, Any]]:
    """Gives a row per kind of fault. Its `affected` limits which other failures it can explain."""
    spoilt = [item for item, each in scores.marked.items() if each.counts[Kind.BAD] > SPOILT * each.attempts]
    limited, counts = {"bad_cells": spoilt}, layout.fault_counts
    if counts.get("repeated_ids", 0) >= counts.get("rounded_ids", 0):
        limited["rounded_ids"] = []
    for rule, count in counts.items():
        file, row = min((fault.file, fault.row) for fault in layout.faults if fault.rule == rule)
        affected = limited.get(rule)
        yield {"fault": rule, "first_file": file, "first_row": row, "count": count, "affected": affected}


def _qmatrix_rows(qmatrix: QMatrix, scores: Scores) -> Iterator[tuple[str, dict[str, Any]]]:
    for item, row in zip(qmatrix.items, qmatrix.entries, strict=True):
        stepped = (
            _steps(qmatrix, item, scores.marked[item])
            if item in qmatrix.by_step and item in scores.items
            else {}
        )
        yield item, {"attributes": int(row.sum()), **stepped}


def _steps(qmatrix: QMatrix, item: str, marked: MarkedItem) -> dict[str, Any]:
    """An item's steps match if there is one for each mark above 0, or each is worth one mark."""
    steps, marks = len(qmatrix.by_step[item]), [mark for mark in marked.marks if mark > 0]
    is_match = steps in (len(marks), marked.top)
    try:
        qmatrix.select([item]).step_rows({item: Categories.of(marked.scale, marked.counts.astype(float))})
    except ValueError:
        is_match = False
    return {
        "steps": steps,
        "marks": listing((f"{mark:g}" for mark in marked.marks), 12),
        "steps_match": is_match,
    }


def _attribute_profile(qmatrix: QMatrix, taken: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Columns are compared over the items that somebody took, since only those can tell them apart."""
    names = set(taken)
    remaining = qmatrix.entries[[item in names for item in qmatrix.items]]
    for attribute, given, left in zip(qmatrix.attributes, qmatrix.entries.T, remaining.T, strict=True):
        yield {
            "attribute": attribute,
            "entries": "".join(map(str, left.astype(int))) if left.any() else None,
            "items": int(given.sum()),
            "items_taken": int(left.sum()) if given.any() and names else None,
        }


class Screening(NamedTuple):
    """What the screening adds to the gate's profiles."""

    zeros: dict[str, Any]  # figures of the `cohort` profile
    parts: list[dict[str, Any]]
    pages: list[dict[str, Any]]


def screen(
    scores: Scores, booklets: Mapping[str, Sequence[key_profiles.KeyedItem]], qmatrix: QMatrix | None
) -> Screening:
    students, origins = scores.answers.students, scores.answers.origins
    if origins is None or not scores.items:
        return Screening({"zeros": 0}, [], [])
    options = {
        item.name: count
        for form in booklets.values()
        for count in [key_profiles.count_options(form)]
        for item in form
        if item.is_choice
    }
    skills = [list(compress(qmatrix.items, row)) for row in qmatrix.entries.T] if qmatrix else []
    items = {item: scores.marked[item] for item in scores.items}
    scripts = Scripts(items, origins, students["student_id"], options, skills)
    zeros = zero_figures(scripts)
    is_kept = scripts.credits > 0 if zeros["zero_evidence"] >= 1 else np.ones(students.height, bool)
    parts = part_profile(scripts, _partitions(scores, origins), is_kept)
    return Screening(zeros, list(parts), list(page_profile(scripts)))


def _partitions(scores: Scores, origins: pl.DataFrame) -> list[Partition]:
    """Lists the ways to divide the cohort, with the likeliest cause of a fault first."""
    students = scores.answers.students
    groups = students.drop("student_id", "booklet_sat", "weight")
    booklet = scores.paper.settings.booklet or "booklet"
    return [
        Partition(booklet, students["booklet_sat"], is_assigned=True),
        *([Partition("version", origins["version"], is_assigned=True)] if "version" in origins else []),
        Partition(None, origins["file"]),
        *(Partition(group.name, group) for group in groups),
    ]
