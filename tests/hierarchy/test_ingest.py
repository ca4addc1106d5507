import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from cdm_engine import QMatrix, Truth
from cdm_engine.hierarchy import Hierarchy
from tasks.intake.hierarchy import load_hierarchy
from tasks.simulation.cohorts import write_cohort
from tests.shortcuts import FULL_CHAINS
from warehouse.errors import Refusal

EXAMPLES = ["100111000", "111001000", "101000000", "001000000", "100000000"]


def write_exam(folder, hierarchy, qmatrix, students, examples=()):
    success = np.where(hierarchy.expected_responses(qmatrix).T, 0.9, 0.1)
    truth = Truth(qmatrix, hierarchy.states, np.full(success.shape[1], 1 / success.shape[1]), success)
    with write_cohort(folder, truth, students, seed=0).open("a") as file:
        file.writelines(f"{row},school-0001,{','.join(row)}\n" for row in examples)
    pl.DataFrame(hierarchy.edges, ["prerequisite", "attribute"], orient="row").write_csv(
        folder / "hierarchy.csv"
    )
    return {name: folder / f"{name}.csv" for name in ("qmatrix", "hierarchy")}


@pytest.fixture(scope="module")
def files(tmp_path_factory, algebra, algebra_form):
    return write_exam(tmp_path_factory.mktemp("algebra"), algebra, algebra_form, 3000, EXAMPLES)


@pytest.fixture(scope="module")
def ingested(new_board, files):
    board = new_board(shortcuts=FULL_CHAINS)
    board.ingest(files["qmatrix"].with_name("responses.csv"), **files)
    return board


def test_every_student_has_an_hci_or_is_counted(ingested):
    hci = dict(ingested.sql("select student_id, hci from ahm_fit").rows())
    assert [hci[student] for student in EXAMPLES] == [1, pytest.approx(1 / 3), 0, -1, None]
    summary = ingested.sql("from ahm_summary").row(0, named=True)
    assert summary["students_without_hci"] == list(hci.values()).count(None)
    assert summary["mean_hci"] == pytest.approx(pl.Series(hci.values(), dtype=pl.Float64).mean())
    assert summary["predicted_hci"] == pytest.approx(summary["mean_hci"], abs=0.03)


def test_the_network_gives_the_published_diagnosis(ingested):
    held = ingested.sql("from ahm_mastery where student_id = '100111000' and probability > 0.5")
    assert sorted(held["attribute"]) == ["A1", "A4", "A5", "A6"]
    assert held.filter(attribute="A6")["band"].item() == "undetermined"  # it has one item


def test_the_stored_weights_reproduce_the_probabilities(ingested):
    parts = ingested.sql("select part, list(weight order by source, target) from ahm_network group by part")
    weights = {part: np.array(values) for part, values in parts.rows()}
    inputs = 2 * (np.array([*map(int, "111001000")]) - weights["centres"])
    hidden = expit(np.r_[inputs, 1] @ weights["hidden"].reshape(10, -1))
    stored = ingested.sql("from ahm_mastery where student_id = '111001000' order by attribute")
    assert expit(np.r_[hidden, 1] @ weights["output"].reshape(-1, 9)) == pytest.approx(stored["probability"])


def test_the_hierarchy_restricts_the_states_and_passes_its_test(ingested):
    assert ingested.sql("select count(*), count(distinct expected_answers) from hierarchy_states").row(0) == (
        58,
        58,
    )
    assert ingested.sql("from state_counts anti join hierarchy_states using (state)").is_empty()
    assert ingested.sql("select source, is_supported from hierarchy_tests").rows() == [("stated", True)]
    assert ingested.sql("from prerequisites where is_stated").height == 16


def test_a_hierarchy_the_wrong_way_round_is_a_warning(board, small_exam, tmp_path):
    (tmp_path / "hierarchy.csv").write_text("prerequisite,attribute\nA3,A1\n")
    board.ingest(small_exam(), hierarchy=tmp_path / "hierarchy.csv")
    assert board.sql("from findings where severity = 'warning' and message like '%contradict%'").height == 1


def test_a_line_is_proposed_when_none_is_given(board, tmp_path):
    hierarchy = Hierarchy.linear(["A1", "A2", "A3"])
    given = write_exam(tmp_path, hierarchy, QMatrix.of(np.tile(np.eye(3), (4, 1))), 1000)
    board.ingest(tmp_path / "responses.csv", qmatrix=given["qmatrix"])
    assert (
        board.sql("select prerequisite, attribute from prerequisites where is_proposed").rows()
        == hierarchy.edges
    )
    assert board.sql("select source, states from hierarchy_tests").rows() == [("proposed", 4)]
    assert board.sql("from ahm_fit").is_empty()


