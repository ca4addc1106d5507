"""Marks are read as they are, with or without a Q-matrix, and codes among them are refused."""

import numpy as np
import polars as pl
import pytest

from tasks.intake.scores import analysed_qmatrix, cohort_marks
from tests.intake.papers import ITEMS, KEY, key_rows, letters, qmatrix_rows, rows, scores, with_column
from warehouse.errors import Refusal
from warehouse.readers.layout.scripts import read_scripts
from warehouse.readers.settings import ResponseSettings
from warehouse.schema.inputs import QMATRIX

RIGHT = scores()


def graded(students=300, seed=0):
    """Marks of 0 to 3 on the first five items."""
    rng = np.random.default_rng(seed)
    ability = 1.3 * rng.normal(size=(students, 1, 1))
    passed = rng.logistic(size=(students, 20, 1)) + ability > np.array([0, 1, 2.5])
    return np.where(np.arange(20) < 5, passed.sum(axis=2), passed[..., 0])


def marks_of(load):
    return list(load.marks.values())


@pytest.mark.parametrize(
    "marks",
    [
        graded(),
        2 * RIGHT,
        2.5 * graded(),
        0.83 * RIGHT,
        5 * RIGHT - 1,
        np.where(RIGHT, 1, -0.25),
        graded() + 1,
    ],
)
def test_marks_are_read_as_they_are(read, marks):
    load = read(rows(marks))
    assert marks_of(load) == marks.tolist()
    assert list(load.tops.values()) == marks.max(axis=0).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_rare_top_marks_in_a_class_are_not_taken_for_codes(read, seed):
    marks = graded(30, seed)
    marks[:, 19] = np.clip(marks.sum(axis=1) * 0.8 + np.random.default_rng(seed).normal(size=30), 0, 25)
    assert marks_of(read(rows(marks))) == marks.tolist()


@pytest.mark.parametrize(
    ("marks", "item", "value", "students"),
    [
        (graded(), 0, 9, 40),
        (graded(), 0, 99, 1),
        (graded(), 10, 11, 2),
        (graded(), 10, -9, 30),
        (graded(30), 10, 9, 1),
        (graded(1000), 10, 2, 3),
        (RIGHT, 3, 2, 4),
        (RIGHT, 3, 2, 60),
        (RIGHT, 3, -1, 20),
        (2 * RIGHT, 3, 9, 20),
        (scores(30), 3, 2, 1),
    ],
)
def test_a_value_like_a_code_is_refused_by_row_and_column(read, marks, item, value, students):
    marks, weakest = marks.copy(), np.sort(marks.sum(axis=1).argsort()[5 : 5 + students])
    marks[weakest, item] = value
    assert f"row {weakest[0] + 2}, {ITEMS[item]}: '{value}' looks like a code" in read(rows(marks)).faults


def test_a_stated_range_settles_a_doubted_mark_and_the_items_worth(passed):
    marks = RIGHT.copy()
    marks[0, :2] = 2, -1
    load = passed(rows(marks), max_score={"item01": 4}, min_score=-1)
    assert marks_of(load) == marks.tolist()
    assert load.tops["item01"] == 4


def test_a_code_does_not_take_the_place_of_a_mark_on_a_long_scale(read, refused):
    marks = RIGHT.copy()
    marks[:, 19], marks[0, 0] = RIGHT.sum(axis=1), 9
    assert 'set `digits_are_marks = ["item20"]`' in refused(rows(marks), omitted=[9])
    found = marks_of(read(rows(marks), omitted=[9], digits_are_marks=["item20"]))
    assert (found[0][0], [each[19] for each in found]) == (0, marks[:, 19].tolist())


def test_a_mark_may_have_an_exponent_or_a_printed_minus(read):
    cells = np.where(RIGHT, "5.0E-01", "\u22120,25")
    assert marks_of(read(rows(cells))) == np.where(RIGHT, 0.5, -0.25).tolist()


def test_a_mark_may_say_what_it_is_out_of(passed):
    load = passed(rows([[f"{mark}.00 / 2" for mark in row] for row in RIGHT]))
    assert (marks_of(load), set(load.tops.values())) == (RIGHT.tolist(), {2})


def test_more_marks_than_ascii_has_symbols_reach_the_models(passed):
    marks = graded().astype(float)
    marks[:, 0] = (marks.sum(axis=1) + np.random.default_rng(0).random(300)).round(2)
    totals = passed(rows(marks)).run.work.inputs.derive(cohort_marks).totals().earned
    assert set(totals) == set(marks.sum(axis=1).round(6))


@pytest.mark.parametrize("students", [12, 300])
def test_numbered_options_without_a_key_are_not_taken_for_marks(refused, students):
    options = np.vectorize("_ABCD".index)(letters(scores(students)))
    assert "If they are the options chosen, give a key" in refused(rows(options))


