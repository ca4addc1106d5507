"""A blank is wrong on a single form and missing in a booklet design, and the data says which it is."""

import re
import tomllib
from itertools import combinations

import numpy as np
import pytest

from tests.intake.papers import ITEMS, answers, rows, scores, with_column
from warehouse.readers.scoring.blanks import find_design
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
    cells[:50, 10:12] = ""
    assert "5.0% of the students left the same whole block" in passed(rows(cells)).said("warning")


def test_items_outside_a_students_booklet_are_never_wrong(read):
    right, booklet = scores(100).astype(str), np.arange(100) % 2
    is_outside = booklet[:, None] == PLACES // 10
    cells, expected = np.where(is_outside, "", right), np.where(is_outside, ".", right)
    cells[0, 15], expected[0, 15] = "", "0"
    load = read(with_column(rows(cells), "booklet", booklet), blank="wrong")
    assert load.answers == answers(expected)
    assert load.run.folder.read(ITEM_RESPONSES).select("blank", "not_administered").sum().row(0) == (1, 1000)


def test_a_stray_answer_does_not_put_an_item_in_everybodys_booklet(refused, read):
    right, booklet = scores(100).astype(str), np.arange(100) % 2
    cells = np.where(booklet[:, None] == PLACES // 10, "", right)
    cells[0, 2] = "1"
    table = with_column(rows(cells), "booklet", booklet)
    assert "Only 1 of the 50 students with booklet 0 answered" in refused(table, blank="wrong")
    assert read(table).answers == answers(np.where(cells == "", ".", cells))


def test_a_rare_short_booklet_is_not_scored_wrong_on_the_items_it_lacks(passed):
    right, is_short = scores(STUDENTS).astype(str), np.arange(STUDENTS) < 30
    is_outside = is_short[:, None] & (PLACES >= 17)
    table = with_column(
        rows(np.where(is_outside, "", right)), "booklet", np.where(is_short, "braille", "main")
    )
    assert passed(table).answers == answers(np.where(is_outside, ".", right))


def choosing(rng, among, choose):
    """Among the last items."""
    is_unchosen = np.zeros((STUDENTS, 20), bool)
    is_unchosen[:, -among:] = rng.random((STUDENTS, among)).argsort(axis=1) >= choose
    return is_unchosen


@pytest.mark.parametrize(("among", "choose"), [(2, 1), (5, 3)])
def test_electives_are_asked_about_and_the_advice_works(passed, refused, among, choose):
    rng, right = np.random.default_rng(0), scores(STUDENTS).astype(str)
    is_unchosen, is_skipped = choosing(rng, among, choose), omitted(rng) & (PLACES < 15)
    table = rows(np.where(is_unchosen | is_skipped, "", right))
    advice = tomllib.loads(re.search(r"`(electives = .*?)`", refused(table))[1])
    expected = np.where(is_unchosen, ".", np.where(is_skipped, "0", right))
    assert passed(table, **advice).answers == answers(expected)


def test_of_too_many_electives_the_best_counts_and_too_few_are_skipped(read):
    cells = scores(4).astype(str)
    cells[:, -3:] = [["1", "", ""], ["0", "0", "1"], ["", "", ""], ["", "", "0"]]
    found = read(rows(cells), electives=[[["item18", "item19"], "item20"]]).answers
    assert [each[-3:] for each in found.values()] == ["10.", "..1", "00.", "..0"]


def test_a_short_form_does_not_turn_every_skip_into_missing(passed, refused):
    rng, right = np.random.default_rng(0), scores(STUDENTS).astype(str)
    is_outside, is_skipped = short_form(rng), omitted(rng) & (PLACES < 12)
    table = rows(np.where(is_outside | is_skipped, "", right))
    assert "some skipped items that all were given" in refused(table)
    expected = np.where(is_outside, ".", np.where(is_skipped, "0", right))
    assert passed(table, blank="wrong", lost_pages=[ITEMS[12:]]).answers == answers(expected)


def test_many_trailing_blanks_are_asked_about(passed, refused):
    right, is_late = scores(STUDENTS).astype(str), out_of_time(np.random.default_rng(0)) & (PLACES > 5)
    table = rows(np.where(is_late, "", right))
    assert "Set `trailing_blanks`" in refused(table)
    for setting, score in (("not_reached", "."), ("blank", "0")):
        assert passed(table, trailing_blanks=setting).answers == answers(np.where(is_late, score, right))


def test_where_zeros_are_exported_as_blanks_a_row_of_blanks_scores_zero(read, refused):
    right = np.vstack([scores(), np.zeros((1, 20), int)])
    table = rows(np.where(right, "1", ""))
    assert "If zeros were exported as blanks" in refused(table)
    assert read(table, blank="wrong").answers == answers(right)


def test_scores_of_zero_can_be_declared_absent(read):
    load = read(rows([*scores(30), *[[0] * 20] * 5]), zero_scores="absent")
    assert load.answers == answers(scores(30))
    assert load.run.folder.read(INTAKE)["absentees"].item() == 5
