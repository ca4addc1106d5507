"""Which of a student's sittings is used."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import duckdb
import numpy as np
import polars as pl
from numpy.typing import NDArray

from warehouse.catalog import OFFLINE
from warehouse.errors import Refusal
from warehouse.readers.names import fold, listing
from warehouse.readers.settings import ResponseSettings
from warehouse.readers.staging import Staging

SITTING = pl.col("sitting")


def choose_sitting(
    rows: pl.DataFrame, sittings: pl.Series, staging: Staging, totals: Callable[[], NDArray[np.float64]]
) -> pl.DataFrame:
    """`rows` have answers, `sittings` are those of absentees too, and `totals` are by place."""
    settings, labels = staging.settings, sittings.drop_nulls().unique().sort().to_list()
    column, rule = settings.sitting_column, fold(settings.sitting or "")
    staging.note("empty_sittings", column, "the sitting is empty", rows.filter(SITTING.is_null()))
    if named := [label for label in labels if fold(label) == rule]:
        return rows.filter(SITTING.is_in(named))
    if rule == "best":
        rank = -pl.Series(totals()).gather(rows["place"])
    elif rule in ("first", "last"):
        in_order = _in_time(labels, settings)[:: -1 if rule == "last" else 1]
        rank = rows["sitting"].cast(pl.Enum(in_order)).to_physical()
    else:
        raise Refusal(
            f"No row has {settings.sitting} in {column}. Set `sitting` to first, last, best or a label.",
            details=f"{column} has: {listing(labels)}",
        )
    ranked = rows.with_columns(rank=rank).sort("rank", "sitting", "place", nulls_last=True)
    return ranked.unique("student_id", keep="first").sort("place").drop("rank")


def _in_time(labels: Sequence[str], settings: ResponseSettings) -> list[str]:
    """Neither the alphabet nor the order of the rows is taken for time."""
    given = [fold(label) for label in settings.sitting_order]
    if given and all(fold(label) in given for label in labels):
        return sorted(labels, key=lambda label: given.index(fold(label)))
    for kind, form in (("bigint", r"\d{1,5}|(19|20)\d{4}(\d\d)?"), ("timestamp", r"\d{4}[-/]\d.*")):
        if not given and all(re.fullmatch(form, label) for label in labels):
            query = f"select label from unnest(?::text[]) as given(label) order by label::{kind}, label"
            with duckdb.connect(config=OFFLINE) as db, suppress(duckdb.ConversionException):
                return [label for (label,) in db.execute(query, [labels]).fetchall()]
    raise Refusal(
        f"The order of the sittings in {settings.sitting_column} is not known. "
        "List them all in `sitting_order` in the study file, earliest first.",
        details=f"{settings.sitting_column} has: {listing(labels)}",
    )
