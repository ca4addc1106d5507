"""Sampling weights, in whichever way their digits are grouped."""

import polars as pl

from warehouse.readers.staging import Staging

LIGHTEST, HEAVIEST = 1e-9, 1e12
TEXT = pl.col("weight")


def read_weights(rows: pl.DataFrame, staging: Staging) -> pl.DataFrame:
    """Turns the weights into numbers, drops the students of weight zero, and notes faulty weights."""
    column, decimal = staging.settings.weight, staging.settings.decimal
    number = _ungrouped(decimal).str.replace_all(",", ".").cast(pl.Float64, strict=False)
    rows = rows.with_columns(TEXT.fill_null(""), number=number).filter(pl.col("number").ne_missing(0))
    is_weight = pl.col("number").is_between(LIGHTEST, HEAVIEST).fill_null(False)
    staging.note("bad_weights", column, "is not a positive number", rows.filter(~is_weight), "weight")
    for mark in ",.":
        marked = rows.filter(TEXT.str.contains(mark, literal=True))
        if decimal is None and _may_group_thousands(rows, mark):
            staging.note(
                "bad_weights", column, "may have a decimal mark or a thousands separator", marked, "weight"
            )
        elif decimal not in (None, mark):
            misplaced = marked.filter(
                ~TEXT.str.contains(rf"^[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}0-9]\d+)?$")
            )
            staging.note(
                "bad_weights", column, "has another decimal mark than `decimal`", misplaced, "weight"
            )
    return rows.with_columns(weight=pl.when(is_weight).then("number").otherwise(1.0)).drop("number")


def _ungrouped(decimal: str | None) -> pl.Expr:
    """In 1,234.5 and 1.234,5 the last mark is the decimal one."""
    without = {".": TEXT.str.replace_all(",", ""), ",": TEXT.str.replace_all(".", "", literal=True)}
    if decimal:
        return without[decimal]
    return (
        pl.when(TEXT.str.contains(r"^\d{1,3}(,\d{3})+\.\d+$"))
        .then(without["."])
        .when(TEXT.str.contains(r"^\d{1,3}(\.\d{3})+,\d+$"))
        .then(without[","])
        .otherwise(TEXT.str.replace_all("[ \u202f'](\\d{3})", "${1}"))
    )


def _may_group_thousands(rows: pl.DataFrame, mark: str) -> bool:
    """True of 1,234 among weights such as 987 or 17.5, and not among those such as 17,4682."""
    is_marked, is_grouped = (
        TEXT.str.contains(mark, literal=True),
        TEXT.str.contains(rf"^[1-9]\d{{0,2}}[{mark}]\d{{3}}$"),
    )
    is_larger = (pl.col("number") >= 100) | TEXT.str.contains("[.,]")
    return bool(rows.select(is_grouped.filter(is_marked).all() & is_larger.filter(~is_marked).any()).item())
