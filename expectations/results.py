"""The suite that results must pass before anyone sees them: the tables keep to the schema, and agree."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from cdm_engine.findings import Finding, error
from expectations.agreement import comparison_agreements, run_agreements
from expectations.rules import Row, Rule, at_least, between, each, equal
from expectations.runner import Validation, validate
from warehouse import schema
from warehouse.folders import Folder
from warehouse.schema import DOUBLE, PATTERN, RUN, Column, Scope, Table
from warehouse.schema.inputs import PATTERNS

SUITE = "results"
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
    """`runs` are those that a comparison is of."""
    rows = [row for table in schema.tables(scope) for row in _profile(folder, table)]
    agreements = (
        run_agreements(folder) if scope == RUN else comparison_agreements(folder, runs) if runs else ()
    )
    rows += [
        {"subject": name, "compared": len(agrees), "agreeing": agrees.sum()} for name, agrees in agreements
    ]
    return validate(SUITE, pl.DataFrame(rows, PROFILE), RULES)


def _profile(folder: Folder, table: Table) -> Iterator[dict[str, Any]]:
    """A row for the table, and one for each of its columns. The table is never in memory whole."""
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
    """Rows whose hashes differ are distinct, and sorting those takes a fraction of the time and memory."""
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
