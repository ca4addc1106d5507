import json

import polars as pl
import pytest


@pytest.mark.parametrize(
    "query",
    [
        "copy students to '{file}'",
        "select 1; copy students to '{file}'",
        "explain analyze copy students to '{file}'",
        "copy (pivot students on pattern) to '{file}'",
        "attach '{file}' as other",
        "export database '{file}'",
        "drop view students",
        "with x as (copy (select 1) to '{file}') from x",
        "with x as (copy (select 1) to '{snapshot}') from x",
        "with x as (copy (select 1) to '{table}' (use_tmp_file false)) pivot students on year",
        "from json_execute_serialized_sql(json_serialize_sql("
        "$$with x as (copy (select 1) to '{table}') from x$$))",
        "copy students to '{root}' (partition_by year, overwrite)",
        "copy students to 'readonly://{table}' (use_tmp_file false)",
        "",
    ],
)
def test_a_query_that_would_write_is_refused(store, tmp_path, query):
    store.add("a")
    root, before = store.warehouse.root, store.files()
    places = {"snapshot": root / "snapshot.json", "table": next(root.glob("runs/*/students.parquet"))}
    result = store.board.cli("sql", query.format(file=tmp_path / "written", root=root, **places))
    assert result.exit_code == 1
    assert "only reads" in result.stderr
    assert store.files() == before
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    "query",
    ["show tables", "describe students", "/* wide */ pivot students on year", "explain from students"],
)
def test_every_kind_of_reading_works(store, query):
    store.add("a")
    result = store.board.cli("sql", query, "--format", "csv")
    assert result.exit_code == 0, result.stderr
    assert len(result.stdout.splitlines()) > 1


def test_only_one_thread_reads_the_files_since_a_second_would_move_its_place(store):
    store.add("a")
    query = "select current_setting('threads') + current_setting('async_threads') as n"
    assert json.loads(store.board.cli("sql", query, "--format", "json").stdout) == [{"n": 1}]


@pytest.mark.parametrize(
    "source", ["'{folder}/own.csv'", "read_csv('own.csv')", "own.csv", "'*.csv'", "'~/own.csv'"]
)
def test_a_query_can_read_the_users_own_files(store, tmp_path, monkeypatch, source):
    store.add("a", "b")
    (tmp_path / "own.csv").write_text("student_id,tutor\nb,Kim\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    query = f"select tutor from students join {source.format(folder=tmp_path)} using (student_id)"
    assert store.board.cli("sql", query, "--format", "csv").output == "tutor\nKim\n"


def test_a_query_cannot_lift_its_own_limits(store, tmp_path):
    query = f"set enable_external_access = true; copy runs to '{tmp_path}/written'"
    assert store.board.cli("sql", query).exit_code == 1
    assert not (tmp_path / "written").exists()


def test_json_refuses_two_columns_of_one_name(store):
    assert "different name" in store.board.cli("sql", "select 1 as a, 2 as a", "--format", "json").stderr


def test_a_mistake_in_a_query_is_a_message(store):
    result = store.board.cli("sql", "from no_such_view")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "no_such_view does not exist" in result.stderr


def test_json_is_exact_and_valid(store):
    store.add("=1+1")
    query = "select student_id, 0.5 as a, 'nan'::double as a_1, null as b from students"
    rows = json.loads(store.board.cli("sql", query, "--format", "json").stdout)
    assert rows == [{"student_id": "=1+1", "a": 0.5, "a_1": None, "b": None}]


def test_csv_keeps_a_formula_as_text_and_leaves_numbers_alone(store):
    store.add("=1+1", "-5", "007")
    result = store.board.cli("sql", "select student_id, -weight as w from students", "--format", "csv")
    assert result.stdout.splitlines() == ["student_id,w", "'=1+1,-1.0", "-5,-1.0", "007,-1.0"]


def test_a_wide_table_shows_every_column(store):
    store.add("a")
    assert "approval_reason" in store.board.cli("sql", "from runs").stdout


@pytest.mark.parametrize("path", ["../t.csv", "../*.csv", "../below/../t.csv", "link/../t.csv"])
def test_a_query_can_read_a_file_above_the_working_folder(published, tmp_path, monkeypatch, path):
    (tmp_path / "t.csv").write_text("tutor\nKim\n")
    for folder in ("below", "beside"):
        (tmp_path / folder).mkdir()
    (tmp_path / "below" / "link").symlink_to(tmp_path / "beside")
    monkeypatch.chdir(tmp_path / "below")
    assert published.cli("sql", f"from '{path}'", "--format", "csv").output == "tutor\nKim\n"


def test_a_group_may_be_named_like_a_column_of_a_view(new_board, small_exam, tmp_path):
    board = new_board(shortcuts=())
    groups, exam = ["band", "hci", "base_year"], small_exam(students=200)
    rows = pl.read_csv(exam.responses).with_columns(pl.lit("upper").alias(name) for name in groups)
    rows.write_csv(exam.responses)
    (study := tmp_path / "study.toml").write_text(f"[responses]\ngroups = {groups}")
    board.ingest(exam.responses, study=study)
    assert board.sql("select distinct band from students").item() == "upper"
