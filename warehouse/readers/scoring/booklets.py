"""The items that each of a cohort's booklets lacks, which a few further scripts cannot show by themselves.

They are needed where an empty cell counts as wrong, and no key lists each booklet's items.
"""

import json
from collections.abc import Mapping, Sequence

import polars as pl

from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.readers.names import code, listing
from warehouse.readers.scoring.answers import Answers, Kind
from warehouse.readers.scoring.blanks import Mask
from warehouse.readers.scoring.scores import MISSING, Scores
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.tables.keys import Key
from warehouse.schema.inputs import INTAKE, ITEMS, PATTERNS, SCRIPTS, STUDENTS

BOOKLETS_FILE = "booklets.json"  # in a calibration, which has no scripts to show them
Lacking = Mapping[str, Sequence[str]]  # the items outside each booklet, by its label


def lacking_items(run: Folder, settings: ResponseSettings, key: Key) -> Lacking | None:
    """Gives no booklets if marking needs none, and None if the run does not record them."""
    blanks_are, design = run.read(INTAKE).select("blanks_are", "design").row()
    are_last_wrong = settings.trailing_blanks == "not_reached" and "not_reached" in settings.count_as_wrong
    if design != "booklets" or key.has_booklets or not (blanks_are == "wrong" or are_last_wrong):
        return {}
    if run.has_attachment(BOOKLETS_FILE):
        stored: Lacking | None = json.loads(run.attachment(BOOKLETS_FILE))
        return stored
    return _unmarked(run) if run.has(SCRIPTS) else None


def _unmarked(run: Folder) -> Lacking:
    """The items on which nobody with a booklet has a mark. Amendments' patterns count no students."""
    items = run.read(ITEMS).sort("position")["item"]
    sat = run.read(SCRIPTS).select("student_id", "booklet_sat").drop_nulls()
    rows = sat.join(run.read(STUDENTS).select("student_id", "pattern"), "student_id").join(
        run.read(PATTERNS).filter(pl.col("students") > 0), "pattern"
    )
    is_unmarked = (
        (pl.col("answers").str.slice(n, 1) == MISSING).all().alias(str(n)) for n in range(len(items))
    )
    found = rows.group_by(_labels(rows)).agg(is_unmarked).sort("booklet_sat")
    lacking = {label: items.filter(own).to_list() for label, *own in found.rows()}
    return lacking if any(lacking.values()) else {}


def outside_booklets(answers: Answers, lacking: Lacking | None) -> dict[str, Mask]:
    """Marks, for each item, the students whose booklet lacks it."""
    labels, ids = _labels(answers.students), answers.students["student_id"]
    if lacking is None and (labels != "").any():
        raise Refusal(
            "This calibration does not say which items each booklet has, so the others would count as wrong. "
            "Ask the board to export it again."
        )
    if not lacking:
        return {}
    if len(unknown := ids.filter(~labels.is_in(list(lacking)))):
        raise Refusal(
            f"Give each student's booklet in a column headed `booklet`, as one of {listing(lacking)}.",
            f"These students have no known booklet: {listing(unknown)}.",
        )
    items = dict.fromkeys(item for own in lacking.values() for item in own)
    return {
        item: labels.is_in([label for label, own in lacking.items() if item in own]).to_numpy()
        for item in items
    }


def require_within_booklets(scores: Scores, outside: Mapping[str, Mask]) -> None:
    """An answer outside a student's booklet suggests that they sat another."""
    ids = scores.answers.students["student_id"]
    misplaced = {
        student: item
        for item, is_outside in reversed(list(outside.items()))
        for student in ids.filter(is_outside & (scores.marked[item].outcomes >= Kind.DOUBLE_MARKED))
    }
    if misplaced:
        raise Refusal(
            "Correct the booklet, or empty the cell.",
            "These students answer an item that their booklet lacks: "
            f"{listing(f'{student} ({item})' for student, item in misplaced.items())}.",
        )


def _labels(students: pl.DataFrame) -> pl.Series:
    labels = students["booklet_sat"].fill_null("")
    return labels.replace({label: code(label) for label in labels.unique()})
