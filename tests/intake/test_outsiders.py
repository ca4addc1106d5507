"""Rows that are not students are left out and named. A student never is."""

import numpy as np
import pytest

from tests.intake.papers import KEY, answers, key_rows, letters, rows, scores

RIGHT = scores(60)
HEADER, *STUDENTS = rows(RIGHT)
MEANS, FULL, MEDIANS = RIGHT.mean(axis=0).round(2), [1] * 20, np.arange(20) % 2


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ([*STUDENTS, ["Moyenne", *MEANS]], "Row 62 "),
        ([*STUDENTS, ["", *(f"{each:.0%}" for each in MEANS)]], "Row 62 "),
        ([["Höchstpunktzahl", *FULL], *STUDENTS], "Row 2 "),
        ([*STUDENTS, ["ต่ำสุด", *[0] * 20], ["เฉลี่ย", *MEANS], ["มัธยฐาน", *MEDIANS]], "Rows 62, 63, 64 "),
        ([*STUDENTS[:30], ["Class 1 sum", *RIGHT[:30].sum(axis=0)], *STUDENTS[30:]], "Row 32 "),
        ([*STUDENTS, [""] * 21, ["Printed on Monday", *[""] * 20]], "Row 63 "),
    ],
)
def test_a_row_unlike_the_others_is_left_out_and_named(read, table, named):
    load = read([HEADER, *table])
    assert (load.answers, load.faults) == (answers(RIGHT), "")
    assert named in load.said("info")
    assert "Absentees" not in load.said("info")


def test_a_key_among_the_students_is_left_out(read):
    header, *students = rows(letters(RIGHT))
    assert read([header, ["Lösung", *KEY], *students], key=key_rows()).answers == answers(RIGHT)


def test_among_names_a_row_of_means_is_known_by_its_values_and_place(read):
    named = [
        [f"{first}{last}", *row[1:]]
        for first, last, row in zip("ABCDEF" * 10, np.repeat([*"abcdefghij"], 6), STUDENTS, strict=True)
    ]
    load = read([HEADER, *named, ["Keskiarvo", *MEANS]])
    assert (len(load.answers), load.faults) == (60, "")


@pytest.mark.parametrize("row", [["guest", *MEDIANS], ["99999", *FULL]])
def test_a_row_that_may_be_a_student_is_asked_about(passed, refused, row):
    assert f"row 62, student_id: '{row[0]}' may not be a student" in refused([HEADER, *STUDENTS, row])
    assert row[0] in passed([HEADER, *STUDENTS, row], accept=["not_students"]).answers


def test_students_with_an_odd_id_or_full_marks_are_kept(read):
    load = read([HEADER, *STUDENTS[:30], ["guest", *FULL], *STUDENTS[30:], ["00061", *FULL]])
    assert (len(load.answers), load.faults) == (62, "")
