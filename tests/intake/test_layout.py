"""The layout is a value: it is printed, stored, saved as a study file, and given back."""

import io
import re
import tomllib
import zipfile

import numpy as np
import pytest
import xlsxwriter

from tasks.planning.files import as_csv
from tasks.reports.terminal.summary import summary
from tests.intake import ordinary
from tests.intake.papers import ITEMS, answers, key_rows, letters, qmatrix_rows, rows, scores, with_column
from tests.plain_passes import plain_passes
from warehouse.schema.inputs import QMATRIX

RIGHT = scores(120)
HEADER, *STUDENTS = rows(RIGHT)
COHORT = ("--exam", "small", "--year", 2020)
LONG = [
    [row[0], item, answer, mark]
    for row, own in zip(rows(letters(RIGHT))[1:], RIGHT, strict=True)
    for item, answer, mark in zip(ITEMS, row[1:], 2 * own, strict=True)
]


def test_ordinary_files_lose_no_student_and_change_no_mark():
    with plain_passes():
        assert ordinary.outcomes(range(20)) == {"read": 20}


@pytest.mark.parametrize(
    ("table", "key", "stated"),
    [
        (
            [["Matrikel", *ITEMS], *STUDENTS, ["Moyenne", *RIGHT.mean(axis=0).round(2)]],
            None,
            {"id": "Matrikel"},
        ),
        ([row[1:] for row in rows(np.where(RIGHT, 2, -0.5))], None, {"id": "row", "min_score": -0.5}),
        (
            [["", *ITEMS], *rows(letters(RIGHT))[1:], ["00200", "A", *[""] * 19]],
            key_rows(),
            {"id": "", "blank": "wrong"},
        ),
        (
            [["id", "Question", "Response", "Points"], *LONG],
            None,
            {"item_column": "Question", "answer_column": "Response", "mark_column": "Points"},
        ),
    ],
)
def test_a_written_study_states_the_layout_and_gives_the_same_run(
    new_board, save, tmp_path, table, key, stated
):
    board, files = new_board(), {"files": save("r.csv", table)} | ({"key": save("k.csv", key)} if key else {})
    options, study = (
        ("--key", files["key"]) if key else (),
        save("other/given.toml", "").with_name("study.toml"),
    )
    told = board.cli("validate", files["files"], *options, "--write", study)
    written = tomllib.loads(study.read_text())
    assert told.stdout.startswith("Read: Of ")
    assert written["responses"].items() >= {"items": ITEMS, "delimiter": ",", **stated}.items()
    assert written.get("key") == (key and "../k.csv")
    assert "exists already" in board.cli("validate", files["files"], "--write", study).stderr
    query = "select student_id, item, answer, score from responses order by all"
    run = board.ingest(**files)
    inferred, stored = board.sql(query), board.warehouse.folder(board.warehouse.snapshot().find(run))
    assert tomllib.loads(stored.attachment("layout.toml").decode())["responses"].items() >= stated.items()
    assert told.stdout.splitlines()[0].removeprefix("Read: ") in " ".join(
        summary(board.warehouse, run).split()
    )
    board.ingest(files["files"], study=study)
    assert board.sql(query).equals(inferred)


@pytest.mark.parametrize("command", ["score", "amend"])
def test_late_scripts_take_a_study_of_their_own(new_board, save, command):
    board = new_board()
    board.ingest(save("r.csv", rows(RIGHT)))
    late = save(
        "late.csv",
        [
            ["Who", "Tutor", *ITEMS],
            ["Jo", "Li", *RIGHT[0]],
            ["Al", "Wu", "o", *RIGHT[1, 1:]],
            ["Key", "", *[1] * 20],
        ],
    )
    study = save("late.toml", "[responses]\nid = 'Who'\n")
    asked = board.cli(command, late, *COHORT, "--study", study).stderr
    assert all(each in asked for each in ("'Key' may not be", "`not_students`", "`omitted`", "--study"))
    study.write_text("[responses]\nid = 'Who'\nnot_students = ['Key']\nomitted = ['o']\nmax_score = 5")
    done = board.cli(command, late, *COHORT, "--study", study)
    assert done.exit_code == 0
    assert done.stderr.startswith("Of 3 rows, 2 are students. Row 4 of late.csv is not a student")
    assert "these settings are not used: max_score" in done.stderr


def test_a_study_that_only_adds_a_code_leaves_a_re_mark_its_id(new_board, save):
    board, table = new_board(), with_column(rows(RIGHT), "exam_no", [f"E{n}" for n in range(120)])
    board.ingest(save("r.csv", table), study=save("s.toml", "[responses]\nid = 'exam_no'\ndelimiter = ','"))
    late = save("late.csv", [table[0], ["00001", "Z", *[1] * 19, "E0"]])
    board.cli("amend", late, *COHORT, "--study", save("late.toml", "[responses]\nomitted = ['Z']"))
    assert board.sql("select student_id, kind from history.amendments").rows() == [("E0", "re-marked")]


