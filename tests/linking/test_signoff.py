import io
import json

import polars as pl
import pytest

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
    mastery = released.sql(f"select 'p_' || attribute, probability from student_mastery where {own}").rows()
    assert row == pytest.approx(expected | dict(mastery))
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


def test_diff_refuses_two_different_cohorts(released):
    result = released.cli("diff", *released.sql("select run_id from runs")["run_id"])
    assert "cogpath compare" in result.stderr


def test_a_faulty_script_or_a_stray_key_is_refused(released, scripts, tmp_path):
    pl.read_csv(scripts).with_columns(item03=7).write_csv(tmp_path / "bad.csv")
    assert "item03" in released.cli("amend", tmp_path / "bad.csv", *COHORT).stderr
    assert "takes no --key" in released.cli("score", scripts, *COHORT, "--key", scripts).stderr
    assert not held(released)
