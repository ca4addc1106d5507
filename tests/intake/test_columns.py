"""Which column holds the id, the answer and the mark, whatever they are called."""

import numpy as np
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from tests.intake.papers import ITEMS, KEY, answers, ids, key_rows, letters, rows, scores, with_column
from warehouse import catalog
from warehouse.errors import Refusal
from warehouse.readers.layout.scripts import read_scripts
from warehouse.readers.scoring.codebooks import StoredAnswers, pack, unpack
from warehouse.readers.settings import ResponseSettings
from warehouse.schema.inputs import ANSWER_CODES, SCRIPTS, STUDENTS

RIGHT = scores(80)
LETTERS, MARKS = letters(RIGHT), RIGHT * (2 + np.arange(20) % 2)
DIGITS = np.vectorize("_ABCD".index)(LETTERS)
DIGIT_KEY = ["_ABCD".index(key) for key in KEY]


def spanning(*parts):
    """Each part is a heading, with {item} and {number} in it, and its cells."""
    header = [heading.format(item=item, number=n) for n, item in enumerate(ITEMS, 1) for heading, _ in parts]
    return [["student_id", *header], *rows(np.dstack([cells for _, cells in parts]).reshape(80, -1))[1:]]


def given(load):
    with catalog.connect_draft(load.run.folder) as connection:
        found = connection.sql("select answer, score from responses order by student_id, item").fetchall()
    return [list(each) for each in zip(*found, strict=True)]


SECONDS = np.random.default_rng(0).integers(0, 60, RIGHT.shape)


@pytest.mark.parametrize("has_qmatrix", [None, False])
@pytest.mark.parametrize(
    "parts",
    [
        [("{item}", LETTERS), ("", MARKS)],
        [("Points - {item}", MARKS), ("{item}", DIGITS), ("{item} max points", MARKS * 0 + 3)],
    ],
)
def test_an_item_that_spans_an_answer_and_a_mark_keeps_both(read, parts, has_qmatrix):
    load = read(spanning(*parts), has_qmatrix)
    assert given(load) == [dict(parts)["{item}"].astype(str).ravel().tolist(), MARKS.ravel().tolist()]
    stored = StoredAnswers(*map(load.run.folder.read, (SCRIPTS, ANSWER_CODES)))
    assert all(map(pl.DataFrame.equals, pack(unpack(*stored)), stored))


@pytest.mark.parametrize(
    "parts",
    [
        [("{item}_Antwort", LETTERS), ("{item}_Punkte", MARKS)],
        [("{item}", LETTERS), ("{item}_Zeit", SECONDS), ("Punkte {number}", MARKS)],
    ],
)
def test_the_marks_of_a_named_item_are_found_in_any_language(read, parts):
    load = read(spanning(*parts))
    assert list(load.marks.values()) == MARKS.tolist()


@pytest.mark.parametrize("other", [("{item} seconds", SECONDS), ("{item} passed", RIGHT)])
def test_other_numbers_beside_an_item_are_not_its_marks(read, other):
    assert list(read(spanning(("{item}", MARKS), other)).marks.values()) == MARKS.tolist()


def test_the_score_of_a_section_is_not_the_mark_of_the_item_before_it(read):
    table = with_column(rows(RIGHT), "Section 2 score", RIGHT[:, 10:].sum(axis=1))
    first = ["Section 1 score", *RIGHT[:, :10].sum(axis=1)]
    table = [[*row[:11], own, *row[11:]] for row, own in zip(table, first, strict=True)]
    assert read(table).answers == answers(RIGHT)


def test_a_key_that_contradicts_the_files_marks_needs_a_setting(read, refused):
    table, key = spanning(("{item}", LETTERS), ("{item} score", RIGHT)), key_rows(["A", *KEY[1:]])
    assert "Set `marks_from`" in refused(table, key=key)
    assert read(table, key=key, marks_from="file").answers == answers(RIGHT)
    assert read(table, key=key, marks_from="key").answers == answers((["A", *KEY[1:]] == LETTERS).astype(int))


def test_an_answer_that_was_never_marked_is_not_taken_for_wrong(read):
    marks = MARKS.astype(str)
    marks[3, 1] = ""
    faults = read(spanning(("{item}", LETTERS), ("{item} score", marks))).faults
    assert faults == f"responses.csv, row 5, item02: '{LETTERS[3, 1]}' has no mark beside it."


def test_a_written_answer_cannot_give_itself_a_mark(read):
    cells = LETTERS.astype(object)
    cells[0, 0] = "Lyon\x1e1"
    assert read(rows(cells), key=key_rows(["Paris", *KEY[1:]])).marks["00001"][0] == 0


def test_letters_in_place_of_every_zero_are_the_wrong_options_chosen(read):
    cells = np.where(RIGHT, "1", LETTERS)
    assert given(read(rows(cells), False)) == [cells.ravel().tolist(), RIGHT.ravel().tolist()]
    absent = read(rows([*RIGHT, "A" * 20]))
    assert "row 82, item01: 'A' is not a mark" in absent.faults


def long_form(header, *columns):
    cells = np.dstack([np.broadcast_to(each, RIGHT.shape).astype(str) for each in columns])
    return [header, *cells.reshape(-1, len(columns)).tolist()]


IDS = np.array(ids(80))[:, None]