def test_students_who_are_known_by_their_rows_are_not_amended(new_board, save):
    board, table = new_board(), [row[1:] for row in rows(RIGHT)]
    board.ingest(save("r.csv", table), study=save("s.toml", "[responses]\nid = 'row'"))
    assert "known only by their rows" in board.cli("amend", save("late.csv", table[::40]), *COHORT).stderr


def test_names_that_we_guard_read_back_as_themselves(read):
    names = ["=A1", "-ing forms", "'@home"]
    ids = ["+a", "'=b", "'plain", "-7", *(row[0] for row in STUDENTS[4:])]
    table = [HEADER, *([own, *row[1:]] for own, row in zip(ids, STUDENTS, strict=True))]
    load = read(as_csv(table), as_csv(qmatrix_rows(attributes=names)), not_students=[])
    assert set(load.answers) == set(ids)
    assert set(load.run.folder.read(QMATRIX)["attribute"]) == set(names)


@pytest.mark.parametrize(("columns", "told"), [(5_001, "5,001 items. The limit"), (20_001, "20,002 columns")])
def test_too_wide_a_file_is_refused_without_a_qmatrix(refused, columns, told):
    marks = np.random.default_rng(0).integers(2, size=(4, columns))
    assert told in refused([["student_id", *(f"q{n}" for n in range(columns))], *rows(marks)[1:]], False)


def test_columns_of_marks_that_agree_need_no_setting(read):
    table = [
        ["id", "item", "Score", "Question points"],
        *([each, item, mark, mark] for each, item, _, mark in LONG),
    ]
    assert list(read(table).marks.values()) == (2 * RIGHT).tolist()


def test_options_in_any_order_are_right_once_the_study_says_so(read, refused):
    cells = letters(RIGHT).astype(object)
    cells[:, 0] = np.where(RIGHT[:, 0], np.resize(["AC", "CA"], 120), "BD")
    key = [key_rows()[0], [ITEMS[0], "AC"], *key_rows()[2:]]
    assert "If any order is right, set `ordered = []`" in refused(rows(cells), key=key)
    assert read(rows(cells), key=key, ordered=[]).answers == answers(RIGHT)


def with_prefix(xml):
    return re.sub(r"(</?)(?=\w)", r"\1x:", xml).replace("xmlns=", "xmlns:x=")


@pytest.mark.parametrize(
    "respell",
    [
        lambda name, xml: (name, xml.replace('fullCalcOnLoad="1"', 'fullCalcOnLoad="true"')),
        lambda name, xml: (name, xml.replace("</f><v>0</v>", "</f><v>0.0</v>")),
        lambda name, xml: (name, re.sub(r'<(c|row) r="\w+"', r"<\1", xml)),
        lambda name, xml: (name, re.sub(r'<c r="[CD]\d+"', "<c", xml)),
        lambda name, xml: (name, with_prefix(xml) if name.endswith("sheet1.xml") else xml),
        lambda name, xml: (name.replace("sheet1", "Sheet1").replace("workbook.xml", "Workbook.xml"), xml),
    ],
)
def test_a_formula_without_a_value_is_refused_however_the_workbook_is_spelt(refused, tmp_path, respell):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *STUDENTS]):
            sheet.write_row(number, 0, row)
        sheet.write_formula(5, 3, "=1")
    with zipfile.ZipFile(content) as plain, zipfile.ZipFile(path := tmp_path / "r.xlsx", "w") as respelt:
        for name in plain.namelist():
            respelt.writestr(*respell(name, plain.read(name).decode()))
    assert "row 6, item03: the formula has no value" in refused(path)


def test_scoring_needs_no_group_or_weight_but_amending_does(new_board, save):
    board, study = new_board(), save("s.toml", "[responses]\ngroups = ['school']\nweight = 'w'")
    cohort = [[*HEADER, "school", "w"], *([*row, "AB"[n % 2], 1 + n % 3] for n, row in enumerate(STUDENTS))]
    board.ingest(save("r.csv", cohort), study=study)
    whole, bare = save("whole.csv", cohort[:4]), save("bare.csv", [HEADER, *STUDENTS[:3]])
    results = [board.cli("score", file, *COHORT, "--format", "csv").stdout for file in (whole, bare)]
    assert results[0] == results[1]
    assert len(results[1].splitlines()) == 4
    assert board.cli("score", bare, *COHORT, "--out", bare.with_name("class")).exit_code == 0
    assert "has no column named w" in board.cli("amend", bare, *COHORT).stderr
