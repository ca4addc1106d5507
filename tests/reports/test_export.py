import re
import shutil
import subprocess
import sys
from dataclasses import replace
from zipfile import ZipFile

import duckdb
import polars as pl
import pytest

from tasks.release.plausible import latent_regression
from tasks.release.scripts import current_run
from tests.reports.papers import FORMULA, ODD_IDS, QUICK
from tests.store.make_format_fixture import extract
from warehouse import export, schema
from warehouse.dictionary import dictionary
from warehouse.schema.guide import INTERNAL, START_HERE


@pytest.fixture
def exported(odd, tmp_path):
    def write(name, *options):
        result = odd.cli("export", *options, "--out", tmp_path / name)
        assert result.exit_code == 0, result.stderr
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def states(odd):
    return odd.sql("from knowledge_states where year = 2020").sort("student_id")


def test_parquet_is_the_view_exactly(exported, states):
    file = exported("states.parquet", "knowledge_states", "--year", 2020)
    assert pl.read_parquet(file).sort("student_id").equals(states)
    assert file.stat().st_mode & 0o077 == 0


def test_csv_keeps_every_digit_and_disarms_formulas(exported, states, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 500)
    rows = pl.read_csv(exported("states.csv", "knowledge_states", "--year", 2020), schema=states.schema)
    assert f"'{FORMULA}" in rows["student_id"]
    assert (
        rows.with_columns(pl.col("student_id").replace(f"'{FORMULA}", FORMULA))
        .sort("student_id")
        .equals(states)
    )


def test_excel_holds_text_as_text(exported, states):
    file = exported("states.xlsx", "history.knowledge_states", "--year", 2020)
    rows = pl.read_excel(file, infer_schema_length=None).sort("student_id")
    assert set(ODD_IDS) <= set(rows["student_id"])
    assert rows["state"].equals(states["state"])
    assert rows["theta"].to_list() == pytest.approx(states["theta"].to_list(), rel=1e-14)
    with ZipFile(file) as book:
        assert not re.search(b"<f[ >]", book.read("xl/worksheets/sheet1.xml"))


def test_excel_refuses_text_that_a_cell_would_cut_short(odd, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "EXCEL_TEXT", 15)  # a run's id has 16 characters
    assert "Row 1 has more text" in odd.cli("export", "runs", "--out", tmp_path / "runs.xlsx").stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", export.WRITERS)
@pytest.mark.parametrize(("view", "rows"), [("runs", 3), ("cohort_links", 2)])
def test_dates_and_comparisons_export_in_every_format(exported, suffix, view, rows):
    read = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".xlsx": pl.read_excel}[suffix]
    frame = read(exported(f"view{suffix}", view, "--exam", "odd"))
    assert (frame.columns[0], frame.height) == ("exam", rows)


def plausible(board, file, *options):
    result = board.cli("export", "plausible_values", *options, "--out", file)
    assert result.exit_code == 0, result.stderr
    return pl.read_parquet(file)


def test_plausible_values_are_the_same_each_time_and_disarmed_like_any_export(exported, odd):
    before = odd.warehouse.snapshot()
    files = [
        exported(f"values{suffix}", "plausible_values", "--year", 2020) for suffix in (".parquet", ".csv")
    ]
    values = pl.read_parquet(files[0])
    assert values.columns[:3] == ["student_id", "draw", "theta"]
    assert values.select("student_id", "draw").n_unique() == values.height == 12_000
    text = pl.read_csv(files[1], schema=values.schema)
    assert text.with_columns(pl.col("student_id").replace(f"'{FORMULA}", FORMULA)).equals(values)
    assert f"'{FORMULA}" in text["student_id"]
    assert odd.warehouse.snapshot() == before


def test_plausible_values_follow_erasures_and_amendments_without_a_qmatrix(marked, tmp_path):
    board, late = marked.copy(tmp_path / "copy"), tmp_path / "late.csv"
    items = ",".join(f"q{n}" for n in range(1, 13))
    late.write_text(f"student_id,school,{items}\nlate,,{'3,' * 11}3\n2,North,{'0,' * 11}0\n")
    assert board.cli("amend", late, "--exam", "small", "--year", 2020).exit_code == 0
    board.cli("approve", board.warehouse.snapshot().runs[-1].run_id, "--by", "Chief", "--reason", "Appeal")
    board.cli("erase", "--student", "1", "--yes")
    means = plausible(board, tmp_path / "values.parquet").group_by("student_id").agg(drawn=pl.mean("theta"))
    both = means.join(board.sql("select student_id, theta from knowledge_states"), "student_id")
    by_student = dict(means.rows())
    assert both.height == means.height == 900
    assert "1" not in by_student
    assert by_student["late"] > 2
    assert by_student["2"] < -2
    assert (both["drawn"] - both["theta"]).std() < 0.15


def test_a_grade_is_left_out_of_the_regression_and_the_analyst_is_told(marked):
    regression = current_run(marked.warehouse, "small", 2020)[0].derive(latent_regression)
    totals = regression.marks.totals().earned[regression.students["pattern"]]
    students = regression.students.with_columns(grade=pl.Series(totals > 12).cast(pl.String))
    graded = replace(regression, students=students, groups=["school", "grade"])
    assert graded.rows([0]).equals(regression.rows([0]))
    allowed, told, _ = graded.notes()
    assert allowed.startswith("They allow for school.")
    assert "grade, which the total decides" in told


def test_a_run_of_the_last_release_has_plausible_values(new_board, tmp_path):
    board = new_board(extract("2-full", tmp_path))
    values = plausible(board, tmp_path / "values.parquet", "--exam", "survey", "--year", 2021)
    published = board.sql("from knowledge_states where exam = 'survey' and year = 2021")
    both = values.group_by("student_id").mean().join(published, "student_id")
    assert both.height == published.height
    assert both.select(pl.corr("theta", "theta_right")).item() > 0.97