def test_a_row_per_answer_may_have_both_the_answer_and_its_mark(read):
    table = long_form(["id", "Question Number", "Response", "Points earned"], IDS, ITEMS, LETTERS, MARKS)
    assert given(read(table, False)) == [LETTERS.ravel().tolist(), MARKS.ravel().tolist()]


def test_a_misspelt_name_in_a_row_per_answer_makes_no_item(refused):
    table = long_form(["id", "item", "resp"], IDS, ITEMS, RIGHT)
    table[1][1] = "iten01"
    assert "may or may not be items: iten01." in refused(table, False)


def test_a_question_id_with_many_texts_is_refused_with_advice_that_works(read, refused):
    order = np.random.default_rng(0).permuted(np.tile(np.arange(20), (80, 1)), axis=1)
    columns = IDS, np.arange(20), np.array(ITEMS)[order], np.take_along_axis(RIGHT, order, 1)
    table = long_form(["id", "item", "Question text", "score"], *columns)
    assert 'Set `item_column = "Question text"`' in refused(table, False)
    assert read(table, item_column="Question text").answers == answers(RIGHT)


def headed(heading, table=None):
    header, *body = table or rows(RIGHT)
    return [[heading, *header[1:]], *body]


def numbered(heading):
    return [[number or heading, *row] for number, row in enumerate(headed("Matrikel"))]


def test_a_serial_number_is_not_the_id_when_a_better_column_is_there(read):
    load = read(numbered("Nr"))
    assert load.answers == answers(RIGHT)
    assert "ids are taken from Matrikel" in load.said("info")


def test_a_serial_number_headed_id_beside_a_column_of_codes_is_asked_about(read, refused):
    assert "ids may be in Matrikel. Set `id`" in refused(numbered("id"))
    assert read(numbered("id"), id="Matrikel").answers == answers(RIGHT)


def test_ids_are_not_guessed_among_several_columns(read, refused):
    table = with_column(headed("Matrikel"), "phone", range(5550100, 5550180))
    assert "Set `id`" in refused(table)
    assert read(table, id="matrikel").answers == answers(RIGHT)


def test_without_ids_students_are_known_by_their_rows_and_cannot_be_amended(read, save):
    table = with_column([row[1:] for row in rows(RIGHT)], "sex", "FM" * 40)
    load = read([*table, [""] * 21])
    assert load.answers == {str(row): own for row, own in enumerate(answers(RIGHT).values(), 2)}
    assert "have no ids" in load.said("info")
    with pytest.raises(Refusal, match="has no column of ids"):
        read_scripts(save("late.csv", table[:4]), load.run.folder, ResponseSettings())


def test_ids_that_restart_in_each_school_need_both_columns(read, refused):
    table = with_column([*rows(RIGHT[:40]), *rows(RIGHT[40:])[1:]], "school", ["N"] * 40 + ["S"] * 40)
    assert 'id = ["school", "student_id"]' in refused(table)
    found = read(table, id=["school", "student_id"], groups=["school"]).answers
    assert (len(found), found["S/00001"]) == (80, answers(RIGHT)["00041"])


def test_a_sheet_is_a_group_and_may_be_part_of_the_id(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "classes.xlsx") as book:
        for name, right in (("7a", RIGHT[:40]), ("7b", RIGHT[40:])):
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows(right)):
                sheet.write_row(number, 0, row)
    students = read(path, id=["sheet", "student_id"]).run.folder.read(STUDENTS)
    assert students.select("student_id", "sheet").row(40) == ("7b/00001", "7b")


def test_one_written_key_leaves_the_check_of_codes_on_the_other_items(read):
    cells = DIGITS.copy()
    cells[0, :3] = 9
    load = read(rows(cells), key=key_rows([120, 9, *DIGIT_KEY[2:]]))
    assert load.faults == "responses.csv, row 2, item03: '9' is not one of the options 1, 2, 3, 4, 5."


def test_a_key_of_na_is_an_answer_on_every_item(read):
    texts = np.vectorize({"A": "N/A", "B": "m/s", "C": "None", "D": "1/2"}.get)
    load = read(rows(texts(LETTERS)), key=key_rows(texts(KEY)), blank="missing")
    assert load.answers == answers(RIGHT)


def test_a_key_may_number_its_questions(read):
    key = [["Question No", "Correct option"], *enumerate(KEY, 1)]
    assert read(rows(LETTERS), key=key).answers == answers(RIGHT)


def test_a_files_labels_explain_its_options_and_missing_codes(read, tmp_path):
    cells, labels = (
        DIGITS.astype(float),
        {1: "A", 2: "B", 3: "C", 4: "D", 8: "Not administered", 9: "Omitted"},
    )
    cells[0, :2], cells[1, 0] = (8, 9), 7
    frame = pl.DataFrame(cells, ITEMS, orient="row").with_columns(id=pl.Series(ids(80)))
    pyreadstat.write_sav(
        frame.to_pandas(),
        path := tmp_path / "responses.sav",
        missing_ranges={item: [7, 8, 9] for item in ITEMS},
        variable_value_labels=dict.fromkeys(ITEMS, labels),
    )
    load = read(path, key=key_rows())
    assert load.answers["00001"] == ".0" + answers(RIGHT)["00001"][2:]
    assert "row 2, item01: '7' is a missing code" in load.faults
    assert read(path, key=key_rows(), omitted=[7]).faults == ""
