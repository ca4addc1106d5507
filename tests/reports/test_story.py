"""What students and boards are told hangs together, and claims no more than the answers show."""

import re

import numpy as np
import polars as pl
import pytest

from cdm_engine import QMatrix, Truth
from cdm_engine.data.states import parse_states
from tasks.reports.terminal.summary import summary
from tasks.simulation.cohorts import write_cohort
from tests.reports.papers import QUICK, text

VERDICT = r"(Mastered|Not clear yet|Not yet mastered|Cannot be determined|Not tested)"
ODD_ID = "sim-0000801"


def ingest(board, exam, tmp_path, rows=None, study=QUICK):
    (tmp_path / "study.toml").write_text(study)
    if rows is not None:
        rows.write_csv(exam.responses)
    return board.ingest(exam, study=tmp_path / "study.toml")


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


def test_levels_do_not_rest_on_skills_that_the_answers_do_not_show(board, shared_data, tmp_path):
    exam = shared_data / "one-ability-sim"
    (tmp_path / "study.toml").write_text(QUICK)
    board.ingest(exam / "responses.csv", qmatrix=exam / "qmatrix.csv", study=tmp_path / "study.toml")
    assert board.sql("from student_mastery where band != 'undetermined'").is_empty()
    sizes = board.sql("select count(*) as n from knowledge_states group by ability_level")["n"]
    assert (sizes / sizes.sum()).to_list() == pytest.approx([1 / 3] * 3, abs=0.05)
