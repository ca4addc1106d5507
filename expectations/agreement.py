"""Whether the tables of one run or comparison agree. Each figure is worked out afresh from another table."""

from collections.abc import Iterator, Sequence

import polars as pl

from warehouse.disclosure import kept_figures
from warehouse.folders import Folder
from warehouse.schema.amendments import AMENDMENTS
from warehouse.schema.comparisons import LEVEL_CHANGES, LINKED_LEVELS
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_STATES, STATE_COUNTS
from warehouse.schema.groups import GROUP_LEVELS, GROUPS, KEY, ROUNDED_GROUPS
from warehouse.schema.inputs import PATTERNS, STUDENTS
from warehouse.schema.levels import LEVEL_CUTS, LEVELS, PATTERN_LEVELS, SCORE_CONVERSIONS

Agreements = Iterator[tuple[str, pl.Series]]  # what is compared with what, and whether each row agrees

TOLERANCE = 1e-6


def run_agreements(run: Folder) -> Agreements:
    """An amendment leaves the cohort's and the groups' figures as they were released."""
    if not all(map(run.has, (PATTERNS, PATTERN_STATES, PATTERN_LEVELS, LEVELS, LEVEL_CUTS, STUDENTS))):
        return  # another rule names what is missing
    patterns = (
        run.scan(PATTERNS)
        .select("pattern", "weight")
        .join(run.scan(PATTERN_STATES).select("pattern", "total_score", "theta"), "pattern")
        .join(run.scan(PATTERN_LEVELS).select("pattern", "level", "ability_level"), "pattern")
        .collect()
    )
    yield from _levels_with_their_rule(run, patterns)
    if not run.has(AMENDMENTS):
        yield from _shares(run, patterns)
        if run.has(GROUPS) and not kept_figures(run):
            yield from _groups_with_their_students(run, patterns)


def comparison_agreements(comparison: Folder, runs: Sequence[Folder]) -> Agreements:
    linked = comparison.read(LINKED_LEVELS)
    own = pl.concat(_level_shares(run).with_columns(year=run.labels["year"]) for run in runs)
    are_as_told = (pl.col("year") == pl.col("base_year")) | (pl.col("theta_from").count().over("year") == 0)
    rows = linked.filter(are_as_told).join(own, ("year", "level"), "left")
    yield "linked_levels with levels", _close(rows, "share", "told")
    for side in ("from", "to"):
        changes = comparison.read(LEVEL_CHANGES).drop_nulls("change").rename({f"{side}_year": "year"})
        rows = changes.join(linked, ("year", "level"), "left")
        yield f"level_changes.{side}_share with linked_levels", _close(rows, f"{side}_share", "share")


def _levels_with_their_rule(run: Folder, patterns: pl.DataFrame) -> Agreements:
    cuts = run.read(LEVEL_CUTS)
    is_graded = bool(cuts["score_from"].count())
    measure, starts = ("total_score", cuts["score_from"]) if is_graded else ("theta", cuts["theta_from"])
    by_rule = pl.sum_horizontal(1, *(pl.col(measure) >= start for start in starts))
    yield "ability_level with level_cuts", _close(patterns, "ability_level", by_rule)
    described = run.read(LEVELS).filter(pl.col("level") > 1).select(cuts.columns)
    yield "levels with level_cuts", pl.Series([described.equals(cuts)])
    if is_graded:
        yield "level with ability_level", _close(patterns, "level", "ability_level")
        conversions = run.read_or_empty(SCORE_CONVERSIONS)
        yield "score_conversions with level_cuts", _close(conversions, "ability_level", by_rule)


def _shares(run: Folder, patterns: pl.DataFrame) -> Agreements:
    told = _level_shares(run)
    counted = patterns.group_by(level="ability_level").agg(pl.sum("weight"))
    rows = told.join(counted, "level", "left").fill_null(0)
    yield "levels with its students", _close(rows, "told", pl.col("weight") / pl.sum("weight"))
    rows = run.read_or_empty(GROUP_LEVELS).join(told, "level", "left")
    yield "group_levels.cohort_share with levels", _close(rows, "cohort_share", "told")
    states, mastery = run.read_or_empty(STATE_COUNTS), run.read_or_empty(ATTRIBUTE_MASTERY)
    held = [
        states.filter(pl.col("state").str.slice(k, 1) == "1")["share"].sum() for k in range(mastery.height)
    ]
    yield (
        "attribute_mastery with state_counts",
        _close(mastery, "mastery", pl.lit(pl.Series(held, dtype=pl.Float64))),
    )


def _groups_with_their_students(run: Folder, patterns: pl.DataFrame) -> Agreements:
    """A rounded group agrees to within its steps."""
    groups = run.read(GROUPS)
    if groups.is_empty():
        return
    cells = pl.concat(_cells(run, patterns, column) for column in groups["grouped_by"].unique())
    whole = cells.group_by(KEY).agg(pl.sum("n", "sum_weight", "sum_total"))
    steps = run.read_or_empty(ROUNDED_GROUPS)

    def beside(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.join(whole, KEY, "left", nulls_equal=True)
        return rows.join(steps, KEY, "left", nulls_equal=True).with_columns(pl.col("^.*_step$").fill_null(0))

    yield "groups with the students' groups", pl.Series([groups.height == whole.height])
    rows = beside(groups.filter(is_hidden=False))
    yield (
        "groups.students with its students",
        _close(rows, "students", "n", pl.col("share_step") * pl.col("n")),
    )
    mean = pl.col("sum_total") / pl.col("sum_weight")
    yield "groups.mean_total with its students", _close(rows, "mean_total", mean, pl.col("total_step") / 2)
    at_level = cells.select(*KEY, "level", at_level="sum_weight")
    rows = beside(run.read(GROUP_LEVELS)).join(at_level, (*KEY, "level"), "left", nulls_equal=True)
    share = pl.col("at_level").fill_null(0) / pl.col("sum_weight")
    yield "group_levels with its students", _close(rows, "share", share, pl.col("share_step"))


def _cells(run: Folder, patterns: pl.DataFrame, column: str) -> pl.DataFrame:
    """The students of each group and level."""
    students = run.scan(STUDENTS).select("pattern", "weight", group_name=column)
    return (
        students.join(patterns.lazy().select("pattern", "total_score", level="ability_level"), "pattern")
        .group_by("group_name", "level")
        .agg(n=pl.len(), sum_weight=pl.sum("weight"), sum_total=pl.col("weight").dot("total_score"))
        .with_columns(grouped_by=pl.lit(column))
        .collect()
    )


def _level_shares(run: Folder) -> pl.DataFrame:
    return run.read(LEVELS).select("level", told=pl.col("ability_students") / pl.sum("ability_students"))


def _close(rows: pl.DataFrame, figure: str, other: str | pl.Expr, leeway: pl.Expr | float = 0) -> pl.Series:
    gap = pl.col(figure) - (pl.col(other) if isinstance(other, str) else other)
    return rows.select((gap.abs() <= leeway + TOLERANCE).fill_null(False)).to_series()
