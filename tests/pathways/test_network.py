from itertools import permutations

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from cdm_engine.data.states import all_states, parse_states
from cdm_engine.hierarchy import Hierarchy
from cdm_engine.pathways import cluster, even_cuts, frequent_states, level_probability, progression, trace
from cdm_engine.verdicts import splinters


def network_of(counts, coverage=0.97):
    return trace(parse_states(counts), list(counts.values()), coverage)


@pytest.fixture(scope="module")
def table(shared_data):
    return pl.read_csv(shared_data / "reading-study/states.csv", schema_overrides={"state": pl.String})


@pytest.fixture(scope="module")
def study(table):
    return trace(parse_states(table["state"]), table["students"])


def test_reading_study_has_the_published_network(study):
    assert study.is_frequent.sum() == 17
    assert study.students[study.is_frequent].sum() == 351_332
    assert len(study.edges) == 22
    assert " ".join(study.labels(study.dominant_path)) == (
        "0000000 0000010 0100010 0100011 0110011 0110111 0111111 1111111"
    )


def test_reading_study_has_the_published_alternative(study):
    assert study.students[study.dominant_path[4:7]].sum() == 54_759
    assert study.labels(study.runner_up[4:7]) == ["0101011", "0101111", "1101111"]
    assert study.students[study.runner_up[4:7]].sum() == 44_726


def test_reading_study_levels_gain_the_published_attributes(study, table):
    levels = progression(study, table["theta"], cuts=[-0.25, 0.55])
    assert (study.order + 1).tolist() == [6, 2, 7, 3, 5, 4, 1]
    assert levels.attribute_levels[study.order].tolist() == [1, 1, 2, 2, 2, 3, 3]


def test_next_attribute_follows_the_busiest_route_also_off_the_dominant_path(study, table):
    upcoming = dict(zip(table["state"], study.next_attribute(np.ones(7, bool)) + 1, strict=True))
    assert [upcoming[state] for state in ("0111111", "0100011", "0101011", "1101111", "1111111")] == [
        1,
        3,
        1,
        3,
        0,
    ]


def test_vocabulary_alone_is_a_splinter_skill_and_nothing_on_the_dominant_path_is(study, table):
    is_splinter = splinters(study.states, ~study.states, study.order)
    by_state = dict(zip(table["state"], is_splinter.tolist(), strict=True))
    assert by_state["1000000"] == [True] + [False] * 6
    assert not any(by_state["1101111"])
    assert not is_splinter[study.dominant_path].any()


def test_the_next_attribute_passes_over_an_undetermined_one():
    network = network_of({"000": 9, "100": 9, "110": 9, "111": 9, "001": 1, "101": 1})
    assert network.next_attribute(np.array([True, False, True])).tolist() == [0, 2, 2, -1, 0, -1]


@pytest.mark.parametrize("seed", range(5))
def test_dominant_path_and_runner_up_are_the_two_heaviest_of_all_orders(seed):
    students = np.random.default_rng(seed).exponential(size=32)
    network = trace(all_states(5), students, coverage=1)
    routes = [np.r_[0, np.cumsum(order)] for order in permutations(2 ** np.arange(5))]
    routes.sort(key=lambda route: -students[route].sum())
    assert network.dominant_path.tolist() == routes[0].tolist()
    assert network.runner_up.tolist() == routes[1].tolist()


def test_a_gap_between_frequent_states_is_bridged_by_the_commoner_rare_state():
    network = network_of({"000": 400, "100": 300, "110": 2, "101": 5, "111": 300})
    assert network.labels(network.dominant_path) == ["000", "100", "101", "111"]
    assert network.is_frequent[network.dominant_path].tolist() == [True, True, False, True]
    assert len(network.edges) == 3


def test_a_list_with_no_route_is_bridged_by_empty_states():
    network = network_of({"011": 50, "111": 50})
    assert network.labels(network.dominant_path) == ["000", "010", "011", "111"]
    assert progression(network, [-1, 1]).path_levels.tolist() == [1, 1, 1, 2]


def test_a_long_hierarchy_has_one_path_and_no_runner_up():
    states = Hierarchy.linear([f"A{k}" for k in range(70)]).states
    network = trace(states, np.ones(71))
    assert network.order.tolist() == list(range(70))
    assert network.runner_up is None
    assert len(network.major_pathways) == 1


def test_a_planted_path_is_found_among_65536_states():
    rng = np.random.default_rng(0)
    order, students = rng.permutation(16), rng.random(2**16)
    students[np.cumsum(2 ** (15 - order))] = 100
    network = trace(all_states(16), students)
    assert network.order.tolist() == order.tolist()
    assert len(progression(network, network.states.mean(axis=1) + rng.normal(size=2**16)).cuts) == 2


def test_coverage_met_exactly_needs_no_further_state():
    assert frequent_states(np.array([3, 90, 7.0])).tolist() == [False, True, True]
    assert frequent_states(np.array([1, 0, 1.0]), coverage=1).tolist() == [True, False, True]


@pytest.mark.parametrize("students", [[0, 0], [1, -1], [1, np.nan], [1]])
def test_impossible_counts_are_refused(students):
    with pytest.raises(ValueError, match="one count of students per state"):
        trace(all_states(1), students)


def test_even_cuts_lie_midway_between_the_mean_abilities_of_neighbouring_counts():
    network = network_of({"000": 4, "100": 3, "010": 1, "110": 4, "111": 4})
    assert even_cuts(network, [-1.5, -0.4, -0.8, 0.3, 1.3], 3).tolist() == pytest.approx([-1, 0.8])
    assert even_cuts(network_of({"0": 1, "1": 1}), [-1, 2.0], 3).tolist() == [0.5]


def test_a_near_tie_between_two_partitions_moves_no_cut():
    theta = [-1.5, -0.5, 0.5, 1.5]
    cuts = [
        even_cuts(network_of(dict(zip(("000", "100", "110", "111"), n, strict=True))), theta, 3)
        for n in ([73, 75, 75, 77], [77, 75, 75, 73])
    ]
    assert cuts[0] == pytest.approx(cuts[1])


def test_only_students_in_rare_states_move_to_the_nearest_frequent_one():
    network = network_of({"00": 100, "01": 1, "10": 1, "11": 100})
    mastery = np.array([[0.45, 0.9], [0.6, 0.1], [0.6, 0.6]])
    assert cluster(network, np.array([1, 2, 0]), mastery).tolist() == [3, 0, 0]


def test_level_probability_is_the_posterior_mass_between_the_cuts():
    levels = progression(network_of({"0": 1, "1": 1}), [-1, 1], cuts=[0, 1])
    theta = np.array([-0.5, 0, 2])
    assert levels.level_of(theta).tolist() == [1, 2, 3]
    assert level_probability(levels.cuts, levels.level_of(theta), theta, np.full(3, 0.5)) == pytest.approx(
        norm.cdf([1, 2, 2]) - [0, 0.5, 0]
    )
