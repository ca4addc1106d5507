"""From staged rows to the table `sat`: one row for each student who sat the exam."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from warehouse.catalog import literal
from warehouse.errors import Refusal
from warehouse.readers.answers import ItemAnswers
from warehouse.readers.marks import Kind
from warehouse.readers.names import fold, listing
from warehouse.readers.staging import Staging
from warehouse.readers.weights import read_weights

ATTEMPTED = "(place not in (from absent))"
NO_ID = "(student_id is null or student_id in ('.', 'NA', 'N/A', '#N/A', 'NULL', 'NaN', 'nan'))"
ROUNDED_ID = r"student_id like '%+%' and regexp_full_match(student_id, '\d([.,]\d+)?[eE]\+\d+')"
SUMMARIES = (
    "(answer )?key|answers?|totals?|sum|mean|average|max(imum)? (score|mark|point)s?|maximum|答案|合计|满分"
)
SUMMARY_ROW = f"student_id >= 'A' and regexp_full_match(student_id, '{SUMMARIES}', 'i')"


@dataclass(frozen=True)
class Attendance:
    rows_read: int
    absentees: int
    zero_weights: int
    students: int


def select_students(staging: Staging, answers: Mapping[str, ItemAnswers]) -> Attendance:
    """Leaves out blank rows, absentees and the sittings not chosen, and notes faulty ids and weights."""
    absent = np.flatnonzero(~_is_present([answers[item] for item in staging.paper.counted]))
    staging.db.register("absent", pa.table({"place": absent}))
    staging.db.execute(f"delete from rows where {NO_ID} and not {ATTEMPTED}")
    _check_ids(staging)
    for column in ("booklet", "sitting", *staging.groups):
        _unify_case(staging, column)
    rows = listed = staging.one("select count(*) from rows")
    if staging.settings.sitting_column:
        listed = staging.one("select count(distinct student_id) from rows")
        _choose_sitting(staging, answers)
    else:
        staging.db.execute(f"delete from rows where not {ATTEMPTED}; alter table rows rename to sat")
    present = staging.one("select count(*) from sat")
    read_weights(staging)
    students = staging.one("select count(*) from sat")
    return Attendance(rows, max(0, listed - present), present - students, students)


def _is_present(answers: list[ItemAnswers]) -> NDArray[np.bool_]:
    is_present = np.zeros(len(answers[0].codes), bool)
    for given in answers:
        is_present |= given.codes >= Kind.DOUBLE_MARKED
    return is_present


def _totals(staging: Staging, answers: Mapping[str, ItemAnswers]) -> NDArray[np.float64]:
    paper, totals = staging.paper, np.zeros(staging.coder.count)
    for item in paper.counted:
        cut, given = paper.marker.cuts.get(item), answers[item]
        for booklet in paper.key.booklets:
            marks = np.nan_to_num([each.mark for each in paper.by_code(item, given, booklet)])
            for places in (each.places for each in staging.coder.origins if each.booklet == booklet):
                totals[places] += (marks >= cut if cut else marks).take(given.codes[places])
    return totals


def _check_ids(staging: Staging) -> None:
    heading, ids = staging.id_heading, "select file, row, student_id from rows"
    staging.note("empty_ids", heading, "the id is empty", f"select file, row, null from rows where {NO_ID}")
    staging.note("rounded_ids", heading, "is a rounded number", f"{ids} where {ROUNDED_ID}")
    staging.note("not_students", heading, "is not a student", f"{ids} where {SUMMARY_ROW}")
    files = ", ".join(map(literal, staging.found))
    repeats = f"""
        select file, row, student_id, [{files}][first(file) over same + 1], first(row) over same
        from rows semi join (select student_id from rows group by all having count(*) > 1) using (student_id)
        where not {NO_ID}
        window same as (partition by student_id, lower(sitting) order by file, row)
        qualify row_number() over same > 1
    """
    hashes = np.sort(staging.db.sql("select hash(student_id) as hash from rows").fetchnumpy()["hash"])
    if (hashes[1:] == hashes[:-1]).any():  # far quicker than the query, which is seldom needed
        staging.note("repeated_ids", heading, "is also the id in {}, row {}", repeats)


def _unify_case(staging: Staging, column: str) -> None:
    """`north` and `North` are one group, spelt as most rows spell it."""
    staging.db.execute(f"""
        update rows set {column} = usual from (
            select spelling, first(spelling) over alike as usual
            from (select {column} as spelling, count(*) as n from rows where spelling <> '' group by all)
            window alike as (partition by lower(spelling) order by n desc, spelling)
            qualify spelling <> usual
        ) where {column} = spelling
    """)


def _choose_sitting(staging: Staging, answers: Mapping[str, ItemAnswers]) -> None:
    column, rule = staging.settings.sitting_column, fold(staging.settings.sitting or "")
    unlabelled = f"select file, row, null from rows where sitting is null and {ATTEMPTED}"
    staging.note("empty_sittings", column, "the sitting is empty", unlabelled)
    labels = [
        row[0] for row in staging.db.sql("select distinct sitting from rows order by 1").fetchall() if row[0]
    ]
    chosen = f"select rows.* from rows {'join totals using (place)' * (rule == 'best')} where {ATTEMPTED}"
    if rule == "best":
        totals = _totals(staging, answers)
        staging.db.register("totals", pa.table({"place": np.arange(len(totals)), "total": totals}))
    if named := [label for label in labels if fold(label) == rule]:
        chosen += f" and sitting in ({', '.join(map(literal, named))})"
    elif rule in ("first", "last", "best"):
        order = (
            "total desc, sitting" if rule == "best" else _time(staging, labels) + " desc" * (rule == "last")
        )
        chosen += f" qualify row_number() over (partition by student_id order by {order}, place) = 1"
    else:
        raise Refusal(
            f"No row has {staging.settings.sitting} in {column}. "
            "Set `sitting` to first, last, best or a label.",
            details=f"{column} has: {listing(labels)}",
        )
    staging.db.execute(f"create table sat as {chosen}; drop table rows")


def _time(staging: Staging, labels: list[str]) -> str:
    """SQL that puts sittings in order. Neither the alphabet nor the order of the rows is taken for time."""
    given = [fold(label) for label in staging.settings.sitting_order]
    if given and all(fold(label) in given for label in labels):
        in_order = sorted(labels, key=lambda label: given.index(fold(label)))
        return f"list_position([{', '.join(map(literal, in_order))}], sitting)"
    for kind, shape in (("bigint", r"\d{1,5}|(19|20)\d{4}(\d\d)?"), ("timestamp", r"\d{4}[-/]\d.*")):
        fits = f"regexp_full_match(sitting, '{shape}') and try_cast(sitting as {kind}) is not null"
        if not given and staging.one(
            f"select count(*) = 0 from rows where sitting is not null and not ({fits})"
        ):
            return f"sitting::{kind}"
    raise Refusal(
        f"The order of the sittings in {staging.settings.sitting_column} is not known. "
        "List them all in `sitting_order` in the study file, earliest first.",
        details=f"{staging.settings.sitting_column} has: {listing(labels)}",
    )
