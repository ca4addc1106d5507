"""Decisions attach to the files and students that they were about, whatever a run's id or standard."""

import polars as pl
import pytest

LINKED = "linking = { anchors = 'all' }\n"
APPROVAL = ("--by", "Head", "--reason", "checked")


@pytest.fixture(scope="module")
def year(small_exam):
    """`year(seed, study, corrected)`: files with no Q-matrix, in which so many marks are corrected."""

    def files(seed, study=LINKED, corrected=0):
        responses = small_exam(seed, 150).responses
        number = pl.int_range(pl.len())
        item01 = pl.when(number < corrected).then(1 - pl.col("item01")).otherwise("item01")
        pl.read_csv(responses).with_columns(item01=item01).write_csv(responses)
        responses.with_name("study.toml").write_text(study)
        return {"files": responses, "study": responses.with_name("study.toml")}

    return files


@pytest.fixture(scope="module")
def two_years(new_board, year):
    board = new_board()
    board.ingest(**year(0), year=2023)
    board.ingest(**year(1), year=2024, report=True)
    return board


@pytest.fixture
def board(two_years, tmp_path):
    return two_years.copy(tmp_path / "copy")


def entry(board, run):
    return board.warehouse.snapshot().find(run)


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("decision", ["rolled back", "discarded"])
def test_a_bad_file_stays_out_when_the_year_before_is_corrected(board, year, decision, is_pruned):
    bad = board.ingest(**year(2), year=2024, hold=decision == "discarded")
    board.cli(*(("discard", bad) if decision == "discarded" else ("rollback", "--year", 2024)))
    board.cli("prune", "--keep", 0 if is_pruned else 9, "--yes")
    board.ingest(**year(0, corrected=1), year=2023)
    for study in (LINKED, f"{LINKED}models = {{ seed = 1 }}"):
        again = entry(board, board.ingest(**year(2, study), year=2024))
        assert (again.run_id != bad, again.status) == (True, "held")
        assert f"A run of these files was {decision}" in again.hold_reason
    assert entry(board, board.ingest(**year(1), year=2024)).is_current


def test_a_file_that_awaits_approval_is_not_published_on_another_standard(board, year):
    held = board.ingest(**year(2), year=2024, hold=True)
    board.ingest(**year(0, corrected=1), year=2023)
    assert f"await approval as run {held}" in entry(board, board.ingest(**year(2), year=2024)).hold_reason


def test_a_setting_that_was_rolled_back_stays_out_and_another_does_not(board, year):
    def cut_at(cut):
        return entry(board, board.ingest(**year(1, f"{LINKED}levels = {{ cuts = [{cut}] }}"), year=2024))

    cut_at(2.0)
    board.cli("rollback", "--year", 2024)
    board.ingest(**year(0, corrected=1), year=2023)
    assert "rolled back" in cut_at(2.0).hold_reason
    assert cut_at(0.5).is_current


def test_a_correction_and_the_next_year_that_are_held_together_share_its_standard(board, year):
    corrected = board.ingest(**year(0, corrected=1), year=2023, hold=True)
    later = board.ingest(**year(1), year=2024, hold=True)
    assert "Approve that first" in board.cli("approve", later, *APPROVAL).stderr
    assert (
        "Still on a standard that has been replaced: 2024"
        in board.cli("approve", corrected, *APPROVAL).stdout
    )
    assert "Still on" not in board.cli("approve", later, *APPROVAL).stdout
    standing = (
        "select run_id, standard_run_id, standard_is_replaced from runs where is_current and year = 2024"
    )
    assert board.sql(standing).row(0) == (later, corrected, False)


def test_a_run_is_not_first_released_on_a_replaced_standard_and_an_old_report_says_so(board, year):
    later = board.ingest(**year(2), year=2024, hold=True)
    [report] = board.root.glob("reports/*/cohort.html")
    assert "have been replaced" not in report.read_text()
    board.ingest(**year(0, corrected=1), year=2023)
    assert "was replaced meanwhile. Ingest this year again" in board.cli("approve", later, *APPROVAL).stderr
    assert "The results of 2023 have been replaced" in report.read_text()


