"""Files shaped like marking platforms' exports each have their right outcome."""

import tomllib

import polars as pl
import pytest

from warehouse.errors import Refusal
from warehouse.schema.inputs import STUDENTS


@pytest.fixture
def files(shared_data):
    return shared_data.parent / "files"


def case(files, name, **settings):
    """The arguments of `passed` and `refused`. A name is a folder, or a file in one."""
    folder = files / name.partition("/")[0]
    responses = files / name if "/" in name else next(folder.glob("responses.*"))
    study = folder / "study.toml"
    stated = tomllib.loads(study.read_text()).get("responses", {}) if study.exists() else {}
    key = folder / "key.csv"
    qmatrix = settings.pop("qmatrix", "qmatrix.csv")
    given = {"responses": responses, "qmatrix": qmatrix and folder / qmatrix}
    return given | {"key": key if key.exists() else None} | stated | settings


def credited(load):
    return {
        student: [mark if mark is None else int(mark > 0) for mark in marks]
        for student, marks in load.marks.items()
    }


def clean(files, name):
    frame = pl.read_csv(files / name.partition("/")[0] / "clean.csv", infer_schema=False)
    return {student: [cell and int(cell) for cell in cells] for student, *cells in frame.rows()}


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("summary_rows_cn", {}, "Rows 302, 303, 304, 305 of responses.xlsx are not students"),
        ("merged_header_serial", {}, ""),
        ("timss_codes", {}, ""),
        ("timss_codes", {"omitted": [], "not_reached": []}, "Not reached items count as missing"),
        ("elective", {"electives": [["q11", "q12"]]}, ""),
        ("zero_as_blank", {}, "A row of blanks is a score of 0"),
        ("trailing_blanks", {"trailing_blanks": "not_reached"}, ""),
        ("dead_item", {}, "q5"),
        ("marks_0_2", {}, "worth 27 marks"),
        ("moodle", {}, "Row 302 of responses.csv is not a student"),
        ("google_forms", {}, ""),
        ("canvas", {}, ""),
        ("canvas", {"key": None}, ""),
        ("one_or_letter", {}, ""),
        ("merged_header_pairs", {}, "worth 27 marks"),
        ("qualtrics_numeric", {}, ""),
        ("sheet_per_class", {}, ""),
        ("zipgrade_key", {}, "ids are taken from ZipGradeID"),
        ("irw_resp", {}, ""),
        ("key_text_na", {}, ""),
        ("q_as_list", {"qmatrix": "qlist.csv"}, ""),
        ("q_as_list", {"qmatrix": "qlong.csv"}, ""),
        ("html_xls", {}, ""),
        ("easy_class", {}, ""),
        ("ordering_answers", {"ordered": ["q11", "q12"]}, ""),
        ("case_matters", {"case_sensitive": ["q12"]}, ""),
        ("key_in_first_row", {"key_row": "KEY"}, "Row 2 of responses.csv is not a student"),
        ("key_in_first_row", {"key_row": "KEY", "qmatrix": False}, "12 items, from q1 to q12, have a key"),
        ("pupils_without_numbers", {"not_students": []}, "Of 300 rows, 300 are students"),
        ("seat_taken_as_id", {"id": "id"}, ""),
        ("two_mark_columns_disagree", {"answer_column": "Question points"}, ""),
        ("weak_school", {}, "score at chance: school Sch0 (40 students"),
        ("item_named_version", {}, ""),
        ("sav_far_date", {}, ""),
        ("game_points", {}, ""),
        ("scanner_two_keys", {}, ""),
        ("scanner_two_keys", {"qmatrix": False, "items": ["Points*"]}, ""),
        (
            "attempts_by_date",
            {"sitting_order": ["3 March 2025 9:10 AM", "12 March 2025 9:10 AM"]},
            "sittings: 40",
        ),
    ],
)
def test_an_export_reads_as_its_clean_file(passed, files, name, settings, said):
    load = passed(**case(files, name, **settings))
    assert credited(load) == clean(files, name)
    assert said in load.said("info") + load.said("warning")
    assert "miskeyed" not in load.said("warning")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("half_as_fraction", {"max_score": 1}),
        ("marks_out_of_100", {}),
        ("absentee_short_rows", {}),
        ("absentee_short_rows", {"qmatrix": False}),
        ("points_in_headings", {"qmatrix": False}),
        ("scan_name_as_item", {"qmatrix": False, "groups": ["mark"]}),
    ],
)
def test_an_export_keeps_its_marks(passed, files, name, settings):
    expected = pl.read_csv(
        files / name / "clean.csv", schema_overrides={"student_id": pl.String}, infer_schema_length=None
    )
    assert passed(**case(files, name, **settings)).marks == {each: marks for each, *marks in expected.rows()}


