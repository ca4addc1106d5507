"""Running Great Expectations on a profile: a small table of figures computed over every row."""

import json
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from cdm_engine.findings import Finding
from expectations import validator
from expectations.rules import Row, Rule

GX_SEVERITIES = {"info": "info", "warning": "warning", "error": "critical"}
OPERATORS: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "IN": pl.Expr.is_in,
}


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
        """Gives its rows in `validations`."""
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
    try:
        suite, result = validator.run(name, profile.to_arrow(), [_stated(*each) for each in enumerate(rules)])
    except validator.Unbuilt as fault:
        place, cause = fault.args
        raise Unworkable(rules[place], cause) from None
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


def _stated(place: int, rule: Rule) -> validator.Stated:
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
    return rule.expectation.type, arguments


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
