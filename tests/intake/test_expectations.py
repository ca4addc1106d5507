"""The suites as Great Expectations stores them, and the board's own expectations."""

import json
from io import StringIO

import great_expectations as gx
import pandas as pd
import pytest
from great_expectations.core.expectation_validation_result import ExpectationSuiteValidationResultSchema

from tasks.intake.contents import GATE
from tests.intake.papers import KEY, key_rows, letters, rows, scores
from warehouse.errors import Refusal
from warehouse.schema.runs import FINDINGS
from warehouse.schema.validations import VALIDATION_SUITES, VALIDATIONS

pytestmark = pytest.mark.validated_in_full

RIGHT = scores()
SIZE = {"profile": "cohort", "type": "expect_column_values_to_be_between", "column": "students"}
FACILITY = SIZE | {"profile": "items", "column": "facility"}


def assert_repeatable(suites):
    """Great Expectations, given only what was stored, comes to the stored results."""
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("stored")
    for row in suites.iter_rows(named=True):
        suite = gx.ExpectationSuite(**json.loads(row["expectation_suite"]))
        result = ExpectationSuiteValidationResultSchema().loads(row["validation_result"])
        assert len(result.results) == len(suite.expectations) > 0
        assert all(each.description for each in suite.expectations)
        if not (profile := pd.read_json(StringIO(row["profile"]), dtype=False)).empty:
            definition = source.add_dataframe_asset(row["suite"]).add_batch_definition_whole_dataframe("all")
            assert (
                definition.get_batch({"dataframe": profile}).validate(suite).statistics == result.statistics
            )


def test_a_published_runs_suites_open_in_great_expectations(published):
    suites = published.sql("from validation_suites")
    assert set(suites["suite"]) == {
        "rows",
        "cohort",
        "items",
        "attributes",
        "parts",
        "pages",
        "years",
        "results",
    }
    assert_repeatable(suites)


def test_a_refused_loads_suites_open_too_and_hold_no_id_or_cell(read):
    table = rows(letters(RIGHT))
    table[1][0], table[2][0], table[3][1] = "pupil-77", "pupil-77", "my secret"
    run = read(table, key=key_rows([*KEY[1:], "A"])).run
    with pytest.raises(Refusal, match="The key seems shifted"):
        run.work.in_turn(GATE)
    suites = run.folder.read(VALIDATION_SUITES)
    assert_repeatable(suites)
    assert not any(text in suites.write_csv().lower() for text in ("pupil-77", "my secret"))


def test_a_wrong_key_is_the_first_finding(passed):
    table = rows([*letters(RIGHT), ["A", *[""] * 19]])
    load = passed(table, key=key_rows([*KEY[:6], "A", *KEY[7:]]), accept=["keys_unbeaten"])
    assert load.run.folder.read(FINDINGS)["code"][:2].to_list() == ["key.beaten", "answers.single_answers"]


def test_the_board_can_refuse_a_cohort_of_the_wrong_size(refused):
    told = refused(rows(RIGHT), expectations=[SIZE | {"min_value": 1000, "description": "All schools sat."}])
    assert "is not met: All schools sat. Found for cohort: 300." in told


def test_the_boards_expectations_apply_to_the_rows_and_with_the_severity_given(passed):
    stated = [
        FACILITY | {"max_value": 0.1, "where": {"item": "ITEM07"}, "severity": "warning"},
        FACILITY | {"min_value": 0.1},
        {"profile": "items", "type": "expect_table_row_count_to_equal", "value": 25, "severity": "info"},
    ]
    load = passed(rows(RIGHT), expectations=stated)
    assert load.said("warning").endswith(f"Found for item07: {round(RIGHT[:, 6].mean(), 6)}.")
    assert "Found for items: 20." in load.said("info")
    outcomes = load.run.folder.read(VALIDATIONS).select("rule", "success", "checked").rows()
    assert {("board_1", False, 1), ("board_2", True, 20), ("board_3", False, 20)} <= set(outcomes)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"profile": "item"}, "there is no profile item. There are rows, cohort, items"),
        ({"column": "ease"}, "`items` has no column ease. It has item,"),
        ({"where": {"item": "item7"}}, "`where` asks for item item7, which no row has"),
        ({"type": "expect_miracles"}, "Great Expectations has no type expect_miracles"),
        ({"maximum": 1}, "maximum extra fields not permitted"),
        ({"column": "item"}, "same type"),
    ],
)
def test_a_mistaken_expectation_is_refused_with_its_cause(refused, change, told):
    message = refused(rows(RIGHT[:20]), expectations=[FACILITY | {"min_value": 0} | change])
    assert message.startswith("\nExpectation 1 in the study file: ")
    assert told in message


def test_a_study_file_cannot_hand_great_expectations_code(read):
    with pytest.raises(ValueError, match="cogpath sets `row_condition`"):
        read(rows(RIGHT), expectations=[SIZE | {"row_condition": "students > 1"}])