def test_answers_that_differ_in_letter_case_are_named(passed, files):
    assert "are right: q12 (CO, Co). Where case" in passed(**case(files, "case_matters")).said("warning")


@pytest.mark.parametrize(
    "name", ["moodle", "google_forms", "canvas", "merged_header_pairs", "marks_0_2", "irw_resp"]
)
def test_an_export_needs_neither_a_qmatrix_nor_a_key(read, files, name):
    assert credited(read(**case(files, name, key=None) | {"qmatrix": False})) == clean(files, name)


@pytest.mark.parametrize(("name", "said"), [("no_id", "have no ids"), ("no_id/r.csv", "has no heading")])
def test_an_export_without_ids_is_read_and_says_so(read, files, name, said):
    load = read(**case(files, name))
    marks = credited(load)
    assert [marks[student] for student in sorted(marks, key=int)] == list(clean(files, name).values())
    assert said in load.said("info")


@pytest.mark.parametrize(
    ("name", "settings", "told"),
    [
        ("two_versions_one_key", {}, "chance"),
        ("elective", {}, 'set `electives = [["q11", "q12"]]`'),
        ("zero_as_blank", {"blank": "auto"}, "If zeros were exported as blanks"),
        ("trailing_blanks", {}, "Set `trailing_blanks`"),
        ("blackboard_shuffled", {}, "one Question ID goes with several texts"),
        ("pupils_without_numbers", {}, "'Amira' may not be a student"),
        ("seat_taken_as_id", {}, "Set `id`"),
        ("ordering_answers", {}, 'set `ordered = ["q11", "q12"]`'),
        ("half_as_fraction", {}, "may be a fraction"),
        ("two_mark_columns_disagree", {}, "which differ: Score, Question points"),
        ("auto_and_manual_marks", {}, "which differ: AutoGradedScore, ManuallyGradedScore"),
        ("students_in_columns", {}, "seems transposed"),
        ("students_in_columns", {"qmatrix": False}, "seems transposed"),
        ("no_header", {}, "has no header row"),
        ("no_header", {"qmatrix": False}, "has no header row"),
        ("key_in_first_row", {}, "give its id as `key_row`"),
        ("scanner_two_keys", {"qmatrix": False}, "list the items in `items`"),
        ("attempts_by_date", {}, "`sitting_order`"),
        ("stray_cell", {}, "has a stray cell"),
        ("cells/ids18.xlsx", {}, "is a rounded number"),
        ("cells/uncached_formulas.xlsx", {}, "the formula has no value"),
        ("cells/labels.sav", {"weight": "w"}, "w: '' is not a positive number"),
    ],
)
def test_an_export_that_cannot_be_read_rightly_is_refused(refused, files, name, settings, told):
    assert told in refused(**case(files, name, **settings))


@pytest.mark.parametrize(
    "name", ["r.csv.gz", "r.zip", "r.dta", "uuid.parquet", "decimal_id.parquet", "binarycol.parquet"]
)
def test_other_formats_give_the_same_marks(read, files, name):
    expected = read(**case(files, "cells/merged_school.xlsx")).marks
    assert sorted(read(**case(files, f"cells/{name}")).marks.values()) == sorted(expected.values())


def test_groups_are_what_the_user_saw(read, files):
    def group(name, column, **settings):
        return set(read(**case(files, name, **settings)).run.folder.read(STUDENTS)[column])

    assert None not in group("cells/merged_school.xlsx", "school", groups=["school"])
    assert group("cells/labels.sav", "sex", groups=["sex"]) == {"girl", "boy", None}
    assert group("sheet_per_class", "sheet") == {f"{number}班" for number in range(1, 7)}


def test_replicates_that_are_multipliers_are_refused_with_what_to_do(new_board, files):
    folder = files / "replicate_multipliers"
    with pytest.raises(Refusal, match="multiply each by the student's weight"):
        new_board().ingest(folder / "responses.csv", study=folder / "study.toml")


def test_a_class_is_scored_whole_in_any_order(new_board, files, tmp_path):
    board, folder = new_board(), files / "class_by_total"
    board.ingest(folder / "board.csv")
    totals = pl.read_csv(folder / "class.csv").select("student_id", total_score=pl.sum_horizontal("^item.*$"))
    for name in ("class.csv", "class_by_name.csv"):
        done = board.cli("score", folder / name, "--exam", "small", "--year", 2020, "--format", "csv")
        assert done.stderr.startswith("Of 30 rows, 30 are students.")
        assert dict(pl.read_csv(done.stdout.encode())[totals.columns].rows()) == dict(totals.rows())
    assert board.cli("amend", folder / name, "--exam", "small", "--year", 2020).exit_code == 0
