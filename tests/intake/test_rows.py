"""Every row is accounted for. One that could be a student's is never dropped."""

import zipfile

import numpy as np
import pytest

from tests.intake.papers import KEY, answers, as_text, key_rows, letters, rows, scores, with_column

RIGHT = scores(60)
HEADER, *STUDENTS = rows(RIGHT)
MEANS, FULL, MEDIANS = RIGHT.mean(axis=0).round(2), [1] * 20, np.arange(20) % 2
NAMED = [
    [f"{first}{last}", *row[1:]]
    for first, last, row in zip("ABCDEF" * 10, np.repeat([*"abcdefghij"], 6), STUDENTS, strict=True)
]


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ([*STUDENTS, ["Moyenne", *MEANS]], "Row 62 "),
        ([*STUDENTS, ["", *(f"{each:.0%}" for each in MEANS)]], "Row 62 "),
        ([["Max points", *FULL], ["Points Possible", *FULL], *STUDENTS], "Rows 2, 3 "),
        ([*STUDENTS, ["最低分", *[0] * 20], ["เฉลี่ย", *MEANS], ["Median", *MEDIANS]], "Rows 62, 63, 64 "),
        ([*STUDENTS[:30], ["Class 1 total", *RIGHT[:30].sum(axis=0)], *STUDENTS[30:]], "Row 32 "),
        ([*STUDENTS, [""] * 21, ["Printed on Monday", *[""] * 20]], "Row 63 "),
    ],
)
def test_a_row_that_no_student_could_have_is_left_out_and_named(read, table, named):
    load = read([HEADER, *table])
    assert (load.answers, load.faults) == (answers(RIGHT), "")
    assert named in load.said("info")
    assert "Absentees" not in load.said("info")


def test_among_names_a_row_of_means_is_known_by_its_values(read):
    load = read([HEADER, *NAMED, ["Keskiarvo", *MEANS]])
    assert (len(load.answers), load.faults) == (60, "")


@pytest.mark.parametrize(
    ("others", "row"),
    [
        (STUDENTS, ["guest", *MEDIANS]),
        (STUDENTS, ["Höchstpunktzahl", *FULL]),
        (STUDENTS, ["99999", *FULL]),
        (NAMED, ["Max", *FULL]),
        (NAMED, ["Zoe", *np.resize([0.3, 0.7, 0.9], 20)]),
        (NAMED, ["Sum", *MEDIANS]),
    ],
)
def test_a_doubtful_row_is_asked_about_and_one_setting_gives_either_answer(passed, refused, others, row):
    table = [HEADER, *others, row]
    assert f"row 62, student_id: '{row[0]}' may not be a student" in refused(table)
    kept = passed(table, not_students=[], max_score=1)
    assert (len(kept.answers), "could be keys or summaries: 62." in kept.said("info")) == (61, True)
    assert "may not be a student" in refused(table, not_students=[row[0].swapcase() + "x"])
    assert len(passed(table, not_students=[row[0]]).answers) == 60
    assert len(passed(table, accept=["not_students"], max_score=1).answers) == 61


def test_a_student_beyond_a_row_of_means_is_not_taken_for_another_summary(refused):
    assert "'Amira' may not be" in refused([HEADER, *STUDENTS, ["Mean", *MEANS], ["Amira", *FULL]])


@pytest.mark.parametrize("others", [STUDENTS, NAMED])
def test_students_with_an_odd_id_or_full_marks_are_kept(read, others):
    load = read([HEADER, *others[:30], ["guest", *FULL], ["Max", *MEDIANS], *others[30:], ["00061", *FULL]])
    assert (len(load.answers), load.faults) == (63, "")


def test_a_key_among_the_students_is_asked_about_and_may_mark_them(read, refused):
    header, *students = rows(letters(RIGHT))
    table = [header, ["Lösung", *KEY], *students]
    assert "'Lösung' may not be a student" in refused(table, key=key_rows())
    assert read(table, key_row="Lösung").answers == answers(RIGHT)
    assert "differs from another" in refused([*table, ["Lösung", *KEY[::-1]]], key_row="Lösung")


def test_a_key_row_does_not_turn_marks_into_answers_or_contradict_the_key(refused):
    header, *students = with_column(rows(letters(RIGHT)), "item21", np.arange(60) % 6)
    table = [header, ["KEY", *KEY, 5], *students]
    assert "may give the most marks for item21" in refused(table, False, key_row="KEY")
    assert "or from the key in use" in refused(table, key=key_rows(KEY[::-1]), key_row="KEY")


def test_a_total_among_rows_of_answers_is_not_taken_for_an_item(refused):
    table = [
        [row[0], *pair] for row in STUDENTS for pair in (*zip(HEADER[1:], row[1:], strict=True), ("Total", 9))
    ]
    assert "may or may not be items: Total." in refused([["id", "item", "score"], *table], False)


def test_the_rows_of_the_account_add_up(read):
    again = [[*row, 2, 1] for row in STUDENTS[:7]]
    first = with_column(with_column([HEADER, *STUDENTS], "term", [1] * 60), "w", [*[1] * 57, 0, 0, 0])
    table = [
        *first,
        *again,
        ["00070", *[""] * 20, 1, 1],
        ["00001", *[""] * 20, 3, 1],
        ["Mean", *MEANS, "", ""],
    ]
    said = read(table, sitting_column="term", sitting="last", weight="w").said("info")
    assert (
        "Of 70 rows, 57 are students. Absentees, who are left out: 2 (rows 69, 70). "
        "Rows of other sittings: 7. Students whose weight is 0, and who are left out: 3. "
        "Row 71 of responses.csv is not a student"
    ) in said


def test_only_an_absentees_row_may_stop_early(read):
    header, *students = [[row[0], "Li", *row[1:]] for row in rows(RIGHT)]
    text = as_text([header, ["00070", "Wu"], *students])
    assert "Absentees, who are left out: 1 (row 2)" in read(text).said("info")
    assert "row 63: the row has 3 cells" in read(text + "00071,Wu,1\n").faults
    assert "row 63: the row has 2 cells" in read(text + "00071,W").faults


def test_no_member_of_an_archive_is_skipped_in_silence(read, refused, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "r.zip", "w") as archive:
        archive.writestr("a.csv", as_text([HEADER, *STUDENTS[:30]]))
        archive.writestr("../late/b.csv", as_text([HEADER, *STUDENTS[30:]]))
        archive.writestr(".old/c.csv", as_text([HEADER, *STUDENTS]))
    load = read(path)
    assert load.answers == answers(RIGHT)
    assert "not read: r.zip/.old/c.csv." in load.said("info")
    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("a.csv", as_text([HEADER]))
    assert "more than one file named a.csv" in refused(path)


def test_a_linked_folder_is_read(read, save, tmp_path):
    save("year/a.csv", [HEADER, *STUDENTS[:30]])
    (tmp_path / "year" / "late").symlink_to(save("elsewhere/b.csv", [HEADER, *STUDENTS[30:]]).parent)
    assert read(tmp_path / "year").answers == answers(RIGHT)


def test_a_student_called_max_who_has_full_marks_is_not_asked_about_among_names(passed, refused):
    assert "Max" in passed([HEADER, *NAMED[:5], ["Max", *FULL], *NAMED[5:]]).answers
    assert "not_students" in refused([HEADER, *NAMED[:5], ["MAX", *FULL], *NAMED[5:]])
