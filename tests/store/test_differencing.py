import polars as pl
import pytest

from tests.store.killing import QUICK

VIEWS = ("groups", "group_mastery", "group_levels", "group_paths")


@pytest.fixture(scope="module")
def cohort(small_exam):
    """Schools of 100 or 140, one of 9, and one of 51 that is hidden to cover for it."""
    exam = small_exam()
    sizes = {"tiny": 9, "school-0": 51, "school-5": 40} | {f"school-{n}": 100 for n in range(1, 5)}
    schools = pl.Series([name for name, size in sizes.items() for _ in range(size)] + ["school-5"] * 100)
    exam.responses.with_name("study.toml").write_text(QUICK + "responses = { groups = ['school'] }")
    return exam, pl.read_csv(exam.responses).with_columns(school=schools)


@pytest.fixture(scope="module")
def ingest(cohort):
    def ingest(board, rows, **options):
        exam = cohort[0]
        rows.write_csv(exam.responses)
        return board.ingest(exam, study=exam.responses.with_name("study.toml"), **options)

    return ingest


@pytest.fixture(scope="module")
def released(new_board, cohort, ingest):
    ingest(board := new_board(), cohort[1])
    return board


@pytest.fixture
def board(released, tmp_path):
    return released.copy(tmp_path / "copy")


def figures(board, school):
    query = "select * exclude (run_id) from {} where group_name = '{}' order by all"
    return [board.sql(query.format(view, school)).rows() for view in VIEWS]


def test_a_group_that_changed_by_a_few_keeps_its_released_figures_and_others_do_not(
    board, released, cohort, ingest
):
    board.cli("erase", "--student", "pupil-00500", "--yes")
    rows = cohort[1].with_row_index().filter(~pl.col("index").is_in([100, 500, *range(200, 212)]))
    rows = rows.with_columns(item01=pl.when(index=300).then(1 - pl.col("item01")).otherwise("item01"))
    joiner = rows.head(1).with_columns(student_id=pl.lit("pupil-09999"))  # the tiny school's tenth
    ingest(board, pl.concat([rows, joiner]).drop("index"), report=True)
    kept = ["school-0", "school-1", "school-3", "school-5", "tiny"]
    assert board.sql("select group_name from kept_groups order by 1")["group_name"].to_list() == kept
    for school in (*kept, "school-2", "school-4"):
        assert (figures(board, school) == figures(released, school)) == (school in kept), school
    assert figures(board, "school-2")[0][0][5] == 88
    assert "5 groups of school keep the figures" in next(board.root.glob("reports/*/cohort.html")).read_text()


def test_small_changes_do_not_keep_a_figure_for_ever(board, cohort, ingest):
    for gone, size in ((6, 140), (12, 128)):
        ingest(board, cohort[1].head(600 - gone))
        assert board.sql("select students from groups where group_name = 'school-5'").item() == size


def test_a_group_that_covered_for_a_small_one_stays_hidden_when_another_becomes_smaller(
    board, cohort, ingest
):
    ingest(board, cohort[1].with_row_index().filter(~pl.col("index").is_between(100, 159)).drop("index"))
    hidden = board.sql("select group_name from groups where is_hidden order by 1")
    assert hidden["group_name"].to_list() == ["school-0", "school-1", "tiny"]


def test_nothing_is_kept_when_the_refit_moves_everyone(board, cohort, ingest, tmp_path):
    swapped = tmp_path / "qmatrix.csv"
    pl.read_csv(cohort[0].qmatrix).rename({"A1": "A3", "A3": "A1"}).write_csv(swapped)
    ingest(board, cohort[1].head(599), qmatrix=swapped)
    assert board.sql("from kept_groups").is_empty()


def test_two_held_runs_cannot_both_be_released_if_their_difference_reveals_a_student(board, cohort, ingest):
    first, second = (ingest(board, cohort[1].head(size), hold=True) for size in (580, 579))
    approval = ("--by", "Head", "--reason", "checked")
    assert board.cli("approve", first, *approval).exit_code == 0
    assert "Discard it and ingest its files again" in board.cli("approve", second, *approval).stderr
    board.cli("discard", second)
    assert board.cli("approve", ingest(board, cohort[1].head(579)), *approval).exit_code == 0
    assert board.sql("select students from groups where group_name = 'school-5'").item() == 120