@pytest.fixture
def terms(small_exam, tmp_path):
    def files(sitting, labels=(1, 2), seed=0):
        rows = (pl.read_csv(small_exam(seed + n, 150).responses).with_columns(term=n) for n in labels)
        pl.concat(rows).write_csv(tmp_path / "terms.csv")
        (tmp_path / "study.toml").write_text(
            f"responses = {{ sitting_column = 'term', sitting = '{sitting}' }}"
        )
        return {"files": tmp_path / "terms.csv", "study": tmp_path / "study.toml"}

    return files


@pytest.mark.parametrize(("before", "after"), [("last", "all"), ("all", "last"), ("all", "all")])
def test_an_erased_student_stays_out_however_the_sittings_are_taken(new_board, terms, before, after):
    board = new_board()
    board.ingest(**terms(before))
    assert board.cli("erase", "--student", "pupil-00007", "--yes").exit_code == 0
    board.ingest(**terms(after, (1, 3)))
    assert board.sql("select count(*) from history.students group by run_id")[:, 0].unique().to_list() == [
        149
    ]
    assert board.cli("verify").exit_code == 0


def test_a_file_that_was_rolled_back_stays_out_when_split_into_sittings(new_board, terms):
    board = new_board()
    for seed in (0, 5):
        board.ingest(**terms("last", seed=seed))
    board.cli("rollback")
    assert "rolled back" in entry(board, board.ingest(**terms("all", seed=5))).hold_reason


WHOLE = {
    "groups by school": "groups = ['school']",
    "weights": "weight = 'w'",
    "link to an earlier year": "[linking]\nanchors = 'all'",
}


@pytest.fixture(scope="module")
def delivery(small_exam):
    def files(without=None, students=150):
        exam = small_exam(1, 150)
        rows = pl.read_csv(exam.responses).with_columns(school=pl.int_range(pl.len()) % 3, w=1.5)
        rows.head(students).write_csv(exam.responses)
        lines = [
            "models = { candidates = ['DINA'], starts = 1 }",
            "[responses]\nitems = ['item*']",
            *(own for part, own in WHOLE.items() if part != without),
        ]
        exam.responses.with_name("study.toml").write_text("\n".join(lines))
        qmatrix = None if without == "Q-matrix" else exam.qmatrix
        return {"files": exam.responses, "qmatrix": qmatrix, "study": exam.responses.with_name("study.toml")}

    return files


@pytest.fixture(scope="module")
def complete(new_board, year, delivery):
    board = new_board()
    board.ingest(**year(0, ""), year=2023)
    board.ingest(**delivery(), year=2024)
    return board


@pytest.mark.parametrize("part", ["Q-matrix", *WHOLE])
def test_a_run_that_lacks_part_of_the_current_one_is_held_and_says_so(complete, delivery, tmp_path, part):
    board = complete.copy(tmp_path / "copy")
    lacking = entry(board, board.ingest(**delivery(part, 130), year=2024))
    assert f"It lacks what the current run has: the {part}." in lacking.hold_reason
    if part == "weights":
        assert entry(board, board.ingest(**delivery(students=130), year=2024)).is_current
    else:
        assert board.cli("approve", lacking.run_id, *APPROVAL).exit_code == 0


@pytest.mark.parametrize("is_discarded", [False, True])
def test_responses_stay_out_when_the_files_that_came_with_them_do_not(
    new_board, year, tmp_path, is_discarded
):
    board, files = new_board(), year(0, "")
    (anchors := tmp_path / "anchors.csv").write_text("item\nitem01\nitem02\nitem03")
    held = board.ingest(**files, anchors=anchors, hold=True)
    if is_discarded:
        board.cli("discard", held)
    assert entry(board, board.ingest(**files)).status == "held"


def test_a_year_that_was_held_only_for_its_standard_is_published_on_a_good_one(new_board, year):
    board = new_board()
    bad = board.ingest(**year(2), year=2023, hold=True)
    assert "is held" in entry(board, board.ingest(**year(1), year=2024)).hold_reason
    board.cli("discard", bad)
    board.ingest(**year(0), year=2023)
    assert entry(board, board.ingest(**year(1), year=2024)).is_current
