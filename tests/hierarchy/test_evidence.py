import numpy as np
import polars as pl
import pytest

from cdm_engine import QMatrix, Truth, fit, pool, simulate
from cdm_engine.data.states import all_states
from cdm_engine.hierarchy import Hierarchy, assess_hierarchy, propose_hierarchy
from cdm_engine.statistics import Sampling

NAMES = ("A1", "A2", "A3", "A4", "A5")


def cohort(states, students=3000, rows=None):
    """Equally common states, and by default four items on each attribute alone."""
    qmatrix = QMatrix.of(np.tile(np.eye(5) if rows is None else rows, (4, 1)))
    success = np.where(~qmatrix.entries[:, None] | states, True, False).all(axis=2) * 0.7 + 0.15
    truth = Truth(qmatrix, states, np.full(len(states), 1 / len(states)), success)
    patterns = pool(simulate(truth, students, seed=3).responses)
    return patterns, fit(patterns, qmatrix, monotone=True, starts=1)


def test_ecpe_proposes_lexical_then_cohesive_then_morphosyntactic(shared_data):
    patterns = pool(pl.read_csv(shared_data / "ecpe/responses.csv"))
    free = fit(patterns, pl.read_csv(shared_data / "ecpe/qmatrix.csv"), monotone=True, starts=1)
    proposal = propose_hierarchy(patterns, free)
    assert set(proposal.hierarchy.edges) == {("lexical", "cohesive"), ("cohesive", "morphosyntactic")}
    for test in (proposal, assess_hierarchy(patterns, free, proposal.hierarchy)):
        assert test.restricted.deviance == pytest.approx(85_502.63, abs=0.01)
        assert test.unrestricted.deviance == pytest.approx(85_477.12, abs=0.01)
        assert (test.restricted.n_parameters, test.df, test.is_supported) == (68, 13, True)


@pytest.mark.parametrize("form", ["linear", "convergent", "divergent", "unstructured"])
def test_a_planted_hierarchy_is_proposed_and_passes_its_test(form):
    planted = getattr(Hierarchy, form)(NAMES)
    patterns, free = cohort(planted.states)
    assert propose_hierarchy(patterns, free).hierarchy.edges == planted.edges
    assert assess_hierarchy(patterns, free, planted).is_supported


def test_independent_attributes_propose_nothing():
    assert propose_hierarchy(*cohort(all_states(5))) is None


def test_one_class_is_too_small_to_propose_anything():
    assert propose_hierarchy(*cohort(all_states(5), students=30)) is None


def test_copies_of_a_student_in_one_school_are_no_evidence_against_a_true_hierarchy():
    planted = Hierarchy.linear(NAMES)
    once, free = cohort(planted.states, students=500)
    copies = pool(np.tile(once.answers[once.index], (10, 1)))
    naive = assess_hierarchy(copies, free, planted)
    clustered = naive.allowing_for(copies, Sampling.of(copies, clusters=np.tile(np.arange(500), 10)))
    assert (naive.is_supported, clustered.is_supported) == (False, True)
    assert clustered.design_effect == pytest.approx(10, rel=0.01)


def test_no_link_is_proposed_for_an_attribute_that_the_design_cannot_determine():
    rows = np.eye(5)
    rows[4, 3] = 1  # A5 never without A4
    proposal = propose_hierarchy(*cohort(Hierarchy.linear(NAMES).states, rows=rows))
    assert proposal.hierarchy.edges == Hierarchy.linear(NAMES[:4]).edges


def test_a_link_is_unseen_when_no_item_needs_the_attribute_without_its_prerequisite():
    rows, planted = np.eye(5), Hierarchy.linear(NAMES)
    rows[4, 3] = 1
    assert assess_hierarchy(*cohort(planted.states, 300, rows), planted).unseen_links == [("A4", "A5")]


def test_a_wrong_hierarchy_fails_even_where_bic_prefers_it():
    truth = Hierarchy.from_edges(NAMES, [*Hierarchy.linear(NAMES[:4]).edges, ("A3", "A5")])
    test = assess_hierarchy(*cohort(truth.states, students=200), Hierarchy.linear(NAMES))
    assert test.bic_change < 0
    assert not test.is_supported
    assert test.outside == pytest.approx(1 / 7, abs=0.05)


def test_a_chain_whose_rows_list_their_prerequisites_keeps_its_labels():
    chain = Hierarchy.linear([f"A{k}" for k in range(1, 11)])
    qmatrix = QMatrix.of(np.tile(chain.reachability.T, (3, 1)))
    success = np.where(chain.expected_responses(qmatrix).T, 0.88, 0.15)
    truth = Truth(qmatrix, chain.states, np.full(11, 1 / 11), success)
    found = fit(simulate(truth, 2000).responses, qmatrix, states=chain.states)
    assert found.mastery == pytest.approx(truth.mastery, abs=0.04)
