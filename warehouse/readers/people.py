"""What a row says of its student: the id, and the labels of any groups, booklet, sitting and weight."""

import string
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from warehouse.readers.columns import Columns, Place
from warehouse.readers.grids import Batch, Grid, Text, encode, may_contain
from warehouse.readers.names import tidy

NO_IDS = (".", "NA", "N/A", "#N/A", "NULL", "NaN", "nan")
ID_JOINER = "/"


def people_in(
    batch: Batch, grid: Grid, name: str, columns: Columns, is_one_of_several: bool = False
) -> dict[str, Any]:
    """Texts by role, null where empty. Without ids, a row that is not blank is known by its place."""

    def labels(place: Place) -> Any:
        if isinstance(place, int):
            return _labels(batch.columns[place])
        if place == "row":
            return pa.array(batch.rows).cast(pa.string())
        return pa.repeat(name if place == "file" else grid.sheet, len(batch.rows))

    parts = [
        _without_placeholders(labels(each)) for each in columns.ids or [*["file"] * is_one_of_several, "row"]
    ]
    ids = pc.binary_join_element_wise(*parts, ID_JOINER) if len(parts) > 1 else parts[0]
    if not any(isinstance(each, int) for each in columns.ids):
        ids = pc.if_else(
            pc.equal(pc.utf8_trim_whitespace(pc.binary_join_element_wise(*batch.columns, "")), ""), None, ids
        )
    return {"student_id": ids, **{role: labels(place) for role, place in columns.people.items()}}


def _without_placeholders(ids: Any) -> Any:
    if not may_contain(ids, ".", "N", "n"):
        return ids
    return pc.if_else(pc.is_in(ids, pa.array(NO_IDS)), None, ids)


def _labels(column: Text) -> Any:
    """Trimmed, and null if empty. A spreadsheet or a data frame may have turned the label 12 into 12.0."""
    if not bytes(column.buffers()[2] or b"").isascii():
        texts, codes = encode(column)
        column = pa.array([tidy(text) for text in texts]).take(codes)
    labels = pc.ascii_trim(column, string.whitespace + "\0")
    if may_contain(labels, ".", ","):
        labels = pc.replace_substring_regex(labels, r"^(\d+)[.,]00?$", r"\1")
    if may_contain(labels, "="):  # how an export keeps Excel from dropping leading zeros
        labels = pc.replace_substring_regex(labels, r'^="(.*)"$', r"\1")
    is_empty = pc.equal(pc.binary_length(labels), 0)
    return pc.if_else(is_empty, None, labels) if is_empty.true_count else labels
