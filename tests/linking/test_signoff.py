import io
import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pytest

from tests.plain_passes import plain_passes
from tests.shortcuts import brief_chains

STUDY = '[responses]\ngroups = ["school"]\n[linking]\nanchors = "all"\n'
PER_STUDENT = (
    "knowledge_states",
    "student_mastery",
    "responses",
    "ahm_fit",
    "ahm_mastery",
    "linked_abilities",
)
PER_COHORT = (
    "attribute_mastery",
    "levels",
    "dominant_path",
    "group_mastery",
    "cohort_changes",
    "linked_levels",
)
IDS = ("run_id", "comparison_id")
COHORT = ("--exam", "small", "--year", 2021)


@pytest.fixture(scope="module")
def files(papers):
    files = papers.files(papers.truth(0.3), 2, 1000, STUDY)
    hierarchy = files["qmatrix"].with_name("hierarchy.csv")
    hierarchy.write_text("prerequisite,attribute\nA1,A3\n")
    return files | {"hierarchy": hierarchy}


@pytest.fixture(scope="module")
def released(new_board, papers, files):
    board = new_board()
    board.ingest(year=2020, **papers.files(papers.truth(), 1, 1000))
    board.ingest(year=2021, **files)
    return board


@pytest.fixture
def board(released, tmp_path):
    return released.copy(tmp_path / "copy")


@pytest.fixture(scope="module")
def scripts(files, papers):
    """A weak student who is re-marked to full marks, and a late one whose answers nobody else gave."""
    rows = pl.read_csv(files["files"]).sort(pl.sum_horizontal(papers.items)).head(2)
    marks = {item: pl.Series([1, n % 2]) for n, item in enumerate(papers.items)}
    path = files["files"].with_name("scripts.csv")
    rows.with_columns(**marks, student_id=pl.Series([rows["student_id"][0], "late"])).write_csv(path)
    return path


def shown(board, view, where="true"):
    return board.sql(f"select columns(lambda c: c not in {IDS}) from {view} where {where} order by all")


def held(board):
    return board.sql("select run_id from runs where status = 'held'")["run_id"].to_list()


def approve(board, run):
    return board.cli("approve", run, "--by", "Chief examiner", "--reason", "Appeal upheld")


def test_scoring_a_script_of_the_cohort_gives_its_released_result(released, files, tmp_path):
    pl.read_csv(files["files"]).head(1).write_csv(tmp_path / "one.csv")
    before = released.warehouse.snapshot()
    [row] = json.loads(released.cli("score", tmp_path / "one.csv", *COHORT, "--format", "json").stdout)
    own = f"year = 2021 and student_id = '{row['student_id']}'"
    expected = released.sql(f"select * exclude (exam, year, run_id) from knowledge_states where {own}").row(
        0, named=True
    )
    for prefix, column in {"p": "probability", "score": "skill_score", "error": "skill_score_error"}.items():
        query = f"select '{prefix}_' || attribute, {column} from student_mastery where {own}"
        expected |= dict(released.sql(query).rows())
    assert row == pytest.approx(expected)
    assert released.warehouse.snapshot() == before


def test_an_amendment_changes_nobody_else(board, released, scripts):
    assert board.cli("amend", scripts, *COHORT).exit_code == 0
    assert (board.warehouse.reports(board.warehouse.snapshot().runs[-1].run_id) / "cohort.html").exists()
    assert shown(board, "knowledge_states").equals(shown(released, "knowledge_states"))
    counts = json.loads(board.cli("diff", "--format", "json").stdout)[0]
    assert list(counts.values()) == [1000, 1, 0, 1, 1, 1, 1]
    assert approve(board, *held(board)).exit_code == 0
    remarked = pl.read_csv(scripts)["student_id"][0]
    others = f"not (year = 2021 and student_id in ('late', '{remarked}'))"
    for view in PER_STUDENT:
        assert shown(board, view, others).equals(shown(released, view, others)), view
        assert shown(board, view, f"not {others}")["student_id"].n_unique() == 2, view
    for view in PER_COHORT:
        assert shown(board, view).equals(shown(released, view)), view
    assert board.sql("select kind from amendments order by student_id")["kind"].to_list() == [
        "late",
        "re-marked",
    ]
    printed = pl.read_csv(
        io.StringIO(released.cli("score", scripts, *COHORT, "--format", "csv").stdout), infer_schema=False
    )
    assert shown(board, "knowledge_states", f"not {others}")["state"].to_list() == printed["state"].to_list()
    assert (
        board.sql("select approved_by from runs where is_current and year = 2021").item() == "Chief examiner"
    )
    assert "already has these scripts" in board.cli("amend", scripts, *COHORT).stderr


