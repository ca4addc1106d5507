"""A rule: one of Great Expectations' expectations on a profile, and what to say when it fails."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cdm_engine.findings import Finding, Severity

# Both are set by judgement. docs/methods.md#screening gives the error rates that result.
FALSE_ALARM_RATE = 0.001  # the chance that one check stops a clean cohort, over all its parts and items
SHORTEST_TEST = 5  # items; a score on fewer is too coarse to judge

Row = Mapping[str, Any]
Condition = tuple[str, str, Any]  # a column, an operator and a value
Explain = Callable[[Sequence[Row]], Iterable[Finding]]


class Expectation(NamedTuple):
    type: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    expectation: Expectation
    explain: Explain  # is given the rows that failed, or else one with the `observed_value`
    severity: Severity = "error"
    where: Sequence[Condition] = field(default=(), kw_only=True)  # the rows that it applies to


def each(finding: Callable[[Row], Finding]) -> Explain:
    return lambda rows: map(finding, rows)


def between(column: str, low: float | None = None, high: float | None = None) -> Expectation:
    """Expects a column within bounds. Like most expectations, it does not apply to a null."""
    bounds = {name: value for name, value in (("min_value", low), ("max_value", high)) if value is not None}
    return Expectation("expect_column_values_to_be_between", {"column": column, **bounds})


def not_null(column: str) -> Expectation:
    return Expectation("expect_column_values_to_not_be_null", {"column": column})


def unique(column: str) -> Expectation:
    return Expectation("expect_column_values_to_be_unique", {"column": column})


def among(column: str, *values: object) -> Expectation:
    return Expectation("expect_column_values_to_be_in_set", {"column": column, "value_set": list(values)})


def never(column: str, *values: object) -> Expectation:
    return Expectation("expect_column_values_to_not_be_in_set", {"column": column, "value_set": list(values)})


def equal(first: str, second: str) -> Expectation:
    return Expectation("expect_column_pair_values_to_be_equal", _pair(first, second))


def at_least(larger: str, smaller: str) -> Expectation:
    arguments = _pair(larger, smaller) | {"or_equal": True}
    return Expectation("expect_column_pair_values_a_to_be_greater_than_b", arguments)


def no_rows() -> Expectation:
    return Expectation("expect_table_row_count_to_equal", {"value": 0})


def _pair(first: str, second: str) -> dict[str, Any]:
    return {"column_A": first, "column_B": second, "ignore_row_if": "either_value_is_missing"}
