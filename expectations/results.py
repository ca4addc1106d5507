"""The suite that results must pass before anyone sees them: the tables keep to the schema, and agree."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from cdm_engine.findings import Finding, error
from expectations.rules import Row, Rule, at_least, between, each, equal
from expectations.runner import Validation, validate
from warehouse import schema
from warehouse.disclosure import kept_figures
from warehouse.folders import Folder
from warehouse.schema import DOUBLE, PATTERN, RUN, Column, Scope, Table
from warehouse.schema.amendments import AMENDMENTS
from warehouse.schema.comparisons import LEVEL_CHANGES, LINKED_LEVELS
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_STATES, STATE_COUNTS
from warehouse.schema.groups import GROUP_LEVELS, GROUPS, KEY, ROUNDED_GROUPS
from warehouse.schema.inputs import PATTERNS, STUDENTS
from warehouse.schema.levels import LEVEL_CUTS, LEVELS, PATTERN_LEVELS, SCORE_CONVERSIONS

SUITE = "results"
Agreements = Iterator[tuple[str, pl.Series]]  # what is compared with what, and whether each row agrees
TOLERANCE = 1e-6  # by judgement: above rounding error, and below any digit that is published
COUNTS = (
    "rows",
    "distinct_keys",
    "patterns",
    "patterns_covered",
    "values",
    "finite_values",
    "known_values",
    "compared",
    "agreeing",
)
PROFILE = pl.Schema(
    {"subject": pl.String, "is_required": pl.Boolean, "is_nullable": pl.Boolean}
    | dict.fromkeys(COUNTS, pl.Int64)
    | dict.fromkeys(("minimum", "maximum", "lower_bound", "upper_bound"), pl.Float64)
)


def _same(
    name: str, description: str, whole: str, part: str, finding: Callable[[str, int], Finding], **where: bool
) -> Rule:
    explain = each(lambda row: finding(row["subject"], row[whole] - row[part]))
    return Rule(
        name, description, equal(whole, part), explain, where=[(k, "==", v) for k, v in where.items()]
    )


def _out_of_bounds(row: Row) -> Finding:
    return error(
        "results.out_of_bounds", row["subject"], name=row["subject"], low=row["minimum"], high=row["maximum"]
    )


RULES = (
    Rule(
        "required_rows",
        "A required table has rows.",
        between("rows", low=1),
        each(lambda row: error("results.no_rows", row["subject"], name=row["subject"])),
        where=[("is_required", "==", True)],
    ),
    _same(
        "unique_keys",
        "No two rows of a table have the same key.",
        "rows",
        "distinct_keys",
        lambda name, n: error("results.repeated_keys", name, name=name, n=n),
    ),
    _same(
        "every_pattern",
        "A table by pattern has every distinct row of answers.",
        "patterns",
        "patterns_covered",
        lambda name, n: error("results.patterns_left_out", name, name=name, n=n),
    ),
    _same(
        "not_null",
        "A column has nulls only if the schema allows them.",
        "rows",
        "values",
        lambda name, n: error("results.nulls", name, name=name, n=n),
        is_nullable=False,
    ),
    _same(
        "finite",
        "Every number is finite.",
        "values",
        "finite_values",
        lambda name, n: error("results.not_finite", name, name=name, n=n),
    ),
    Rule(
        "within_bounds",
        "No value is under its column's lower bound.",
        at_least("minimum", "lower_bound"),
        each(_out_of_bounds),
    ),
    Rule(
        "within_bounds",
        "No value is over its column's upper bound.",
        at_least("upper_bound", "maximum"),
        each(_out_of_bounds),
    ),
    _same(
        "known_values",
        "A column with a list of values has no others.",
        "values",
        "known_values",
        lambda name, n: error("results.unknown_values", name, name=name, n=n),
    ),
    _same(
        "tables_agree",
        "Groups agree with their students, levels with their rule, and shares across tables.",
        "compared",
        "agreeing",
        lambda name, n: error("results.disagree", name, name=name, n=n),
    ),
)


def check_results(folder: Folder, scope: Scope, runs: Sequence[Folder] = ()) -> Validation:
    """Validates a run or a product. For a comparison, `runs` are those that it compares."""
    rows = [row for table in schema.tables(scope) for row in _profile(folder, table)]
    agreements = (
        run_agreements(folder) if scope == RUN else comparison_agreements(folder, runs) if runs else ()
    )
    rows += [
        {"subject": name, "compared": len(agrees), "agreeing": agrees.sum()} for name, agrees in agreements
    ]
    return validate(SUITE, pl.DataFrame(rows, PROFILE), RULES)


def _profile(folder: Folder, table: Table) -> Iterator[dict[str, Any]]:
    """Gives a row for the table, and one for each of its columns. The table is never in memory whole."""
    rows = folder.scan(table) if folder.has(table) else pl.LazyFrame()
    height = rows.select(pl.len()).collect().item()
    figures: dict[str, Any] = {"subject": table.name, "is_required": table.required, "rows": height}
    if table.key and height:
        figures["distinct_keys"] = _distinct(rows.select(table.key))
    if table.key == (PATTERN.name,) and height:
        patterns, own = (each.select(PATTERN.name).collect() for each in (folder.scan(PATTERNS), rows))
        covered = patterns.join(own, on=PATTERN.name, how="semi")
        figures |= {"patterns": patterns.height, "patterns_covered": covered.height}
    yield figures
    if height:
        found = rows.select(map(_figures, table.columns)).collect()
        for column, own in zip(table.columns, found.row(0), strict=True):
            stated = dict(zip(("lower_bound", "upper_bound"), column.bounds or (), strict=False))
            subject = f"{table.name}.{column.name}"
            yield {"subject": subject, "is_nullable": column.nullable, "rows": height, **stated, **own}


def _distinct(keys: pl.LazyFrame) -> int:
    """Counts distinct keys. Sorting their hashes usually settles it, in far less time and memory."""
    hashes = keys.select(pl.struct(pl.all()).hash()).collect().to_series().to_numpy(writable=True)
    hashes.sort()
    return keys.collect().n_unique() if (hashes[1:] == hashes[:-1]).any() else len(hashes)


def _figures(column: Column) -> pl.Expr:
    values = pl.col(column.name)
    figures = {"values": values.count()}
    if column.type == DOUBLE:
        figures["finite_values"], values = values.is_finite().sum(), pl.when(values.is_finite()).then(values)
    if column.bounds:
        figures |= {"minimum": values.min(), "maximum": values.max()}
    if column.values:
        figures["known_values"] = values.is_in(list(column.values)).sum()
    return pl.struct(figure.alias(name) for name, figure in figures.items()).alias(column.name)


def run_agreements(run: Folder) -> Agreements:
    """Recomputes a run's figures from its other tables. An amended run's shares stay as released."""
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
    has_no_cuts = pl.col("theta_from").count().over("year") == 0
    are_as_published = (pl.col("year") == pl.col("base_year")) | has_no_cuts
    rows = linked.filter(are_as_published).join(own, ("year", "level"), "left")
    yield "linked_levels with levels", _close(rows, "share", "published")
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
    published = _level_shares(run)
    counted = patterns.group_by(level="ability_level").agg(pl.sum("weight"))
    rows = published.join(counted, "level", "left").fill_null(0)
    yield "levels with its students", _close(rows, "published", pl.col("weight") / pl.sum("weight"))
    rows = run.read_or_empty(GROUP_LEVELS).join(published, "level", "left")
    yield "group_levels.cohort_share with levels", _close(rows, "cohort_share", "published")
    states, mastery = run.read_or_empty(STATE_COUNTS), run.read_or_empty(ATTRIBUTE_MASTERY)
    held = [
        states.filter(pl.col("state").str.slice(k, 1) == "1")["share"].sum() for k in range(mastery.height)
    ]
    yield (
        "attribute_mastery with state_counts",
        _close(mastery, "mastery", pl.lit(pl.Series(held, dtype=pl.Float64))),
    )


def _groups_with_their_students(run: Folder, patterns: pl.DataFrame) -> Agreements:
    """Recomputes the groups' figures. A rounded group need agree only to within its rounding step."""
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
    """Sums the students, weights and totals of each group and level."""
    students = run.scan(STUDENTS).select("pattern", "weight", group_name=column)
    return (
        students.join(patterns.lazy().select("pattern", "total_score", level="ability_level"), "pattern")
        .group_by("group_name", "level")
        .agg(n=pl.len(), sum_weight=pl.sum("weight"), sum_total=pl.col("weight").dot("total_score"))
        .with_columns(grouped_by=pl.lit(column))
        .collect()
    )


def _level_shares(run: Folder) -> pl.DataFrame:
    return run.read(LEVELS).select("level", published=pl.col("ability_students") / pl.sum("ability_students"))


def _close(rows: pl.DataFrame, figure: str, other: str | pl.Expr, leeway: pl.Expr | float = 0) -> pl.Series:
    gap = pl.col(figure) - (pl.col(other) if isinstance(other, str) else other)
    return rows.select((gap.abs() <= leeway + TOLERANCE).fill_null(False)).to_series()
