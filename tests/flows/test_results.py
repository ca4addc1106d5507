import pytest

from expectations.results import check_results
from warehouse import schema
from warehouse.schema import DOUBLE, PATTERN, TEXT, Column, Table
from warehouse.schema.inputs import PATTERNS

TABLE = Table(
    name="shares",
    grain="",
    columns=(PATTERN, Column("share", DOUBLE, "", bounds=(0, 1)), Column("band", TEXT, "", values=("low",))),
    key=("pattern",),
    required=True,
)
GOOD = {"pattern": [0, 1], "share": [0.0, 1 + 1e-15], "band": ["low", "low"]}


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({}, set()),
        ({"share": [0.5, 1.000001]}, {"within_bounds"}),
        ({"share": [0.5, float("nan")]}, {"finite"}),
        ({"share": [0.5, None]}, {"not_null"}),
        ({"band": ["low", "LOW"]}, {"known_values"}),
        ({"pattern": [0, 0]}, {"unique_keys", "every_pattern"}),
        ({name: [] for name in GOOD}, {"required_rows"}),
    ],
)
def test_each_rule_that_the_schema_states_is_enforced(open_draft, monkeypatch, change, broken):
    run = open_draft()
    monkeypatch.setattr(schema, "tables", lambda scope: [TABLE])
    run.folder.write(
        PATTERNS, {"pattern": [0, 1], "answers": ["0", "1"], "students": [1, 1], "weight": [1, 1]}
    )
    run.folder.write(TABLE, GOOD | change)
    assert {each.rule.name for each in check_results(run.folder, "run").outcomes if each.findings} == broken


def test_a_table_refuses_columns_that_it_does_not_declare(open_draft):
    with pytest.raises(ValueError, match="student_id"):
        open_draft().folder.write(TABLE, GOOD | {"student_id": ["a", "b"]})
