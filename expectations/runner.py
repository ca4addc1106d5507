"""Running Great Expectations on a profile: a small table of figures computed over every row."""

import json
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import polars as pl

from cdm_engine.findings import Finding
from expectations.rules import Row, Rule

GX_SEVERITIES = {"info": "info", "warning": "warning", "error": "critical"}
OPERATORS: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "IN": pl.Expr.is_in,
}
_ONE_CONTEXT = Lock()  # Great Expectations keeps its current context in a global


class Unworkable(ValueError):
    """Great Expectations could not build a rule's expectation, or not apply it."""

    def __init__(self, rule: Rule, cause: str) -> None:
        super().__init__(f"{rule.name}: {cause}")
        self.rule, self.cause = rule, cause


@dataclass(frozen=True)
class Outcome:
    rule: Rule
    success: bool
    checked: int
    unexpected: int
    failed: Sequence[Row]

    @property
    def findings(self) -> tuple[Finding, ...]:
        found = self.rule.explain(self.failed) if self.failed else ()
        return tuple(replace(each, severity=self.rule.severity) for each in found)


@dataclass(frozen=True)
class Validation:
    suite: str
    outcomes: list[Outcome]  # in the order of the rules
    documents: dict[str, str]  # its row in `validation_suites`

    def records(self) -> list[dict[str, Any]]:
        """Its rows in `validations`."""
        return [
            {
                "suite": self.suite,
                "rule": each.rule.name,
                "expectation": written(each.rule),
                "description": each.rule.description,
                "severity": each.rule.severity,
                "success": each.success,
                "checked": each.checked,
                "unexpected": each.unexpected,
            }
            for each in self.outcomes
        ]


def validate(name: str, profile: pl.DataFrame, rules: Sequence[Rule]) -> Validation:
    with _ONE_CONTEXT:
        suite, result = _run(name, profile, rules)
    by_place = {each["expectation_config"]["meta"]["place"]: each for each in result["results"]}
    result["results"] = [by_place[place] for place in range(len(rules))]
    outcomes = [_outcome(profile, rule, each) for rule, each in zip(rules, result["results"], strict=True)]
    documents = {
        "expectation_suite": json.dumps(suite),
        "validation_result": json.dumps(result),
        "profile": profile.write_json(),
    }
    return Validation(name, outcomes, {"suite": name, **documents})


def written(rule: Rule) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in rule.expectation.arguments.items())
    where = " and ".join(f"{column} {sign} {value!r}" for column, sign, value in rule.where)
    return f"{rule.expectation.type}({arguments})" + (f" where {where}" if where else "")


def rows_for(rule: Rule, profile: pl.DataFrame) -> pl.DataFrame:
    return profile.filter(True, *(OPERATORS[sign](pl.col(name), value) for name, sign, value in rule.where))


def _run(name: str, profile: pl.DataFrame, rules: Sequence[Rule]) -> tuple[Any, Any]:
    """The suite and its result as JSON values, with no time in them: equal inputs give equal runs."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("cogpath")
    definition = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
    suite = gx.ExpectationSuite(name, expectations=[_built(rule, place) for place, rule in enumerate(rules)])
    batch = definition.get_batch({"dataframe": profile.to_pandas()})
    validated: Any = batch.validate(suite, result_format="COMPLETE")
    result = validated.to_json_dict()
    result["meta"].pop("batch_markers")
    return suite.to_json_dict(), result


def _built(rule: Rule, place: int) -> Any:
    from great_expectations.exceptions.exceptions import ExpectationNotFoundError, GreatExpectationsError
    from great_expectations.expectations.registry import get_expectation_impl

    conditions = [
        {"type": "comparison", "column": {"name": column}, "operator": sign, "parameter": value}
        for column, sign, value in rule.where
    ]
    arguments = {
        **rule.expectation.arguments,
        "description": rule.description,
        "severity": GX_SEVERITIES[rule.severity],
        "meta": {"place": place, "rule": rule.name},
    }
    if conditions:
        arguments["row_condition"] = {"type": "and", "conditions": conditions}
    try:
        return get_expectation_impl(rule.expectation.type)(**arguments)
    except ExpectationNotFoundError:
        raise Unworkable(rule, f"Great Expectations has no type {rule.expectation.type}") from None
    except (ValueError, TypeError, GreatExpectationsError) as objection:
        raise Unworkable(rule, " ".join(str(objection).split())) from None


def _outcome(profile: pl.DataFrame, rule: Rule, given: Any) -> Outcome:
    result, raised = given["result"], given["exception_info"] or {}
    for each in (raised, *raised.values()):  # one record, or one for each metric
        if isinstance(each, dict) and each.get("raised_exception"):
            raise Unworkable(rule, each["exception_message"])
    if "unexpected_index_list" in result:
        checked = result["element_count"] - (result.get("missing_count") or 0)
        rows: list[Row] = [profile.row(index, named=True) for index in result["unexpected_index_list"]]
        unexpected = len(rows)
    else:  # an expectation of the rows as a whole
        applied = rows_for(rule, profile)
        checked, unexpected = applied.height, 0 if given["success"] else applied.height
        rows = [{"observed_value": result.get("observed_value"), "rows": applied.to_dicts()}]
    return Outcome(rule, given["success"], checked, unexpected, [] if given["success"] else rows)
