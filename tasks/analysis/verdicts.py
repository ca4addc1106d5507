"""Converts students' mastery probabilities and verdicts between arrays and the columns of tables."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cdm_engine.arrays import BoolArray, FloatArray
from cdm_engine.verdicts import MASTERY, VERDICTS, judge
from tasks.intake.scores import read_marks
from warehouse.folders import Folder, Scratch
from warehouse.schema.diagnoses import PATTERN_MASTERY, PATTERN_STATES
from warehouse.schema.inputs import ITEM_MARKS, ITEMS, PATTERNS
from warehouse.schema.levels import PATTERN_LEVELS


def mastery_rows(
    attributes: Sequence[str], probabilities: FloatArray, bands: NDArray[np.int8], **more: FloatArray
) -> Iterator[pl.DataFrame]:
    """Yields a frame for each attribute, from arrays of shape (patterns, attributes)."""
    for k, attribute in enumerate(attributes):
        columns = {"probability": probabilities[:, k], "band": named(VERDICTS, bands[:, k])}
        rows = pl.DataFrame(columns | {name: values[:, k] for name, values in more.items()})
        yield rows.with_row_index("pattern").with_columns(attribute=pl.lit(attribute))


def probabilities(rows: pl.DataFrame) -> FloatArray:
    """The `probability` column of such rows, as (patterns, attributes)."""
    return rows["probability"].to_numpy().reshape(rows["attribute"].n_unique(), -1).T


def named(names: Sequence[str], positions: NDArray[np.integer]) -> pl.Series:
    """The name at each position, or null for a negative one."""
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(positions < 0, len(names), positions))


def listed(names: Sequence[str], is_chosen: BoolArray) -> pl.Series:
    """For each row of the mask, the chosen names joined by commas, or null if there are none."""
    keys = pl.DataFrame(is_chosen).hash_rows().to_numpy()
    distinct, rows = np.unique(keys, return_index=True, return_inverse=True)[1:]
    texts = [", ".join(compress(names, row)) or None for row in is_chosen[distinct].tolist()]
    return pl.Series(texts, dtype=pl.String).gather(rows)


def pattern_results(
    run: Folder | Scratch,
    patterns: pl.Series,
    items_of: Mapping[str, Sequence[str]],
    order: Sequence[str],
    is_clear: bool,
) -> pl.DataFrame:
    """What a student with each of these stored response patterns is told.

    `items_of` has each attribute's items, and `order` the determined attributes in the order of learning. The
    verdicts follow from the stored probabilities, by the rule that gave the stored bands.
    """
    rows, names = patterns.to_numpy(), list(items_of)
    answers, states, levels = (run.read(table)[rows] for table in (PATTERNS, PATTERN_STATES, PATTERN_LEVELS))
    marks = read_marks(answers, run.read(ITEMS), run.read(ITEM_MARKS))
    is_misfit = states["is_misfit"].fill_null(False)
    scores = pl.DataFrame([patterns, answers["answers"], states["total_score"], is_misfit]).with_columns(
        *levels.select("ability_level", "ability_level_probability"), max_score=marks.totals().possible
    )
    if not names:
        return scores.with_columns(to_learn=[], verdicts=[], probabilities=[], earned=[], possible=[])
    mastery, by_skill = probabilities(run.read(PATTERN_MASTERY))[rows], marks.by_attribute(items_of.values())
    positions = np.array([names.index(name) for name in order], int)
    verdicts = judge(mastery, by_skill.possible > 0, is_misfit.to_numpy(), positions, is_clear)
    advised = named(names, np.where(verdicts.is_advised, np.arange(len(names)), -1).ravel())
    shown = np.where(verdicts.band > MASTERY, np.nan, mastery)
    return scores.with_columns(
        to_learn=advised.reshape(mastery.shape).arr.to_list().list.drop_nulls(),
        verdicts=named(VERDICTS, verdicts.band.ravel()).reshape(mastery.shape),
        probabilities=pl.Series(shown.ravel(), nan_to_null=True).reshape(mastery.shape),
        earned=pl.Series(by_skill.earned),
        possible=pl.Series(by_skill.possible),
    )
