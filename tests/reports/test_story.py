"""What students and boards are told hangs together, and claims no more than the answers show."""

import re

import numpy as np
import polars as pl
import pytest

from cdm_engine import QMatrix, Truth
from cdm_engine.data.states import parse_states
from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import roster, students
from tasks.reports.pages.students import StudentPages
from tasks.reports.terminal.summary import summary
from tasks.simulation.cohorts import write_cohort, write_reading_exam
from tests.reports.papers import QUICK, text
from tests.reports.reading import read_every_page

VERDICT = r"(Mastered|Not clear yet|Not yet mastered|Cannot be determined|Not tested)"
ODD_ID = "sim-0000801"
ONE_MODEL = '[models]\ncandidates = ["GDINA"]\nstarts = 1'


def ingest(board, exam, tmp_path, rows=None, study=QUICK):
    (tmp_path / "study.toml").write_text(study)
    if rows is not None:
        rows.write_csv(exam.responses)
    return board.ingest(exam, study=tmp_path / "study.toml")


@pytest.fixture(scope="module")
def demo(new_board, tmp_path_factory):
    board, responses = new_board(), write_reading_exam(tmp_path_factory.mktemp("demo"), 20_000, seed=2021)
    study = responses.with_name("study.toml")
    study.write_text(f"{study.read_text()}\n{ONE_MODEL}")
    board.ingest(responses, study=study)
    return board


@pytest.fixture(params=["demo", "fraction15", "pisa2000-marks", "timss2003"])
def examined(request, board, tmp_path):
    """The demo, which the discrete model diagnoses, and real exams, which the graded model does."""
    if request.param == "demo":
        return request.getfixturevalue("demo")
    folder = request.getfixturevalue("shared_data") / request.param
    pl.read_csv(folder / "responses.csv", infer_schema=False).head(600).write_csv(tmp_path / "responses.csv")
    (tmp_path / "study.toml").write_text(f"{ONE_MODEL}\n[pathways]\nresamples = 20\nsplit_half = false")
    board.ingest(tmp_path / "responses.csv", qmatrix=folder / "qmatrix.csv", study=tmp_path / "study.toml")
    return board


def test_no_page_has_a_contradiction_without_a_true_reason(examined):
    results = Results.of(examined.warehouse, examined.warehouse.snapshot().current_run("small", 2020))
    assert results.determined
    assert sum(read_every_page(examined, results).values()) > 20


def test_without_a_clear_order_no_page_advises_by_one(odd):
    results = Results.of(odd.warehouse, odd.warehouse.snapshot().current_run("odd", 2020))
    vars(results)["order_is_clear"] = False
    read_every_page(odd, results)


def test_the_boards_standard_is_the_reason_only_for_marks_that_fall_short_of_it(demo):
    results = Results.of(demo.warehouse, demo.warehouse.snapshot().current_run("small", 2020))
    vars(results)["borderline_marks"] = 0.75
    pages, shares = StudentPages(results), {True: set(), False: set()}
    for student in students(roster(results).head(1000)):
        page = pages.page(student)
        assert "This level works towards" in page
        for row in map(text, page.partition("Your place")[0].split('<div class="skill">')[1:]):
            if found := re.search(r"Not yet mastered.*questions: (\d+) of (\d+)", row):
                shares["standard of mastery is about 75%" in row].add(int(found[1]) / int(found[2]))
    assert 0.6 <= min(shares[True]) <= max(shares[True]) < 0.75
    assert not any(0.6 <= share < 0.75 for share in shares[False])


def test_no_view_gives_a_verdict_or_advice_on_the_undetermined_skill(demo):
    assert demo.sql("select distinct band from student_mastery where attribute = 'A2'").rows() == [
        ("undetermined",)
    ]
    for view in ("knowledge_states", "pathway_states"):
        assert demo.sql(f"from {view} where next_attribute = 'A2' or splinter_skills like '%A2%'").is_empty()
    for query in ("select level from attribute_levels", "select place from learning_order"):
        assert demo.sql(f"{query} where attribute = 'A2'").item() is None
    assert demo.sql("from levels where attributes like '%A2%'").is_empty()
    assert demo.sql("from prerequisites where is_proposed and 'A2' in (attribute, prerequisite)").is_empty()
    assert demo.sql("from student_mastery where probability is null").is_empty()


