"""Mastery probabilities with their bands as table rows, whichever method gave them."""

from collections.abc import Iterator, Sequence

import polars as pl

from cdm_engine import BANDS, bands
from cdm_engine.arrays import FloatArray


def mastery_rows(attributes: Sequence[str], probabilities: FloatArray) -> Iterator[pl.DataFrame]:
    """From (patterns, attributes), one attribute at a time."""
    for attribute, probability in zip(attributes, probabilities.T, strict=True):
        rows = pl.DataFrame({"probability": probability, "band": pl.Series(BANDS).gather(bands(probability))})
        yield rows.with_row_index("pattern").with_columns(attribute=pl.lit(attribute))


def probabilities(rows: pl.DataFrame) -> FloatArray:
    """(patterns, attributes)"""
    return rows["probability"].to_numpy().reshape(rows["attribute"].n_unique(), -1).T
