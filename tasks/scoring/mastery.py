"""Stores mastery probabilities with their bands, whichever method gave them."""

from collections.abc import Sequence

import polars as pl

from cdm_engine import BANDS, bands
from cdm_engine.arrays import FloatArray
from tasks.run import Run
from warehouse.schema import Table


def write_mastery(run: Run, table: Table, attributes: Sequence[str], probabilities: FloatArray) -> None:
    """From (patterns, attributes), one attribute at a time."""
    for position, (attribute, probability) in enumerate(zip(attributes, probabilities.T, strict=True)):
        rows = pl.DataFrame({"probability": probability, "band": pl.Series(BANDS).gather(bands(probability))})
        run.write(
            table, rows.with_row_index("pattern").with_columns(attribute=pl.lit(attribute)), f"{position:03}"
        )


def read_mastery(run: Run, table: Table) -> FloatArray:
    """(patterns, attributes)"""
    rows = run.read(table)
    return rows["probability"].to_numpy().reshape(rows["attribute"].n_unique(), -1).T
