import re

import polars as pl
import pytest

from tests.exams import DINA_ALONE

VIEWS = ("groups", "group_mastery", "group_levels", "group_paths")


@pytest.fixture(scope="module")
def cohort(small_exam):
    """Schools of 100 or 140, one of 9, and one of 51 that is hidden to cover for it."""
    exam = small_exam()
    sizes = {"tiny": 9, "school-0": 51, "school-5": 40} | {f"school-{n}": 100 for n in range(1, 5)}
    schools = pl.Series([name for name, size in sizes.items() for _ in range(size)] + ["school-5"] * 100)
    exam.responses.with_name("study.toml").write_text("responses = { groups = ['school'] }" + DINA_ALONE)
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


def figures(board):
    query = "select columns(lambda c: c not in ('run_id', 'cohort_share')) from {} order by all"
    return [board.sql(query.format(view)).rows() for view in VIEWS]


def are_true(board):
    """Whether each shown group's size and mean total are those of its students."""
    return board.sql("""
        select bool_and(students = n and abs(mean_total - mean) < 1e-9) from groups join (
            select year, school as group_name, count(*) as n, avg(total_score) as mean
            from students join knowledge_states using (run_id, student_id, year) group by all
        ) using (year, group_name)""").item()


def remarked(rows, *places):
    is_theirs = pl.int_range(pl.len()).is_in(places)
    return rows.with_columns(item01=pl.when(is_theirs).then(1 - pl.col("item01")).otherwise("item01"))


def technical(board):
    page = board.root.with_name("page.html")
    assert board.cli("report", "--exam", "small", "--year", 2020, "--technical", "--out", page).exit_code == 0
    precision = page.read_text().partition('id="precision"')[2].partition("</section>")[0]
    return re.findall(r"school-\d.*?</tr>", precision, re.DOTALL)


def test_after_a_few_changes_every_group_keeps_its_figures_and_nothing_says_where_they_are(
    board, released, cohort, ingest
):
    rows = remarked(cohort[1], 300).filter(pl.col("student_id") != "pupil-00100")
    joiner = rows.head(1).with_columns(student_id=pl.lit("pupil-09999"))  # the tiny school's tenth
    ingest(board, pl.concat([rows, joiner]), report=True)
    assert figures(board) == figures(released)
    assert board.sql("from kept_groups").is_empty()
    said = "select message from findings where code like 'groups.%' and code <> 'groups.all_kept'"
    assert board.sql(said).equals(released.sql(said))
    assert technical(board) == technical(released) != []
    assert "Every group keeps the figures" in next(board.root.glob("reports/*/cohort.html")).read_text()
    shares = "select distinct level, {} from {} order by 1"
    told = board.sql(shares.format("ability_students / 600", "levels")).to_numpy()
    assert board.sql(shares.format("cohort_share", "group_levels")).to_numpy() == pytest.approx(told)


def test_files_that_were_only_saved_again_do_not_count_as_a_change(board, released, cohort, ingest, tmp_path):
    (resaved := tmp_path / "q.csv").write_text(cohort[0].qmatrix.read_text().replace(",", ";"))
    ingest(board, remarked(cohort[1], 300).reverse(), qmatrix=resaved)
    assert figures(board) == figures(released)


@pytest.mark.parametrize("is_listed", [True, False])
def test_an_erased_student_does_not_show_in_their_group(board, released, cohort, ingest, is_listed):
    board.cli("erase", "--student", "pupil-00300", "--yes")
    rows = remarked(cohort[1], 300)
    ingest(board, rows if is_listed else rows.filter(pl.col("student_id") != "pupil-00300"))
    assert figures(board) == figures(released)


@pytest.mark.parametrize("is_pruned", [True, False])
def test_small_changes_add_up(board, cohort, ingest, is_pruned):
    for gone, size in ((6, 140), (12, 128)):
        ingest(board, cohort[1].head(600 - gone))
        assert board.sql("select students from groups where group_name = 'school-5'").item() == size
        board.cli("prune", "--keep", 0 if is_pruned else 9, "--yes")


def test_a_group_that_covered_for_a_small_one_stays_hidden_when_another_becomes_smaller(
    board, cohort, ingest
):
    ingest(board, cohort[1].with_row_index().filter(~pl.col("index").is_between(100, 159)).drop("index"))
    hidden = board.sql("select group_name from groups where is_hidden order by 1")
    assert hidden["group_name"].to_list() == ["school-0", "tiny"]
    assert are_true(board)


def test_a_new_qmatrix_gives_every_group_new_figures(board, cohort, ingest, tmp_path):
    changed = tmp_path / "qmatrix.csv"
    changed.write_text(cohort[0].qmatrix.read_text().replace("item12,1,1,0", "item12,1,1,1"))
    ingest(board, cohort[1].head(599), qmatrix=changed)
    assert are_true(board)


@pytest.fixture
def small_schools(small_exam, tmp_path):
    """25 schools of 12, who answer in letters."""

    def files(seed=0, key="A", study="", weaker=0):
        rows = pl.read_csv(small_exam(seed, 300 + weaker).responses)
        rows = rows.sort(pl.sum_horizontal(pl.exclude("student_id"))).head(300).sort("student_id")
        items, number = rows.columns[1:], pl.int_range(pl.len())
        wrong = pl.when(number % 7 == 0).then(pl.lit("B")).otherwise(pl.lit("C"))
        letters = (
            pl.when(pl.col(item) == 1).then(pl.lit("A")).otherwise(wrong).alias(item) for item in items
        )
        rows.with_columns(*letters, school=number % 25).write_csv(tmp_path / f"{seed}.csv")
        pl.DataFrame({"item": items, "key": ["A"] * 11 + [key]}).write_csv(tmp_path / "key.csv")
        (tmp_path / "study.toml").write_text(
            f"key = 'key.csv'\nresponses = {{ groups = ['school'] }}\n{study}"
        )
        return {"files": tmp_path / f"{seed}.csv", "study": tmp_path / "study.toml"}

    return files


def test_a_corrected_key_gives_every_small_school_new_figures(new_board, small_schools):
    board = new_board()
    for key in ("A", "A|B"):
        board.ingest(**small_schools(key=key))
    assert are_true(board)


def test_linking_a_year_puts_its_groups_on_the_new_scale(new_board, small_schools):
    board = new_board()
    board.ingest(**small_schools())
    for study in ("", "linking = { anchors = 'all' }"):
        board.ingest(**small_schools(1, study=study, weaker=50), year=2021)
    cohort = board.sql("select avg(theta) from knowledge_states where year = 2021").item()
    assert cohort < -0.1
    assert board.sql("select avg(mean_ability) from groups where year = 2021").item() == pytest.approx(cohort)


def test_two_held_runs_cannot_both_be_released_if_their_difference_reveals_a_student(board, cohort, ingest):
    first, second = (ingest(board, cohort[1].head(size), hold=True) for size in (580, 579))
    approval = ("--by", "Head", "--reason", "checked")
    assert board.cli("approve", first, *approval).exit_code == 0
    assert "Discard it and ingest its files again" in board.cli("approve", second, *approval).stderr
    board.cli("discard", second)
    assert board.cli("approve", ingest(board, cohort[1].head(579)), *approval).exit_code == 0
    assert board.sql("select students from groups where group_name = 'school-5'").item() == 120
