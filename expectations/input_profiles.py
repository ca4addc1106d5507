"""Every profile that the gate validates, by the name of its suite. docs/validation.md describes them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from cdm_engine.qmatrix import QMatrix
from expectations import answer_profiles, key_profiles
from warehouse.readers.reading import Reading
from warehouse.readers.scoring import Scores

Rows = list[dict[str, Any]]


def _columns(text: str = "", whole: str = "", real: str = "", flags: str = "") -> pl.Schema:
    kinds = ((text, pl.String), (whole, pl.Int64), (real, pl.Float64), (flags, pl.Boolean))
    return pl.Schema({name: kind for names, kind in kinds for name in names.split()})


COLUMNS = {
    "rows": _columns("fault first_file", "first_row count"),
    "cohort": _columns(
        "design blanks_are",
        "students rows_read absentees zero_weights items parameters zeros near_zeros single_answers",
        "facility correlation least_correlation plausible_zeros blank_share block_share "
        "students_per_parameter",
        "blanks_assumed",
    ),
    "items": _columns(
        "item first_file near_match blanks_are",
        "attributes files files_read attempts correct incorrect blank omitted not_reached double_marked "
        "not_administered",
        "facility correlation attempt_share right_share blank_share double_share",
        "has_key",
    ),
    "attributes": _columns("attribute entries", "items items_taken"),
    "booklets": _columns(
        "booklet first_item last_item", "shift", "score chance least_score shift_gain score_now score_shifted"
    ),
    "keys": _columns("booklet item key likely_key", "students", "key_share correlation", "is_judged"),
    "years": _columns("exam", "year", flags="has_same_responses"),
}


def profiles(scores: Scores, reading: Reading, qmatrix: QMatrix, parameters: int) -> dict[str, Rows]:
    """All but `years`, which needs a warehouse."""
    sums, booklets = answer_profiles.moments(scores), key_profiles.keyed_items(scores)
    students = reading.attendance.students
    size = {"parameters": parameters, "students_per_parameter": students / parameters if students else None}
    required = qmatrix.select(scores.paper.counted).entries.sum(axis=1)
    return {
        "rows": list(_fault_profile(reading)),
        "cohort": [answer_profiles.cohort_profile(scores, reading, sums) | size],
        "items": answer_profiles.item_profile(scores, reading, sums)
        .with_columns(attributes=required)
        .to_dicts(),
        "attributes": list(_attribute_profile(qmatrix, scores.items)),
        "booklets": list(key_profiles.booklet_profile(booklets)),
        "keys": list(key_profiles.key_profile(booklets)),
    }


def as_frames(found: Mapping[str, Rows]) -> dict[str, pl.DataFrame]:
    return {name: pl.DataFrame(found[name], columns) for name, columns in COLUMNS.items()}


def _fault_profile(reading: Reading) -> Iterator[dict[str, Any]]:
    for rule, count in reading.fault_counts.items():
        file, row = min((fault.file, fault.row) for fault in reading.faults if fault.rule == rule)
        yield {"fault": rule, "first_file": file, "first_row": row, "count": count}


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
