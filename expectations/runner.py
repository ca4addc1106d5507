"""Running Great Expectations on a profile: a small table of figures computed over every row."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import polars as pl

Severity = Literal["info", "warning", "error"]
GX_SEVERITIES = {"info": "info", "warning": "warning", "error": "critical"}
_ONE_CONTEXT = Lock()  # Great Expectations keeps its current context in a global


@dataclass(frozen=True)
class Rule:
    """Expects a profile's column to lie between `low` and `high`. It does not apply to a null."""

    name: str
    column: str
    message: str  # about one row of the profile, whose columns it may name in braces
    severity: Severity = "error"
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Failure:
    severity: Severity
    subject: str  # the profile's `subject` column, or else the suite
    message: str


@dataclass(frozen=True)
class Outcome:
    suite: str
    rule: Rule
    expectation: str
    checked: int
    failures: tuple[Failure, ...]

    def record(self) -> dict[str, Any]:
        """Its row in the `validations` table."""
        return {
            "suite": self.suite,
            "rule": self.rule.name,
            "expectation": self.expectation,
            "severity": self.rule.severity,
            "success": not self.failures,
            "checked": self.checked,
            "unexpected": len(self.failures),
        }


def validate(suite: str, profile: "pl.DataFrame", rules: Sequence[Rule]) -> list[Outcome]:
    """One outcome per rule, in the order of the rules."""
    import polars as pl

    figures = profile.select(sorted({rule.column for rule in rules})).cast(pl.Float64)
    with _ONE_CONTEXT:
        results = _run(suite, figures, rules)
    by_place = {result.expectation_config.meta["place"]: result for result in results}
    return [_outcome(suite, profile, rule, by_place[place]) for place, rule in enumerate(rules)]


def _run(suite: str, figures: "pl.DataFrame", rules: Sequence[Rule]) -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types import base
    from great_expectations.expectations.core.expect_column_values_to_be_between import (
        ExpectColumnValuesToBeBetween,
    )
    from great_expectations.expectations.metadata_types import FailureSeverity

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas(suite)
    definition = source.add_dataframe_asset(suite).add_batch_definition_whole_dataframe(suite)
    expectations = [
        ExpectColumnValuesToBeBetween(
            column=rule.column,
            min_value=rule.low,
            max_value=rule.high,
            severity=FailureSeverity(GX_SEVERITIES[rule.severity]),
            meta={"place": place, "rule": rule.name},
        )
        for place, rule in enumerate(rules)
    ]
    batch = definition.get_batch({"dataframe": figures.to_pandas()})
    return batch.validate(
        gx.ExpectationSuite(suite, expectations=expectations), result_format="COMPLETE"
    ).results


def _outcome(suite: str, profile: "pl.DataFrame", rule: Rule, result: Any) -> Outcome:
    if "element_count" not in result.result:
        raise RuntimeError(f"Great Expectations could not check {rule.name}: {result.exception_info}")
    rows = [profile.row(index, named=True) for index in result.result["unexpected_index_list"]]
    return Outcome(
        suite,
        rule,
        f"{result.expectation_config.type}({rule.column}, min_value={rule.low}, max_value={rule.high})",
        result.result["element_count"] - result.result["missing_count"],
        tuple(Failure(rule.severity, row.get("subject", suite), rule.message.format(**row)) for row in rows),
    )