@pytest.mark.parametrize(
    ("slope", "shown", "lead"),
    [(0, "nothing", "neither separate skills"), (1.5, "one_ability", "no more than one overall ability")],
)
def test_without_skills_that_comes_first_and_students_get_their_marks(
    board, small_exam, report, tmp_path, slope, shown, lead
):
    exam, rng = small_exam(), np.random.default_rng(1)
    rows = pl.read_csv(exam.responses)
    right = rng.logistic(size=(600, 12)) < slope * rng.normal(size=(600, 1))
    run_id = ingest(
        board, exam, tmp_path, rows[:, :1].hstack(pl.DataFrame(right.astype(int), rows.columns[1:]))
    )
    assert board.sql("select skills_are_distinct, answers_show from skill_evidence").rows() == [
        (False, shown)
    ]
    assert board.sql("select distinct band from student_mastery").item() == "undetermined"
    assert board.sql("select count(next_attribute) from knowledge_states").item() == 0
    assert lead in " ".join(summary(board.warehouse, run_id).split()).partition("Warning")[0]
    cohort, student = (
        text(report(*each, board=board, exam="small")) for each in ([], ["--student", "pupil-00007"])
    )
    assert re.search(f"Main findings The answers show {lead}", cohort)
    assert "order of learning" not in cohort
    assert f"A1 {right[7, [0, 3, 6, 10, 11]].sum()} / 5" in student
    assert not re.search(f"{VERDICT}|learn next [A-Z]", student)
    assert ("Your level" in student) == (shown == "one_ability")


def test_a_script_that_is_right_only_on_the_hardest_items_gets_no_verdict(board, report, tmp_path):
    required, states = (
        parse_states(["10", "01", "11"] * 8).astype(int),
        parse_states(["00", "10", "01", "11"]),
    )
    success = np.where(required @ states.T == required.sum(axis=1, keepdims=True), 0.9, 0.1)
    responses = write_cohort(tmp_path, Truth(QMatrix.of(required), states, np.full(4, 0.25), success), 800, 0)
    rows = pl.read_csv(responses)
    odd = pl.DataFrame([[ODD_ID, "school-0001", *[0, 0, 1] * 8]], rows.schema, orient="row")
    pl.concat([rows, odd]).write_csv(responses)
    (tmp_path / "study.toml").write_text(QUICK)
    board.ingest(responses, qmatrix=tmp_path / "qmatrix.csv", study=tmp_path / "study.toml")
    misfits = board.sql("from knowledge_states where is_misfit")["student_id"]
    assert ODD_ID in misfits
    assert len(misfits) <= 0.02 * 800
    assert set(board.sql(f"from student_mastery where student_id = '{ODD_ID}'")["band"]) == {"undetermined"}
    assert "an unusual pattern" in report("--student", ODD_ID, board=board, exam="small")


def test_four_more_students_of_300_hardly_move_the_cuts(new_board, small_exam, tmp_path):
    cuts = []
    for size in (300, 304):
        exam, board = small_exam(students=304), new_board()
        ingest(board, exam, tmp_path, pl.read_csv(exam.responses).head(size))
        cuts.append(board.sql("from level_cuts")["theta_from"].to_list())
    assert cuts[0] == pytest.approx(cuts[1], abs=0.03)


def test_school_and_student_reports_say_when_the_model_fits_poorly(board, small_exam, report, tmp_path):
    exam = small_exam(students=1500)
    is_copied = pl.int_range(1500) % 5 < 3  # as if the two shared a passage
    copies = {
        f"item{n:02}": pl.when(is_copied).then(f"item{n - 1:02}").otherwise(f"item{n:02}") for n in (2, 6)
    }
    ingest(
        board,
        exam,
        tmp_path,
        pl.read_csv(exam.responses).with_columns(**copies, school=pl.lit("North")),
        f'{QUICK}[responses]\ngroups = ["school"]',
    )
    for options in (["--student", "pupil-00001"], ["--group", "school=North"]):
        assert "fits this exam poorly" in report(*options, board=board, exam="small")
    assert "fits this exam poorly" not in report("--student", "007")


def test_levels_do_not_rest_on_skills_that_the_answers_do_not_show(board, shared_data, tmp_path):
    exam = shared_data / "one-ability-sim"
    (tmp_path / "study.toml").write_text(QUICK)
    board.ingest(exam / "responses.csv", qmatrix=exam / "qmatrix.csv", study=tmp_path / "study.toml")
    assert board.sql("from student_mastery where band != 'undetermined'").is_empty()
    sizes = board.sql("select count(*) as n from knowledge_states group by ability_level")["n"]
    assert (sizes / sizes.sum()).to_list() == pytest.approx([1 / 3] * 3, abs=0.05)