def test_approving_a_stale_amendment_cannot_undo_another(board, scripts, tmp_path):
    for row in (0, 1):
        pl.read_csv(scripts)[row].write_csv(tmp_path / f"{row}.csv")
        board.cli("amend", tmp_path / f"{row}.csv", *COHORT)
    first, second = held(board)
    assert approve(board, first).exit_code == 0
    assert "cogpath amend" in approve(board, second).stderr
    board.cli("amend", tmp_path / "1.csv", *COHORT)
    assert approve(board, held(board)[-1]).exit_code == 0
    assert board.sql("from amendments").height == 2


def test_diff_counts_what_a_held_refit_changes(board, files, tmp_path):
    rows = pl.read_csv(files["files"])
    rows.with_columns(item01=pl.col("item04")).slice(5).write_csv(tmp_path / "again.csv")
    old = board.warehouse.snapshot().current_run("small", 2021).run_id
    new = board.ingest(year=2021, hold=True, **files | {"files": tmp_path / "again.csv"})
    states = [board.sql(f"from history.knowledge_states where run_id = '{run}'") for run in (old, new)]
    both = states[0].join(states[1], "student_id")
    counts = json.loads(board.cli("diff", new, "--format", "json").stdout)[0]
    assert (counts["in_both"], counts["added"], counts["removed"]) == (995, 0, 5)
    for column in ("state", "level", "ability_level"):
        assert counts[f"{column}_differs"] == (both[column] != both[f"{column}_right"]).sum() > 0
    listed = json.loads(board.cli("diff", old, new, "--students", "--format", "json").stdout)
    assert sum(row["new_state"] not in (None, row["old_state"]) for row in listed) == counts["state_differs"]
    assert f"from run {old} to run {new}" in board.cli("diff").stdout


@pytest.mark.parametrize("change", ["amend", "erase"])
def test_the_technical_report_does_not_say_in_which_group_one_student_changed(
    board, scripts, tmp_path, change
):
    def schools(*options):
        board.cli("report", *COHORT, "--technical", "--out", tmp_path / "page.html", *options)
        precision = (tmp_path / "page.html").read_text().partition('id="precision"')[2]
        return re.findall(r"school-\d+.*?</tr>", precision.partition("</section>")[0], re.DOTALL)

    script, before = pl.read_csv(scripts).head(1), schools()
    assert len(before) == 4
    if change == "amend":
        amend(board, script)
        assert schools("--run", *held(board)) == before
    else:
        board.cli("erase", "--student", script["student_id"].item(), "--yes")
        assert schools() == []


def test_diff_counts_students_who_have_no_state(new_board, small_exam, tmp_path):
    board, responses = new_board(), small_exam().responses
    board.ingest(responses)
    pl.read_csv(responses).slice(5).write_csv(tmp_path / "again.csv")
    board.ingest(tmp_path / "again.csv", hold=True)
    counts = json.loads(board.cli("diff", "--format", "json").stdout)[0]
    assert [counts[name] for name in ("in_both", "added", "removed", "state_differs")] == [595, 0, 5, 0]


def test_diff_refuses_two_different_cohorts(released):
    result = released.cli("diff", *released.sql("select run_id from runs")["run_id"])
    assert "cogpath compare" in result.stderr


def test_a_faulty_script_or_a_stray_key_is_refused(released, scripts, tmp_path):
    pl.read_csv(scripts).with_columns(item03=7).write_csv(tmp_path / "bad.csv")
    assert "item03" in released.cli("amend", tmp_path / "bad.csv", *COHORT).stderr
    assert "takes no --key" in released.cli("score", scripts, *COHORT, "--key", scripts).stderr
    assert not held(released)


def amend(board, rows, year=2021):
    rows.write_csv(file := board.root.with_name("scripts.csv"))
    return board.cli("amend", file, "--exam", "Small", "--year", year)


@pytest.fixture(scope="module")
def cohort(files, papers):
    """Strongest first."""
    rows = pl.read_csv(files["files"], schema_overrides={"student_id": pl.String, "school": pl.String})
    return rows.sort(pl.sum_horizontal(papers.items), "student_id", descending=True)


def blank(*items):
    return dict.fromkeys(items, pl.lit(None, pl.Int64))


