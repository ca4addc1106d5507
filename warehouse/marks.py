"""The marks behind a run's patterns. Its symbols are its own, so only marks compare across runs."""

from typing import TYPE_CHECKING

from warehouse.folders import Folder, Scratch
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS

if TYPE_CHECKING:
    import polars as pl


def pattern_marks(run: Folder, scripts: Scratch | None = None) -> "pl.DataFrame":
    """Gives a row of marks per pattern of the run, or of further `scripts`. A missing mark is null."""
    import polars as pl

    scales = (scripts if scripts and scripts.has(ITEM_MARKS) else run).read(ITEM_MARKS)
    marks: dict[str, dict[str, float]] = {}
    for item, symbol, mark in scales.select("item", "symbol", "mark").iter_rows():
        marks.setdefault(item, {})[symbol] = mark
    return (
        (scripts or run)
        .read(PATTERNS)
        .sort("pattern")
        .select(
            pl.col("answers")
            .str.slice(position - 1, 1)
            .replace_strict(marks[item], default=None, return_dtype=pl.Float64)
            .alias(item)
            for item, position in run.read(ITEMS).sort("position").select("item", "position").iter_rows()
        )
    )