def test_thirty_attributes_in_a_line_are_diagnosed(board, tmp_path):
    hierarchy = Hierarchy.linear([f"A{k}" for k in range(1, 31)])
    given = write_exam(tmp_path, hierarchy, QMatrix.of(np.tile(np.eye(30), (2, 1))), 1500)
    (tmp_path / "study.toml").write_text('[models]\ncandidates = ["DINA"]\nstarts = 1')
    board.ingest(tmp_path / "responses.csv", study=tmp_path / "study.toml", **given)
    assert board.sql("from dominant_path")["attribute"].to_list() == [None, *hierarchy.attributes]
    assert "more than 11 attributes" in board.sql("select reason from hierarchy_tests").item()
    assert board.sql("select agreement from ahm_summary").item() > 0.97


@pytest.mark.parametrize(
    "text",
    [
        "Prerequisite,Attribute\na1,A2\nA2,A3\nA2,A3\n,A1\n",
        "attribute;prerequisite\nA2;A1\nA3;A2\n",
        "A1,A2,A3\n0,1,0\n0,0,1\n0,0,0\n",
        ",A3,A1,A2\nA2,1,,\nA3,,,\nA1,,,1\n",
        "attribute,A1,A2,A3\nA1,0,1,0\nA2,0,0,1\nA3,0,0,0\n",
    ],
)
def test_lists_and_matrices_give_the_same_hierarchy(tmp_path, text):
    (tmp_path / "hierarchy.csv").write_text(text)
    assert load_hierarchy(tmp_path / "hierarchy.csv", ("A1", "A2", "A3")).edges == [
        ("A1", "A2"),
        ("A2", "A3"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prerequisite,attribute\nA1,A2\nA2,A1\n", "hierarchy.csv: .* cycle: A1 -> A2 -> A1"),
        ("prerequisite,attribute\nA1,A9\n", "hierarchy.csv: .* names A9"),
        ("prerequisite,attribute\n", "gives no attribute a prerequisite"),
        ("first,then\nA1,A2\nA2,A3\n", "needs the columns `prerequisite` and `attribute`"),
        ("A1,A2\nA2,A3\nA1,A3\n", "needs the columns `prerequisite` and `attribute`"),
        ("A1,A2\n0,2\n0,0\n", "is neither 0 nor 1"),
    ],
)
def test_a_faulty_hierarchy_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "hierarchy.csv").write_text(text)
    with pytest.raises(Refusal, match=message):
        load_hierarchy(tmp_path / "hierarchy.csv", ("A1", "A2", "A3"))


def test_blueprint_needs_only_a_hierarchy(board, files):
    plan = board.cli("blueprint", "--hierarchy", files["hierarchy"]).stdout
    assert "58 states and 57 kinds of item" in plan
    assert "100111000  A1 + A4 + A5 + A6" in plan
    matrix = board.cli("blueprint", "--hierarchy", files["hierarchy"], "--matrix", "reachability").stdout
    assert matrix.splitlines()[4] == "A4,0,0,0,1,1,1,1,1,1"


@pytest.mark.parametrize(
    ("matrix", "rows"), [("adjacency", 9), ("incidence", 511), ("reduced", 57), ("expected", 58)]
)
def test_blueprint_prints_each_matrix(board, files, matrix, rows):
    printed = board.cli("blueprint", "--hierarchy", files["hierarchy"], "--matrix", matrix).stdout
    assert pl.read_csv(printed.encode()).shape == (rows, 10)


def test_blueprint_reports_the_faults_of_a_form(board, tmp_path):
    (tmp_path / "q.csv").write_text("item,add,carry,divide\nq1,1,0,0\nq2,0,1,1\n")
    plan = board.cli("blueprint", "--form", "linear", "--qmatrix", tmp_path / "q.csv").stdout
    for line in ("lacks: 1\n  110  add + carry", "q2 omits add", "tell apart: 1\n  100, 110"):
        assert line in plan


def test_blueprint_checks_the_majority_of_the_raters(board, tmp_path):
    for rater, row in (("a", "0,1"), ("b", "0,1"), ("c", "1,1")):
        (tmp_path / f"{rater}.csv").write_text(f"item,add,carry\nq1,1,0\nq2,{row}\n")
    (tmp_path / "study.toml").write_text('design.raters = ["a.csv", "b.csv", "c.csv"]\nahm.form = "linear"')
    assert "q2 omits add" in board.cli("blueprint", "--study", tmp_path / "study.toml").stdout