def test_amend_refuses_part_scripts_near_misses_and_other_cohorts(board, cohort, papers):
    one, ids = cohort.head(1), pl.col("student_id")
    ingested = board.sql(
        "pivot (select student_id, item, score from responses where year = 2020) on item using max(score)"
    )
    last_year = ingested.sort("student_id").with_columns(school=pl.lit(one["school"].item()))
    strangers = cohort.with_columns(pl.col(papers.items).shuffle(1))
    board.cli("erase", "--student", cohort["student_id"][1], "--year", 2021, "--yes")
    for rows, why in [
        (one.with_columns(**blank(*papers.items[1:])), "Give each script whole"),
        (one.with_columns(**blank(*papers.items[:3])), "Give each script whole"),
        (one.with_columns(ids.str.replace(r"(\d+)$", "0${1}")), "leading zeros, and would count"),
        (
            one.with_columns(pl.col("school").str.replace(r"(\d+)$", "0${1}").str.to_uppercase()),
            "further groups",
        ),
        (one.with_columns(school=pl.lit(None, pl.String)), "have lost their school"),
        (cohort[1].with_columns(item01=0), "were erased"),
        (last_year, "are those of 2020"),
        (last_year.head(4), "are those of 2020"),
        (strangers.head(60), "another cohort's file"),
        (strangers.with_columns("new-" + ids), "another cohort's file"),
    ]:
        assert why in amend(board, rows).stderr
    assert not held(board)


def test_amend_takes_honest_scripts_however_odd(board, cohort, papers):
    late = cohort.head(40).with_columns(
        student_id="late-" + pl.col("student_id"), school=pl.lit("New school")
    )
    scripts = [
        late.head(1).with_columns(**blank(*papers.items[1:])),  # who left early
        late[1:],
        cohort[0].with_columns(**blank("item01")),
        cohort[1:200].with_columns(item02=1 - pl.col("item02")),
        cohort.tail(30).with_columns(**dict.fromkeys(papers.items[:9], 1)),  # a page that was never scanned
    ]
    assert amend(board, pl.concat(scripts, how="vertical_relaxed")).exit_code == 0
    assert board.sql("from history.amendments").height == 270


def test_a_corrected_file_is_held_until_it_has_the_approved_scripts(board, files, scripts, tmp_path):
    board.cli("amend", scripts, *COHORT)
    amended = held(board)[0]
    approve(board, amended)
    base = board.ingest(year=2021, **files)
    assert (
        "would undo 2 of the late or re-marked scripts" in board.warehouse.snapshot().find(base).hold_reason
    )
    assert board.warehouse.snapshot().current_run("small", 2021).run_id == amended
    given = pl.read_csv(scripts)
    rest = pl.read_csv(files["files"], schema=given.schema).join(given, "student_id", "anti")
    pl.concat([rest[:500], given, rest[500:]]).write_csv(tmp_path / "whole.csv")
    whole = board.ingest(year=2021, **files | {"files": tmp_path / "whole.csv"})
    board.ingest(year=2021, **files)
    assert board.warehouse.snapshot().current_run("small", 2021).run_id == whole
    assert "scripts that this undoes: 2" in approve(board, base).stdout


@pytest.mark.parametrize(("table", "is_needed"), [("model_fits", False), ("pattern_states", True)])
def test_diff_and_amend_name_a_damaged_file_that_they_need(board, scripts, table, is_needed):
    board.cli("amend", scripts, *COHORT)
    file = (
        board.warehouse.folder(board.warehouse.snapshot().current_run("small", 2021)).path
        / f"{table}.parquet"
    )
    file.write_bytes(b"torn")
    result = board.cli("diff")
    assert (result.exit_code, str(file) in result.stderr) == (is_needed, is_needed)
    assert f"{file} has changed" in board.cli("amend", scripts, *COHORT).stderr


@contextmanager
def read_access_alone(root):
    """Modes do not bind root, so it takes another user's id."""
    for path in [root, *root.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    for private in ("cache", "drafts", "reports"):
        (root / private).chmod(0)
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_reader_can_run_every_command_that_stores_nothing(released, papers, scripts):
    with TemporaryDirectory() as shared:
        Path(shared).chmod(0o777)
        board, file = (
            released.copy(Path(shared) / "warehouse", (brief_chains, plain_passes)),
            shutil.copy(scripts, shared),
        )
        board.ingest(year=2022, **papers.files(papers.truth(), 3, 1000, STUDY))
        board.cli("amend", file, *COHORT)
        commands = [
            ("score", file, *COHORT),
            ("compare", "--from", 2020, "--to", 2022),
            *[("compare",), ("diff",), ("runs",), ("verify",), ("sql", "select count(*) from students")],
            ("export", "levels", "--out", f"{shared}/levels.csv"),
            ("report", *COHORT, "--out", f"{shared}/cohort.html"),
        ]
        expected = [(0, board.cli(*command).stdout) for command in commands]
        with read_access_alone(board.root):
            results = [board.cli(*command) for command in commands]
    assert [(result.exit_code, result.stdout) for result in results] == expected
