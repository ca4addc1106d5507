"""Faults that have spoiled published exams, and what becomes of each by default."""

import numpy as np
import pytest

from tasks.intake.contents import GATE
from tests.intake.papers import (
    ITEMS,
    KEY,
    answers,
    as_text,
    key_rows,
    letters,
    qmatrix_rows,
    rows,
    scores,
    with_column,
)
from warehouse.errors import Refusal
from warehouse.readers.formats import opening, text
from warehouse.readers.layout import samples, staging
from warehouse.schema.inputs import INTAKE
from warehouse.schema.validations import VALIDATION_FAULTS, VALIDATIONS

RIGHT = scores()


@pytest.mark.validated_in_full
def test_a_clean_paper_raises_no_warning(passed):
    load = passed(rows(letters(RIGHT)), key=key_rows())
    assert load.said("warning") == ""
    assert load.run.folder.read(VALIDATIONS)["success"].all()


@pytest.mark.parametrize("blank", ["", ".", "NA"])
def test_absentees_are_left_out_and_counted(passed, blank):
    load = passed(rows([*RIGHT, *[[blank] * 20] * 7]))
    assert load.answers == answers(RIGHT)
    assert load.run.folder.read(INTAKE).select("rows_read", "absentees", "students").row(0) == (307, 7, 300)
    assert "left out: 7" in load.said("info")


@pytest.mark.parametrize("shift", [1, -1, 3])
def test_a_shifted_key_is_refused(refused, shift):
    told = refused(rows(letters(RIGHT)), key=key_rows(np.roll(KEY, shift)))
    assert f"match the key {abs(shift)} place" in told


def test_another_papers_key_is_refused(refused):
    told = refused(rows(letters(RIGHT)), key=key_rows("ABCD" * 5))
    assert "The scores are at chance" in told


def test_a_key_that_slips_part_way_is_refused_where_it_slips(refused):
    told = refused(rows(letters(RIGHT)), key=key_rows([*KEY[:12], *KEY[13:], "A"]))
    assert "The key seems shifted. From item14 to item20" in told


@pytest.mark.parametrize("shift", [2, 3])
def test_scores_already_marked_with_a_shifted_key_are_refused(refused, passed, shift):
    table = rows((letters(RIGHT) == np.roll(KEY, shift)).astype(int))
    assert "The scores look like chance" in refused(table)
    assert "The scores look like chance" in passed(table, accept=["scores_above_chance"]).said("warning")


def test_a_doubtful_key_is_named_with_its_likely_key(passed):
    warning = passed(rows(letters(RIGHT[:30])), key=key_rows([*KEY[:6], "A", *KEY[7:]])).said("warning")
    assert warning.startswith("item07 may be miskeyed: its key, A, has item-rest correlation -0.")
    assert f"The likely key is {KEY[6]}" in warning


def test_a_reversed_item_among_scores_is_named(passed):
    assert "Stronger students do worse on item01" in passed(rows(RIGHT ^ (np.arange(20) == 0))).said(
        "warning"
    )


def test_a_key_that_nobody_gave_is_refused(refused):
    assert "Almost nobody gave AD, the key of item01" in refused(
        rows(letters(RIGHT)), key=key_rows(["DA", *KEY[1:]])
    )


def spoiled():
    table = rows(RIGHT)
    table[3][0], table[8][0], table[9][0] = "", "00002", "1.23457E+17"
    table[20][7], table[21][7], table[22][2], table[299][20] = "9", "9", "99", "0.6"
    return as_text(table)[:-12]


