"""A blank is wrong on a single form and missing in a booklet design, and the data says which it is."""

from itertools import combinations

import numpy as np
import pytest

from tests.intake.papers import answers, rows, scores, with_column
from warehouse.readers.designs import find_design
from warehouse.schema.inputs import INTAKE, ITEM_RESPONSES

STUDENTS = 1000
PLACES = np.arange(20)


def omitted(rng, rate=0.05):
    return rng.random((STUDENTS, 20)) < rate


def out_of_time(rng):
    return 20 - rng.geometric(0.25, (STUDENTS, 1)) < PLACES


def rotated(rng):
    return (PLACES // 5 - rng.integers(0, 4, (STUDENTS, 1))) % 4 > 1


def short_form(rng):
    return (rng.random((STUDENTS, 1)) < 0.6) & (PLACES >= 12)


def every_pair_of_blocks(rng):
    booklets = np.array([~np.isin(PLACES // 5, pair) for pair in combinations(range(4), 2)])
    return booklets[rng.integers(0, 6, STUDENTS)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("skip_rate", [0, 0.03])
@pytest.mark.parametrize(
    ("design", "has_booklets"),
    [
        (omitted, False),
        (out_of_time, False),
        (rotated, True),
        (short_form, True),
        (every_pair_of_blocks, True),
    ],
)
def test_designs_are_recognised_through_omissions(design, has_booklets, skip_rate, seed):
    rng = np.random.default_rng(seed)
    is_empty, unrelated_booklets = design(rng) | omitted(rng, skip_rate), rng.integers(0, 4, STUDENTS)
    assert find_design(is_empty, unrelated_booklets).has_booklets == has_booklets


@pytest.mark.parametrize(("design", "rule", "score"), [(omitted, "wrong", "0"), (rotated, "missing", ".")])
def test_the_run_says_how_it_scored_blanks(passed, design, rule, score):
    right, is_blank = scores(STUDENTS).astype(str), design(np.random.default_rng(0))
    load = passed(rows(np.where(is_blank, "", right)))
    assert load.answers == answers(np.where(is_blank, score, right))
    assert f"Blanks count as {rule}" in load.said("info")
    assert load.run.folder.read(INTAKE)["blanks_are"].item() == rule


def test_many_blanks_with_no_design_need_the_setting(passed, refused):
    right, is_blank = scores(STUDENTS).astype(str), omitted(np.random.default_rng(0), 0.5)
    table = rows(np.where(is_blank, "", right))
    assert "Set `blank`" in refused(table)
    assert passed(table, blank="missing").answers == answers(np.where(is_blank, ".", right))


def test_a_few_students_with_the_same_block_blank_are_pointed_out(passed):
    cells = scores(STUDENTS).astype(str)
    cells[:50, 10:] = ""
    assert "5.0% of the students left the same whole block" in passed(rows(cells)).said("warning")


def test_items_outside_a_students_booklet_are_never_wrong(read):
    right, booklet = scores(100).astype(str), np.arange(100) % 2
    is_outside = booklet[:, None] == PLACES // 10
    cells, expected = np.where(is_outside, "", right), np.where(is_outside, ".", right)
    cells[0, 15], expected[0, 15] = "", "0"
    load = read(with_column(rows(cells), "booklet", booklet), blank="wrong")
    assert load.answers == answers(expected)
    assert load.run.folder.read(ITEM_RESPONSES).select("blank", "not_administered").sum().row(0) == (1, 1000)


def test_a_rare_short_booklet_is_not_scored_wrong_on_the_items_it_lacks(passed):
    right, is_short = scores(STUDENTS).astype(str), np.arange(STUDENTS) < 30
    is_outside = is_short[:, None] & (PLACES >= 17)
    table = with_column(
        rows(np.where(is_outside, "", right)), "booklet", np.where(is_short, "braille", "main")
    )
    assert passed(table).answers == answers(np.where(is_outside, ".", right))
