"""The study file's `[[expectations]]`: the board's own, on the gate's profiles."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from cdm_engine.findings import Finding, error
from expectations.rules import Condition, Expectation, Row, Rule
from expectations.runner import Unworkable, rows_for, written
from expectations.settings import BoardExpectation
from warehouse.readers.names import listing, respell

COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
NAMING = ("item", "attribute", "booklet", "fault", "year")  # the columns that say what a row is about


def board_rules(
    stated: Sequence[BoardExpectation], profiles: Mapping[str, pl.DataFrame]
) -> Iterator[tuple[str, Rule]]:
    """Gives each rule with its profile's name. One that a misspelling keeps from failing is `Unworkable`."""
    for number, each in enumerate(stated, 1):
        rule = Rule(
            f"board_{number}", "", Expectation(each.type, each.arguments), lambda _: (), each.severity
        )
        if each.profile not in profiles:
            raise Unworkable(rule, f"there is no profile {each.profile}. There are {listing(profiles)}")
        profile, columns = profiles[each.profile], _columns(each.arguments)
        if unknown := [name for name in (*columns, *each.where) if name not in profile.columns]:
            known = listing(profile.columns, 50)
            raise Unworkable(rule, f"`{each.profile}` has no column {unknown[0]}. It has {known}")
        rule = replace(rule, where=[_condition(rule, profile[name], each.where[name]) for name in each.where])
        if rule.where and rows_for(rule, profile).is_empty():
            raise Unworkable(rule, f"no row of `{each.profile}` meets all of `where`")
        description = each.description or written(rule)
        explain = partial(_findings, description, each.profile, columns)
        yield each.profile, replace(rule, description=description, explain=explain)


def _columns(arguments: Mapping[str, Any]) -> list[str]:
    named = [arguments[name] for name in COLUMN_ARGUMENTS if name in arguments]
    return [str(name) for each in named for name in (each if isinstance(each, list) else [each])]


def _condition(rule: Rule, column: pl.Series, wanted: Any) -> Condition:
    values, known = wanted if isinstance(wanted, list) else [wanted], column.drop_nulls().to_list()
    if column.dtype == pl.String:
        values = list(respell(map(str, values), known))
    if absent := [value for value in values if value not in known]:
        raise Unworkable(rule, f"`where` asks for {column.name} {absent[0]}, which no row has")
    return column.name, "IN", [known[known.index(value)] for value in values]


def _findings(description: str, profile: str, columns: list[str], rows: Sequence[Row]) -> Iterator[Finding]:
    for row in rows:
        subject = " ".join(str(row[name]) for name in NAMING if row.get(name)) or profile
        found = [row["observed_value"]] if "observed_value" in row else [row[name] for name in columns]
        values = [json.dumps(each) if isinstance(each, dict | bool) else each for each in found]
        yield error(
            "answers.board", subject, expectation=description.rstrip(".。"), row=subject, found=values
        )
