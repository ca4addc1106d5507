"""The suite that results must pass before anyone sees them. Its rules come from the schema."""

from collections.abc import Iterator

import polars as pl

from expectations.runner import Outcome, Rule, validate
from warehouse import schema
from warehouse.errors import Refusal
from warehouse.folders import Folder
from warehouse.schema import DOUBLE, PATTERN, Column, Scope, Table
from warehouse.schema.inputs import PATTERNS

SUITE = "results"
FAULTS = {
    "required_rows": "{subject} has no rows.",
    "unique_keys": "{subject} has {unique_keys} rows that repeat a key.",
    "every_pattern": "{subject} leaves out {every_pattern} of the distinct rows of answers.",
    "not_null": "{subject} has {not_null} nulls.",
    "finite": "{subject} has {finite} values that are not finite.",
    "within_bounds": "{subject} has {within_bounds} values outside its bounds.",
    "known_values": "{subject} has {known_values} values that it does not allow.",
}
RULES = [Rule(name, name, message, high=0) for name, message in FAULTS.items()]

Counts = dict[str, object]  # faults by rule, and their `subject`


def check_results(folder: Folder, scope: Scope) -> list[Outcome]:
    rows = [row for table in schema.tables(scope) for row in _profile(folder, table)]
    profile = pl.DataFrame(rows, schema={"subject": pl.String} | dict.fromkeys(FAULTS, pl.Int64))
    return validate(SUITE, profile, RULES) if rows else []


def refuse_failures(outcomes: list[Outcome]) -> None:
    if messages := [failure.message for outcome in outcomes for failure in outcome.failures]:
        advice = "These results failed their checks. That is a fault in cogpath, not in your files."
        raise Refusal("\n".join([*messages, advice]))


def _profile(folder: Folder, table: Table) -> Iterator[Counts]:
    rows = folder.read(table)
    counts: Counts = {"subject": table.name}
    if table.required:
        counts["required_rows"] = int(rows.is_empty())
    if table.key:
        counts["unique_keys"] = rows.height - rows.n_unique(table.key)
    if table.key == (PATTERN.name,) and rows.height:
        counts["every_pattern"] = folder.read(PATTERNS).join(rows, on=PATTERN.name, how="anti").height
    yield counts
    for column in table.columns if rows.height else ():
        yield {"subject": f"{table.name}.{column.name}", **dict(_column_faults(column, rows[column.name]))}


def _column_faults(column: Column, values: pl.Series) -> Iterator[tuple[str, object]]:
    if not column.nullable:
        yield "not_null", values.null_count()
    if column.type == DOUBLE:
        yield "finite", (~values.is_finite()).sum()
    if column.bounds:
        yield "within_bounds", (values.clip(*column.bounds) != values).sum()
    if column.values:
        yield "known_values", (~values.is_in(list(column.values))).sum()