def test_the_duckdb_file_has_every_view_once_the_warehouse_is_gone(odd, tmp_path):
    board, file = odd.copy(tmp_path / "copy"), tmp_path / "all.duckdb"
    assert board.cli("export", "--out", file).exit_code == 0
    shutil.rmtree(board.root)
    names = [f"{place}.{each.name}" for place in export.SCHEMAS for each in schema.relations()]
    digests = " union all ".join(
        f"select '{name}', count(*), sum(hash(r))::text from {name} r" for name in names
    )
    with duckdb.connect(file, read_only=True, config={"enable_external_access": False}) as connection:
        assert sorted(connection.sql(digests).fetchall()) == sorted(odd.sql(digests).rows())
    assert str(board.root).encode() not in file.read_bytes()


def test_a_duckdb_file_of_one_year_has_no_other_years_students(exported):
    with duckdb.connect(exported("one.duckdb", "--year", 2021), read_only=True) as connection:
        assert connection.sql("select distinct year from history.students").fetchall() == [(2021,)]
        assert connection.sql("select distinct to_year from cohort_changes").fetchall() == [(2021,)]


@pytest.mark.parametrize(
    ("options", "name", "message"),
    [
        (["knowledge_state"], "x.csv", "Did you mean knowledge_states?"),
        (["runs where false"], "x.csv", "There is no view"),
        (["runs"], "x.json", ".csv, .parquet, .xlsx"),
        ([], "x.csv", "Name a view"),
        ([], "x.docx", "Name a view"),
        (["runs"], "x.docx", ".csv, .parquet, .xlsx"),
        (["rater_votes"], "x.csv", "has no rows"),
        (["ahm_summary", "--year", 2020], "x.parquet", "has no rows"),
        (["runs", "--exam", "typo"], "x.csv", "No stored run fits"),
        (["students"], "x.xlsx", "an Excel sheet holds 100"),
        (["plausible_values"], "x.csv", "Say which with --exam and --year"),
        (["plausible_values", "--exam", "odd", "--year", 1999], "x.csv", "odd 1999 has no current run"),
        (["plausible_values", "--year", 1999], "x.csv", "1999 has no current run"),
        (["plausible_values", "--year", 2020], "x.json", ".csv, .parquet, .xlsx"),
        (["plausible_values", "--year", 2020], "x.xlsx", "has 12,000 rows, and an Excel sheet holds 100"),
    ],
)
def test_a_refused_export_leaves_the_old_file(odd, tmp_path, monkeypatch, options, name, message):
    monkeypatch.setattr(export, "EXCEL_ROWS", 100)
    (tmp_path / name).write_text("old")
    assert message in odd.cli("export", *options, "--out", tmp_path / name).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["x.parquet", "x.xlsx", "x.duckdb"])
def test_a_file_that_cannot_grow_gives_a_message_and_leaves_nothing(odd, tmp_path, name):
    limited = (
        "from resource import *; setrlimit(RLIMIT_FSIZE, (9000, 9000)); import flows.cli; flows.cli.main()"
    )
    words = [
        "export",
        *["knowledge_states"] * (name != "x.duckdb"),
        "--out",
        tmp_path / name,
        "--warehouse",
        odd.root,
    ]
    done = subprocess.run([sys.executable, "-B", "-c", limited, *words], capture_output=True, text=True)
    assert f"{tmp_path / name} could not be written." in done.stderr
    assert "Traceback" not in done.stderr
    assert not any(tmp_path.iterdir())


def test_an_export_cannot_replace_the_catalog(odd):
    assert "inside the warehouse" in odd.cli("export", "--out", odd.warehouse.catalog_file).stderr


def test_an_exams_export_describes_itself_and_has_no_other_exams_group_columns(odd, small_exam, tmp_path):
    board, exam, file = odd.copy(tmp_path / "copy"), small_exam(students=100), tmp_path / "odd.duckdb"
    pl.read_csv(exam.responses).with_columns(religion=pl.lit("x")).write_csv(exam.responses)
    (tmp_path / "study.toml").write_text(f'{QUICK}[responses]\ngroups = ["religion"]')
    board.ingest(exam, study=tmp_path / "study.toml")
    board.cli("export", "students", "--exam", "small", "--out", tmp_path / "small.csv")
    assert pl.read_csv(tmp_path / "small.csv").columns[-2:] == ["weight", "religion"]
    board.cli("export", "--exam", "odd", "--out", file)
    assert b"religion" not in file.read_bytes()
    with duckdb.connect(file, read_only=True) as connection:
        assert connection.sql("from history.students").columns[-2:] == ["school", "class"]
        assert connection.sql("from duckdb_columns() where not internal and comment is null").fetchall() == []
        tables = connection.sql("select table_name, table_comment from information_schema.tables").fetchall()
    assert {name for name, comment in tables if comment.startswith("Start here")} == set(START_HERE)
    assert {name for name, comment in tables if comment.startswith("Internal")} == set(INTERNAL)


def test_the_catalog_and_the_manual_lead_a_newcomer_to_a_dozen_views(odd):
    query = "select table_name from information_schema.tables where table_comment like 'Start here%'"
    marked = replace(odd, shortcuts=()).sql(query)
    assert sorted(marked["table_name"]) == sorted(START_HERE)
    assert re.findall(r"^\| \[(\w+)", dictionary(), re.MULTILINE) == list(START_HERE)
    assert re.findall(r"### (\w+)", dictionary().partition("## Internal views")[2]) == sorted(INTERNAL)
    assert set(INTERNAL.values()) <= {each.name for each in schema.relations()} - INTERNAL.keys()
