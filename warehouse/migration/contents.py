"""The tables and fits of one folder of format 1, as format 2 has them. What it never stored is null."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from warehouse import schema
from warehouse.folders import Folder

if TYPE_CHECKING:
    import polars as pl

FITS = {"fit-diagnostic.npz": "posterior.npz", "fit-2PL.npz": "ability.npz"}
ARRAYS = {"cohort_sizes": "students", "cohort_shares": "shares", "entries": "qmatrix", "steps": "iterations"}
IMPLIED = {"step": 1, "max_score": 1, "mark_from": 1}  # every item was right or wrong


def convert(files: Sequence[Path], new: Folder) -> None:
    import polars as pl

    parts: dict[str, list[pl.DataFrame]] = {}
    for file in files:
        if file.suffix == ".parquet":
            rows = pl.read_parquet(file.read_bytes()).drop(*new.labels)
            parts.setdefault(file.name.partition(".")[0], []).append(rows)
        elif file.name not in FITS:
            new.attach(file.name, file.read_bytes())
    old = {name: pl.concat(frames) for name, frames in parts.items()}
    for file in (file for file in files if file.name in FITS and "attribute_mastery" in old):
        new.attach(FITS[file.name], _fit(file, old["attribute_mastery"]["is_determined"].to_list()))
    tables = old | dict(_derived(old))
    for table in (table for table in schema.tables() if table.name in tables):
        rows = tables[table.name]
        absent = [column for column in table.columns if column.name not in rows.columns]
        values = {column.name: None if column.nullable else IMPLIED.get(column.name) for column in absent}
        new.write(
            table,
            rows.with_columns(pl.repeat(value, rows.height).alias(name) for name, value in values.items()),
        )


def _derived(old: dict[str, "pl.DataFrame"]) -> Iterator[tuple[str, "pl.DataFrame"]]:
    """The tables and columns that format 1 implied or kept elsewhere.

    A rejected or damaged run lacks some sources.
    """
    import polars as pl

    if "items" in old:
        yield (
            "item_marks",
            old["items"]
            .select("item")
            .join(pl.DataFrame({"symbol": ["0", "1"], "mark": [0, 1]}), how="cross"),
        )
    if "item_statistics" in old:
        yield "item_statistics", old["item_statistics"].with_columns(mean_mark="share_correct")
    if "levels" in old:
        yield "level_cuts", old["levels"].select("level", "theta_from").drop_nulls()
    if {"pattern_states", "pathway_states", "patterns"} <= old.keys():
        advice = old["pathway_states"].select("state", "next_attribute", "splinter_skills")
        answered = old["patterns"].select("pattern", max_score=pl.col("answers").str.count_matches("[01]"))
        rows = old["pattern_states"].join(advice, "state", "left", maintain_order="left")
        yield "pattern_states", rows.join(answered, "pattern", maintain_order="left")
    if {"pathway_routes", "step_support", "attribute_mastery"} <= old.keys():
        steps = old["pathway_routes"].join(old["step_support"], ["pathway", "step"]).filter(pathway=1)
        known = pl.when("is_determined")
        yield (
            "learning_order",
            steps.join(old["attribute_mastery"], "attribute")
            .sort("step")
            .select(
                "attribute",
                place=known.then(pl.col("is_determined").cum_sum()),
                support=known.then("support"),
            ),
        )


def _fit(file: Path, is_determined: list[bool]) -> bytes:
    """Renames a stored fit's arrays, which format 1 named after the fields of its class."""
    import numpy as np

    arrays = {ARRAYS.get(name, name): value for name, value in np.load(io.BytesIO(file.read_bytes())).items()}
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer, allow_pickle=False, layout=1, categories="{}", is_determined=is_determined, **arrays
    )
    return buffer.getvalue()
