import numpy as np
import pytest

from cdm_engine.groups import shown_groups, suppressed_groups


def column(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def hidden(*columns):
    return [np.flatnonzero(each).tolist() for each in suppressed_groups(columns, 10)]


def can_be_derived(students, columns, hides):
    """Whether any weighted sum of the cohort and the shown groups gives exactly these students."""
    shown = [codes == g for codes, hide in zip(columns, hides, strict=True) for g in np.flatnonzero(~hide)]
    known = np.column_stack([np.ones(len(students)), *shown])
    return np.allclose(known @ np.linalg.lstsq(known, students.astype(float))[0], students)


def test_large_groups_are_all_shown():
    assert hidden(column(10, 40, 25)) == [[]]


def test_the_complement_of_a_small_group_is_hidden_with_it():
    assert hidden(column(4, 500)) == [[0, 1]]
    assert hidden(column(40, 4, 12, 30)) == [[1, 2]]


def test_small_groups_shelter_each_other_only_if_they_are_enough_together():
    assert hidden(column(6, 7, 30, 40)) == [[0, 1]]
    assert hidden(column(3, 4, 30, 40)) == [[0, 1, 2]]


def test_a_region_less_its_other_schools_does_not_reveal_a_small_school():
    school = column(6, 20, 30, 7, 25, 35, 50, 60)
    region = np.array([0, 0, 0, 1, 1, 1, 2, 2])[school]
    assert hidden(school, region) == [[0, 1, 3, 4], []]
    assert hidden(region, school) == [[], [0, 1, 3, 4]]


def test_a_few_students_who_tell_a_region_from_its_schools_are_not_revealed():
    school = column(30, 40, 50, 60)
    region = np.array([0, 0, 1, 1])[school]
    region[:3] = 1
    hides = suppressed_groups([school, region], 10)
    assert not can_be_derived(np.arange(len(school)) < 3, [school, region], hides)


def test_sex_stays_shown_beside_small_schools():
    school = column(4, 8, 30, 15, 12, 40)
    assert hidden(school, np.arange(len(school)) % 2) == [[0, 1], []]


@pytest.mark.parametrize("seed", range(40, 90))
def test_no_hidden_group_is_a_combination_of_shown_ones(seed):
    rng = np.random.default_rng(seed)
    school = column(*rng.choice([2, 5, 8, 12, 30], 18))
    district = np.unique(rng.integers(0, 9, 18), return_inverse=True)[1][school]
    region = np.unique(district // 3, return_inverse=True)[1]
    columns = [school, district, region, rng.integers(0, 2, len(school))]
    rng.shuffle(columns)
    hides = suppressed_groups(columns, 10)
    for codes, hide in zip(columns, hides, strict=True):
        assert hide[np.bincount(codes) < 10].all()
        assert not any(can_be_derived(codes == group, columns, hides) for group in np.flatnonzero(hide))


def test_a_large_group_is_rounded_where_a_smaller_one_would_be_hidden():
    [large], [small] = (shown_groups([column(9, size, 1600)], 10, np.ones(size + 1609)) for size in (750, 90))
    assert {group: rounding.step() for group, rounding in large.items()} == {1: 0.02, 2: 0}
    assert list(small) == [2]


@pytest.mark.parametrize("weight", [1, 3])
def test_a_rounded_figure_stays_the_same_while_the_few_move_from_one_extreme_to_the_other(weight):
    """Given the cohort's sum, whatever the few gain the large group loses."""
    weights = np.r_[np.full(9, weight), np.ones(750)]
    rounding = shown_groups([column(9, 750)], 10, weights)[0][1]
    shares = 0.4 + np.linspace(-0.5, 0.5, 10) * 9 * weight / 750
    assert len({rounding.estimate(each, each - 0.035, each + 0.035) for each in shares}) == 1
    value, low, high = rounding.estimate(0.409, 0.374, 0.444)
    assert (value, low <= 0.374, high >= 0.444) == (0.4, True, True)
    assert rounding.shares(np.array([0.329, 0.329, 0.342])).sum() == pytest.approx(1)
