import polars as pl
import pytest

from expectations.results import check_results
from tests.exams import DINA_ALONE
from warehouse import schema
from warehouse.errors import Refusal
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
@pytest.mark.validated_in_full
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


@pytest.fixture(scope="module")
def graded(new_board, small_exam):
    board = new_board()
    for seed, year in enumerate((2020, 2021)):
        exam = small_exam(seed, 200)
        pl.read_csv(exam.responses).with_columns(sex=pl.int_range(200) % 2).write_csv(exam.responses)
        (study := exam.responses.with_name("study.toml")).write_text(
            f"responses.groups = ['sex']\nlevels.boundaries = [4, 9]\nlinking.anchors = 'all'{DINA_ALONE}"
        )
        board.ingest(exam, year=year, study=study)
    return board


@pytest.mark.parametrize(
    ("table", "column", "disagreeing"),
    [
        ("groups", "students", "groups.students with its students"),
        ("groups", "mean_total", "groups.mean_total with its students"),
        ("group_levels", "share", "group_levels with its students"),
        ("group_levels", "cohort_share", "group_levels.cohort_share with levels"),
        ("pattern_states", "total_score", "ability_level with level_cuts"),
        ("pattern_levels", "level", "level with ability_level"),
        ("levels", "score_from", "levels with level_cuts"),
        ("levels", "ability_students", "levels with its students"),
        ("score_conversions", "ability_level", "score_conversions with level_cuts"),
        ("attribute_mastery", "mastery", "attribute_mastery with state_counts"),
        ("linked_levels", "share", "linked_levels with levels"),
        ("level_changes", "to_share", "level_changes.to_share with linked_levels"),
    ],
)
def test_tables_that_disagree_fail_the_suite(graded, tmp_path, table, column, disagreeing):
    store, [table] = graded.copy(tmp_path / "copy").warehouse, (t for t in schema.tables() if t.name == table)
    runs, snapshot = [store.folder(run) for run in store.snapshot().runs], store.snapshot()
    folder = (
        runs[1] if table.scope == "run" else store.folder(snapshot.current_product("comparison", "small"))
    )
    is_first = pl.int_range(pl.len()) < pl.len() - 1
    folder.write(table, folder.read(table).with_columns(pl.col(column) + is_first))
    outcomes = check_results(folder, table.scope, runs).outcomes
    assert disagreeing in [finding.subject for each in outcomes for finding in each.findings]


def test_one_student_with_a_qmatrix_is_refused(board, small_exam):
    with pytest.raises(Refusal, match="There is only one student"):
        board.ingest(small_exam(students=1))
