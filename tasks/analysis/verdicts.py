"""Mastery probabilities with their bands as table rows, whichever method gave them."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.verdicts import VERDICTS


def mastery_rows(
    attributes: Sequence[str], probabilities: FloatArray, bands: NDArray[np.int8]
) -> Iterator[pl.DataFrame]:
    """From (patterns, attributes), one attribute at a time."""
    for attribute, probability, band in zip(attributes, probabilities.T, bands.T, strict=True):
        rows = pl.DataFrame({"probability": probability, "band": named(VERDICTS, band)})
        yield rows.with_row_index("pattern").with_columns(attribute=pl.lit(attribute))


def probabilities(rows: pl.DataFrame) -> FloatArray:
    """(patterns, attributes)"""
    return rows["probability"].to_numpy().reshape(rows["attribute"].n_unique(), -1).T


def named(names: Sequence[str], positions: NDArray[np.integer]) -> pl.Series:
    """Null for a negative position."""
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(positions < 0, len(names), positions))


def listed(names: Sequence[str], is_chosen: BoolArray) -> pl.Series:
    """Each row's chosen names as one text; null without any."""
    keys = pl.DataFrame(is_chosen).hash_rows().to_numpy()
    distinct, rows = np.unique(keys, return_index=True, return_inverse=True)[1:]
    texts = [", ".join(compress(names, row)) or None for row in is_chosen[distinct].tolist()]
    return pl.Series(texts, dtype=pl.String).gather(rows)