@pytest.mark.parametrize("block_bytes", [2**10, 2**22])
def test_all_faults_are_reported_at_once_with_their_places(refused, monkeypatch, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    assert refused("Reading\n\n" + spoiled().replace("\n00015", "\n \n00015")).splitlines()[:8] == [
        "responses.csv, row 6, student_id: the id is empty.",
        "responses.csv, row 11, student_id: '00002' is also the id in responses.csv, row 5.",
        "responses.csv, row 12, student_id: '1.23457E+17' is a rounded number.",
        "responses.csv, row 24, item07: '9' looks like a code or a typing error among this item's marks.",
        "responses.csv, row 25, item07: '9' looks like a code or a typing error among this item's marks.",
        "responses.csv, row 26, item02: '99' looks like a code or a typing error among this item's marks.",
        "responses.csv, row 303, item20: '0.6' looks like a code or a typing error among this item's marks.",
        "responses.csv, row 304: the row has 16 cells where the header has 21.",
    ]


def test_what_prefect_and_the_warehouse_keep_of_a_refusal_has_no_ids(read):
    run = read(spoiled()).run
    with pytest.raises(Refusal) as caught:
        run.work.in_turn(GATE)
    assert "00002" in caught.value.details
    assert "00002" not in str(caught.value) + run.folder.read(VALIDATION_FAULTS).write_csv()


def test_a_rejected_load_stays_in_runs_with_its_reasons(board, save):
    with pytest.raises(Refusal):
        board.ingest(save("responses.csv", spoiled()), qmatrix=save("qmatrix.csv", qmatrix_rows()))
    status, reasons = board.sql("select status, rejection from runs").row(0)
    assert status == "rejected"
    assert "neither an answer nor a known code: 4" in reasons
    failed = board.sql("select rule from history.validations where not success and severity = 'error'")
    assert set(failed["rule"]) == {"ragged_rows", "bad_cells", "empty_ids", "repeated_ids", "rounded_ids"}
    assert board.sql("from history.validation_faults where column_name = 'item07'").height == 2
    assert board.sql("from history.students").is_empty()
    assert not list(board.root.rglob(".reading*"))


def test_a_file_cut_just_before_its_last_cell_is_refused(refused):
    assert "row 301: the row stops before its last cell" in refused(as_text(rows(RIGHT))[:-2])


def test_an_open_quotation_mark_cannot_swallow_students(refused):
    table = as_text(with_column(rows(RIGHT), "note", ["-"] * 200 + ["QUOTE"] + ["-"] * 99))
    assert "row 202: the row opens a quotation mark" in refused(table.replace("QUOTE", '"late'))


def test_a_header_that_is_one_cell_short_cannot_shift_the_items(refused):
    table = rows(RIGHT)
    assert "more cells than the header" in refused(
        [table[0], *([str(n), *r] for n, r in enumerate(table[1:]))]
    )


def test_an_id_in_two_files_is_refused_with_both_places(refused, save):
    save("year/a.csv", rows(RIGHT)[:200])
    told = refused(save("year/b.csv", [rows(RIGHT)[0], *rows(RIGHT)[199:]]).parent)
    assert "b.csv, row 2, student_id: '00199' is also the id in a.csv, row 200" in told


def test_an_item_with_two_columns_is_refused(refused):
    assert "more than one column named Item03" in refused(with_column(rows(RIGHT), "Item03", RIGHT[:, 0]))


def test_the_same_responses_cannot_be_two_years(published, small_exam, save, tmp_path):
    board, exam = published.copy(tmp_path / "copy"), small_exam()
    saved_again = save("again.csv", exam.responses.read_text().replace(",", ";").replace("pupil", "child"))
    for responses in (exam.responses, saved_again):
        with pytest.raises(Refusal, match="already loaded as small 2020"):
            board.ingest(responses, qmatrix=exam.qmatrix, year=2021)
    assert board.sql("select year from runs where is_current")["year"].to_list() == [2020]


@pytest.mark.parametrize("first", ["1", ""])
def test_an_item_that_everyone_gets_right_is_kept_and_named(passed, first):
    cells = RIGHT.astype(str)
    cells[:, 4], cells[0, 4] = "1", first
    assert "Everyone who answered item05 got it right" in passed(rows(cells)).said("warning")


def test_an_item_that_nobody_took_is_left_out_and_never_scored_wrong(passed):
    cells = RIGHT.astype(str)
    cells[:, 4] = ""
    load = passed(rows(cells))
    assert load.answers == answers(np.delete(RIGHT, 4, axis=1))
    assert load.said("warning") == "Nobody answered item05, so it is left out."


def test_a_student_with_one_answer_is_kept_and_counted(passed):
    load = passed(rows([*RIGHT, [1, *[""] * 19]]), blank="missing")
    assert load.answers["00301"] == "1" + "." * 19
    assert "Students who answered only one item: 1" in load.said("warning")


def test_a_class_of_30_with_seven_attributes_passes_with_a_warning(passed):
    qmatrix = qmatrix_rows(np.eye(7, dtype=int)[np.arange(20) % 7], list("abcdefg"))
    assert "30 students for a model of up to 167 parameters" in passed(rows(RIGHT[:30]), qmatrix).said(
        "warning"
    )


@pytest.mark.parametrize("body", [[], [["1", *[""] * 20]]])
def test_a_file_with_no_answers_is_refused(refused, body):
    assert "No student has any answer" in refused([["student_id", *ITEMS], *body])


@pytest.mark.parametrize(
    ("module", "limit"), [(staging, "MAX_STUDENTS"), (samples, "MAX_FILE_BYTES"), (opening, "MAX_FILE_BYTES")]
)
def test_input_past_a_limit_is_refused(refused, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 299)
    assert "limit" in refused(rows(RIGHT))


def test_validate_runs_the_gate_and_stores_nothing(new_board, save, tmp_path):
    board, qmatrix = new_board(tmp_path / "warehouse"), save("qmatrix.csv", qmatrix_rows())
    good = board.cli("validate", save("good.csv", rows(RIGHT)), "--qmatrix", qmatrix)
    bad = board.cli("validate", save("bad.csv", spoiled()), "--qmatrix", qmatrix)
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert "300 students and 20 items" in good.stdout
    assert (
        "bad.csv, row 21, item07: '9' looks like a code or a typing error among this item's marks"
        in bad.stderr
    )
    assert not board.root.exists()


def test_a_shifted_key_is_refused_for_a_small_class_too(passed, refused):
    table = rows(letters(scores(12)))
    passed(table, key=key_rows())
    assert "seems shifted" in refused(table, key=key_rows([*KEY[1:], KEY[0]]))


@pytest.mark.parametrize(("key", "told"), [("?", "Almost nobody gave ?"), ("-", "the key has no answer")])
def test_a_key_that_is_no_option_is_refused_for_a_small_class_too(refused, key, told):
    assert told in refused(rows(letters(scores(30))), key=key_rows([key, *KEY[1:]]))
