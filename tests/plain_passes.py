"""A shortcut past Great Expectations. It imports nothing large, since a service's processes load it."""

import operator
from functools import partial
from unittest import mock

from expectations import validator

COLUMNS = ("column", "column_A", "column_B")  # the arguments of an expectation that name one
CONDITIONS = {
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "IN": lambda value, values: value in values,
}
MEETS = {  # whether a row's values, of which none is null, meet an expectation with these arguments
    "expect_column_values_to_be_between": lambda of, x: of.get("min_value", x) <= x <= of.get("max_value", x),
    "expect_column_values_to_be_in_set": lambda of, x: x in of["value_set"],
    "expect_column_values_to_not_be_in_set": lambda of, x: x not in of["value_set"],
    "expect_column_pair_values_to_be_equal": lambda _, a, b: a == b,
    "expect_column_pair_values_a_to_be_greater_than_b": lambda of, a, b: a > b or (of["or_equal"] and a == b),
}


def plain_passes():
    """An expectation that a profile plainly meets is passed at once. Great Expectations judges the others."""
    return mock.patch.object(validator, "_validate", partial(_validate_the_rest, validator._validate))


def _validate_the_rest(validate, name, profile, expectations):
    if any(arguments["meta"]["rule"].startswith("board_") for _, arguments in expectations):
        return validate(name, profile, expectations)
    rows = profile.to_pylist()
    passes = [_plain_pass(rows, *each) for each in expectations]
    rest = [each for each, passed in zip(expectations, passes, strict=True) if not passed]
    suite, result = validate(name, profile, rest) if rest else ({}, {"results": []})
    return suite, result | {"results": [*filter(None, passes), *result["results"]]}


def _plain_pass(rows, kind, arguments):
    """The result that Great Expectations would give for a pass, or None if there is any doubt."""
    for each in arguments.get("row_condition", {}).get("conditions", ()):
        column, holds = each["column"]["name"], CONDITIONS[each["operator"]]
        rows = [row for row in rows if row[column] is not None and holds(row[column], each["parameter"])]
    values = [tuple(row[arguments[name]] for name in COLUMNS if name in arguments) for row in rows]
    known = [each for each in values if None not in each]
    is_met = {
        "expect_column_values_to_not_be_null": known == values,
        "expect_column_values_to_be_unique": len(set(known)) == len(known),
        "expect_table_row_count_to_equal": len(rows) == arguments.get("value"),
    }.get(kind, kind in MEETS and all(MEETS[kind](arguments, *each) for each in known))
    result = {"element_count": len(known), "unexpected_index_list": []}
    passed = {"success": True, "result": result, "exception_info": None, "expectation_config": arguments}
    return passed if is_met else None
