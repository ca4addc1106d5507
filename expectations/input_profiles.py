"""Every profile that the gate validates, by the name of its suite."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import polars as pl

from cdm_engine.qmatrix import QMatrix
from expectations import answer_profiles, key_profiles
from expectations.inputs import ROW_RULES
from warehouse.readers.cohorts import Cohort
from warehouse.readers.names import listing
from warehouse.readers.staging import Staging


def profiles(cohort: Cohort, qmatrix: QMatrix, parameters: int) -> dict[str, pl.DataFrame]:
    """A suite with nothing to validate has no profile."""
    staging, sums = cohort.staging, answer_profiles.moments(cohort)
    booklets = key_profiles.keyed_items(staging.scorer)
    figures = answer_profiles.cohort_profile(cohort, sums)
    students = cohort.attendance.students
    size = {"parameters": parameters, "students_per_parameter": students / parameters if students else None}
    requires = qmatrix.select(staging.items).entries.sum(axis=1)
    found = {
        "rows": _frame([{rule.column: staging.faults.counts[rule.name] for rule in ROW_RULES}]),
        "cohort": _frame([figures | size | _absent_items(staging)]),
        "items": answer_profiles.item_profile(cohort, sums).with_columns(requires=requires),
        "attributes": _frame(_attribute_profile(qmatrix, cohort.items)),
        "booklets": _frame(key_profiles.booklet_profile(booklets)),
        "keys": _frame(key_profiles.key_profile(booklets)),
    }
    return {suite: profile for suite, profile in found.items() if profile.height}


def _frame(rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), infer_schema_length=None)


def _absent_items(staging: Staging) -> dict[str, Any]:
    absent, spare = staging.absent, list(staging.unused)[:200]
    named = [
        item + "".join(f" (is it {name}?)" for name in get_close_matches(item, spare, 1))
        for item in absent[:30]
    ]
    return {"absent_items": len(absent), "absent_names": listing([*named, *absent[30:]], 30)}


def _attribute_profile(qmatrix: QMatrix, taken: Iterable[str]) -> Iterable[dict[str, Any]]:
    """Columns are compared over the items that somebody took, since only those can tell them apart."""
    names = set(taken)
    remaining = qmatrix.entries[[item in names for item in qmatrix.items]]
    first: dict[bytes, str] = {}
    for attribute, given, left in zip(qmatrix.attributes, qmatrix.entries.T, remaining.T, strict=True):
        twin = first.setdefault(left.tobytes(), attribute) if left.any() else attribute
        yield {
            "subject": attribute,
            "items": int(given.sum()),
            "items_taken": int(left.sum()) if given.any() and names else None,
            "twins": int(twin != attribute),
            "twin": twin,
        }
