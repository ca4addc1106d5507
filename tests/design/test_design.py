import numpy as np
import polars as pl
import pytest
from scipy.stats import friedmanchisquare

from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import all_states, parse_states
from cdm_engine.design import (
    check_design,
    convene,
    drop_thin_attributes,
    equivalence_classes,
    fleiss_kappa,
    kendall_w,
)
from cdm_engine.hierarchy import Hierarchy


def qmatrix_of(*rows):
    return QMatrix.of(parse_states(rows))


@pytest.fixture(scope="module")
def preliminary(shared_data):
    return QMatrix.of(pl.read_csv(shared_data / "reading-study/qmatrix_preliminary.csv"))


def test_reading_study_loses_a8_and_keeps_every_item(preliminary):
    final, findings = drop_thin_attributes(preliminary)
    assert final.entries.tolist() == preliminary.entries[:, :7].tolist()
    assert [finding.subject for finding in findings] == ["A8"]


def test_reading_study_cannot_determine_a2_or_a5(preliminary):
    checks = check_design(drop_thin_attributes(preliminary)[0])
    weak = [check.findings[0] for check in checks if not check.is_determined]
    assert [(each.subject, each.parameters["others"]) for each in weak] == [("A2", ["A1"]), ("A5", ["A7"])]


def test_an_item_left_with_no_attribute_is_named():
    final, findings = drop_thin_attributes(qmatrix_of("10", "10", "11", "01"))
    assert final.attributes == ("A1",)
    assert [finding.subject for finding in findings] == ["A2", "item4"]


def test_a_thin_attribute_in_a_final_qmatrix_is_a_warning():
    _, thin = check_design(qmatrix_of("10", "10", "10", "01"))
    assert not thin.is_determined
    assert (thin.findings[0].code, thin.findings[0].parameters["n"]) == ("skills.few_items", 1)


def test_a_prerequisite_is_no_confounder():
    qmatrix = qmatrix_of(*["10", "11"] * 3)
    assert check_design(qmatrix)[1].never_without == ("A1",)
    assert not check_design(qmatrix, Hierarchy.linear(qmatrix.attributes).states)[1].findings


def test_states_with_the_same_ideal_answers_are_equivalent():
    assert [group.tolist() for group in equivalence_classes(qmatrix_of("10", "11"), all_states(2))] == [
        [0, 1]
    ]
    assert equivalence_classes(qmatrix_of("10", "01"), all_states(2)) == []


def test_majority_is_strict_and_sheets_are_matched_by_name():
    turned = QMatrix(("item2", "item1"), ("A2", "A1"), parse_states(["10", "11"]))
    sheets = [qmatrix_of("10", "01"), qmatrix_of("10", "11"), qmatrix_of("11", "01"), turned]
    panel = convene(dict(zip("abcd", sheets, strict=True)))
    assert panel.votes.tolist() == [[4, 2], [1, 4]]
    assert panel.majority.entries.tolist() == [[True, False], [False, True]]
    assert panel.is_disputed.tolist() == [[False, True], [True, False]]
    assert panel.is_close.tolist() == [[False, True], [False, False]]


def test_a_sheet_with_other_items_is_refused_by_name():
    with pytest.raises(ValueError, match="first and second has item2"):
        convene({"first": qmatrix_of("10"), "second": qmatrix_of("10", "01")})


def test_perfect_agreement_scores_one(preliminary):
    marks = np.array([preliminary.entries] * 5)
    assert (kendall_w(marks), fleiss_kappa(marks)) == pytest.approx((1, 1))


def test_kendall_w_is_the_tie_corrected_friedman_statistic_rescaled():
    rng = np.random.default_rng(1)
    marks = (rng.random(40) < 0.3) ^ (rng.random((5, 40)) < 0.2)
    assert kendall_w(marks) == pytest.approx(friedmanchisquare(*marks.T).statistic / (5 * 39))


def test_fleiss_kappa_of_a_worked_example():
    marks = parse_states(["1110", "1100", "1000"])  # pairs agree 2/3 of the time, and 1/2 by chance
    assert fleiss_kappa(marks) == pytest.approx(1 / 3)


def test_agreement_does_not_exist_when_every_mark_is_the_same():
    marks = np.ones((3, 4), dtype=bool)
    assert (kendall_w(marks), fleiss_kappa(marks)) == (None, None)
