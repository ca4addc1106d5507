import numpy as np
import polars as pl
import pytest

from cdm_engine import QMatrix
from cdm_engine.data.states import all_states, parse_states, state_labels
from cdm_engine.hierarchy import Hierarchy, blueprint


def test_the_algebra_fixtures_are_the_reference_files(algebra, algebra_form, shared_data):
    folder = shared_data / "algebra-hierarchy"
    assert algebra.edges == pl.read_csv(folder / "hierarchy.csv").rows()
    assert np.array_equal(algebra_form.entries, QMatrix.of(pl.read_csv(folder / "qmatrix.csv")).entries)


def test_algebra_has_the_published_matrices(algebra):
    published = "111111111 011000000 001000000 000111111 000011000 000001000 000000110 000000010 000000001"
    assert state_labels(algebra.reachability) == published.split()
    assert algebra.incidence.shape == (9, 511)
    assert algebra.reduced_incidence.shape == (9, 57)
    expected = set(state_labels(algebra.expected_responses()))
    assert len(expected) == 58
    assert {"000000000", "111111000", "111100110"} <= expected


@pytest.mark.parametrize("seed", range(3))
def test_permitted_states_are_those_that_break_no_link(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(7)
    adjacency = np.triu(rng.random((7, 7)) < 0.3, 1)[np.ix_(order, order)]
    kept = [state for state in all_states(7) if not (adjacency & np.outer(~state, state)).any()]
    assert np.array_equal(Hierarchy(tuple("ABCDEFG"), adjacency).states, kept)


@pytest.mark.parametrize(
    ("form", "links", "states"),
    [
        ("linear", "ab bc cd", 5),
        ("convergent", "ab ac bd cd", 6),
        ("divergent", "ab ac bd", 7),
        ("unstructured", "ab ac ad", 9),
    ],
)
def test_ready_made_forms(form, links, states):
    hierarchy = getattr(Hierarchy, form)("abcd")
    assert ["".join(edge) for edge in hierarchy.edges] == links.split()
    assert len(hierarchy.states) == states


def test_thirty_attributes_are_listed_if_they_permit_few_states_and_refused_if_many():
    names = [f"A{k}" for k in range(30)]
    assert len(Hierarchy.linear(names).states) == 31
    with pytest.raises(ValueError, match="more than 65,536"):
        _ = Hierarchy.unstructured(names).states


@pytest.mark.parametrize(
    ("edges", "message"),
    [(["ab", "bc", "ca"], "cycle: a -> b -> c -> a"), (["bb"], "cycle: b -> b"), (["ax"], "names x, but")],
)
def test_a_cycle_or_an_unknown_attribute_is_refused_by_name(edges, message):
    with pytest.raises(ValueError, match=message):
        Hierarchy.from_edges("abc", edges)


def test_dropping_an_attribute_keeps_the_order_through_it():
    assert Hierarchy.linear("abcd").select("dca").edges == [("c", "d"), ("a", "c")]


def test_the_smallest_sufficient_form_lacks_nothing(algebra, algebra_form):
    plan = blueprint(algebra, algebra_form)
    assert sum(each.is_essential for each in plan.combinations) == 9
    assert (plan.lacking, plan.omissions, plan.equivalent_states) == ((), {}, ())


def test_blueprint_names_what_a_form_lacks_omits_and_confuses():
    plan = blueprint(Hierarchy.linear(["A1", "A2", "A3"]), QMatrix.of(parse_states(["100", "011"])))
    assert [each.attributes for each in plan.lacking] == [("A1", "A2")]
    assert plan.omissions == {"item2": ("A1",)}
    assert plan.equivalent_states == (("100", "110"),)