@pytest.mark.parametrize("is_across", [False, True])
def test_a_key_gives_each_items_worth(passed, is_across):
    worth = np.arange(20) % 3 + 1.5
    key = with_column(key_rows(), "points", worth)
    key = np.array(key).T.tolist() if is_across else key
    assert marks_of(passed(rows(letters(RIGHT)), False, key)) == (RIGHT * worth).tolist()


def test_a_worth_left_empty_among_others_is_not_taken_for_1(refused):
    key = with_column(key_rows(), "points", ["", *[2] * 19])
    assert "row 2, points: '' is not a positive number" in refused(rows(letters(RIGHT)), key=key)


def by_step(steps):
    header, _, *others = with_column(qmatrix_rows(), "step", [1] * 20)
    return [header, *(["item01", *np.eye(3, dtype=int)[step], step + 1] for step in range(steps)), *others]


def test_a_qmatrix_by_step_is_stored_and_must_match_the_marks(passed, refused):
    qmatrix = passed(rows(graded()), by_step(3)).run.work.inputs.derive(analysed_qmatrix)
    assert {item: each.tolist() for item, each in qmatrix.by_step.items()} == {"item01": np.eye(3).tolist()}
    assert "gives item01 2 steps, but its marks are 0, 1, 2, 3" in refused(rows(graded()), by_step(2))
    assert "gives item01 3 steps, but its marks are 0, 1." in refused(rows(RIGHT), by_step(3))


def test_without_a_qmatrix_the_items_are_the_numbered_columns_of_marks(passed):
    table = with_column(rows(graded()), "Total", graded().sum(axis=1))
    load = passed(with_column(with_column(table, "name", ["Li"] * 300), "year", [2024] * 300), False)
    assert marks_of(load) == graded().tolist()
    assert "These 20 columns are taken as the items: item01" in load.said("info")
    assert not load.run.folder.has(QMATRIX)


@pytest.mark.parametrize("settled", [{"items": ["item*"]}, {"groups": ["female"]}])
def test_a_doubtful_column_is_asked_about(passed, refused, settled):
    table = with_column(rows(RIGHT), "female", np.arange(300) % 2)
    assert "may or may not be items: female." in refused(table, False)
    assert marks_of(passed(table, False, **settled)) == RIGHT.tolist()


def test_items_that_the_qmatrix_lacks_count_only_if_named(passed):
    table, qmatrix = rows(letters(RIGHT)), qmatrix_rows()[:-2]
    load = passed(table, qmatrix, key_rows(KEY)[:-1])
    assert marks_of(load) == RIGHT[:, :19].tolist()
    assert load.run.work.inputs.derive(analysed_qmatrix).items == tuple(ITEMS[:18])
    assert "could be items, and are not counted: item20." in load.said("info")


@pytest.mark.parametrize("setting", [{"ahm": {"form": "linear"}}, {"attributes": {"A1": {"name": "Sums"}}}])
def test_settings_about_skills_need_a_qmatrix(staged, save, setting):
    with pytest.raises(Refusal, match="needs a Q-matrix"):
        staged(save("responses.csv", rows(RIGHT)), **setting)


def test_a_late_script_may_bring_a_new_mark_within_the_runs_range(read, save):
    run = read(rows(graded())).run.folder
    late = read_scripts(save("late.csv", rows([[1.5, 3, *[0] * 18]])), run, ResponseSettings())[0]
    assert late.patterns["answers"].item() == "43" + "0" * 18
    assert late.legends["item01"] == {0: "0", 1: "1", 2: "2", 3: "3", 1.5: "4"}
    with pytest.raises(Refusal) as caught:
        read_scripts(save("late.csv", rows([[4, *[0] * 19]])), run, ResponseSettings())
    assert "'4' is not a mark from 0 to 3" in caught.value.details


def test_czmatura_is_out_of_50_with_the_sources_totals(passed, shared_data):
    path = shared_data / "czmatura" / "responses.csv"
    load = passed(path, False, groups=["school_type", "first_attempt"])
    source = pl.read_csv(path).select(pl.col("student_id").cast(str), pl.sum_horizontal("^b.*$"))
    assert {student: sum(marks) for student, marks in load.marks.items()} == dict(source.rows())
    assert sum(load.tops.values()) == 50


def test_mark_all_that_apply_gives_the_sources_totals(passed, shared_data):
    folder = shared_data / "medical-letters"
    load = passed(folder / "responses.csv", False, folder / "key.csv")
    source = pl.read_csv(folder / "totals.csv", schema_overrides={"student_id": pl.String})
    assert {student: sum(marks) for student, marks in load.marks.items()} == dict(source.rows())


@pytest.mark.parametrize("name", ["pisa2000-marks", "timss2007-marks", "step-q-sim"])
def test_reference_exams_keep_their_marks(passed, shared_data, name):
    load = passed(shared_data / name / "responses.csv", shared_data / name / "qmatrix.csv")
    source = pl.read_csv(shared_data / name / "responses.csv", infer_schema_length=None)
    assert load.marks == {
        str(row[0]): list(row[1:]) for row in source.select("student_id", *load.tops).rows()
    }
