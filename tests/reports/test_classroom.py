"""A class that its teacher scores from the calibration file, with lists as teachers type them."""

import csv
import re
from urllib.parse import unquote
from zipfile import ZipFile

import polars as pl
import pytest
import xlsxturbo
from python_calamine import CalamineWorkbook

from tasks.intake.calibration import opened_calibration
from tasks.release.scripts import answer_key
from tasks.release.template import write_template
from tests.boards import cogpath
from tests.reports.papers import ITEMS, SCRIPT, section, text, write_marks
from warehouse.errors import Refusal
from warehouse.readers.layout.class_lists import read_class

PAPER = [f"item{n:02}" for n in range(1, 13)]
STRONG, WEAK, NOTHING = [1] * 11 + [0], [1, 0, 0] * 4, [""] * 12


def exported(board, folder, *options):
    assert board.cli("export", "calibration", *options, "--out", folder / "paper.zip").exit_code == 0
    return folder / "paper.zip"


@pytest.fixture(scope="module")
def calibration(published, tmp_path_factory):
    return exported(published, tmp_path_factory.mktemp("teacher"))


def saved(file, rows, encoding="utf-8"):
    """With no line break at the end, as Google Sheets saves it."""
    file.write_text("\n".join(",".join(map(str, row)) for row in rows), encoding)
    return file


def score(file, calibration, *options):
    return cogpath("score", file, "--calibration", calibration, *options)


@pytest.fixture(scope="module")
def read(calibration, tmp_path_factory):
    """`read(rows)`: each student's id, name and answers, and the remarks."""

    def read_one(rows):
        file = saved(tmp_path_factory.mktemp("list") / "class.csv", rows)
        scores, _, listed = read_class(file, run.folder, run.study.responses, answer_key(run, None), True)
        answers = scores.patterns["answers"].gather(scores.pattern)
        found = [(own, name, marks) for (own, name), marks in zip(listed.names.items(), answers, strict=True)]
        return found, [(each.kind, [row.name for row in each.rows], *each.columns) for each in listed.remarks]

    with opened_calibration(calibration) as (run, _):
        yield read_one


@pytest.mark.parametrize(
    ("headings", "people", "names", "ids"),
    [
        ("No,Name", "1,Ana Li;2,Bo Ek;3,Ana Li", "Ana Li (1);Bo Ek;Ana Li (3)", None),
        ("First name,Surname,Sex", "Ana,Li,F;Bo,Li,M;Cy,Li,M", "Ana Li;Bo Li;Cy Li", None),
        ("Last Name,Forename", "Li,Ana;Ek,Bo;Wu,Ana", "Ana Li;Bo Ek;Ana Wu", None),
        ("Pupil", "Jo;Al;jo", "Jo (2);Al;jo (4)", None),
        ("#,Pupil's name,Comments", "1,Pupil 1,;2,Pupil 2,p2;3,Pupil 3,", "Pupil 1;Pupil 2;Pupil 3", None),
        ("序号,姓名", "1,王伟;2,李娜;3,张敏", "王伟;李娜;张敏", None),
        ("姓,名", "王,伟;李,娜;王,敏", "王伟;李娜;王敏", None),
        ("Prénom,Nom", "Ana,Li;Bo,Ek;Cy,Wu", "Ana Li;Bo Ek;Cy Wu", None),
        ("学号,姓名", "07,王伟;08,王伟;,张敏", "王伟 (07);王伟 (08);张敏", "07;08;张敏"),
        ("Student,Name", "S01,Ana;S02,Bo;S03,Cy", "Ana;Bo;Cy", "S01;S02;S03"),
        ("student_id", "007;008;009", "007;008;009", None),
    ],
)
def test_students_are_known_by_their_names_and_keep_any_ids(read, headings, people, names, ids):
    rows = [[who, *own] for who, own in zip(people.split(";"), (STRONG, WEAK, STRONG), strict=True)]
    found, remarks = read([[headings, *PAPER], *rows])
    marks = ["".join(map(str, row[1:])) for row in rows]
    assert found == list(zip((ids or names).split(";"), names.split(";"), marks, strict=True))
    assert [kind for kind, *_ in remarks] == ["namesakes"] * ("(" in names)


@pytest.mark.parametrize(
    "row",
    [[], NOTHING, ["absent"], ["ABS"] * 12, ["A"] * 12, ["缺考", *NOTHING[1:]], [*[0] * 12, "Off sick"]],
)
def test_an_absentee_is_named_and_not_scored(read, row):
    found, remarks = read([["Name", *PAPER, "Notes"], ["Al", *row], ["Bo", *WEAK, ""], ["Cy", *row]])
    assert ([name for _, name, _ in found], remarks) == (["Bo"], [("absent", ["Al", "Cy"])])


@pytest.mark.parametrize(
    ("row", "answers", "remark"),
    [
        (["Cy", *STRONG[:9]], "1" * 9 + "000", ("empty_wrong", ["Cy"], *PAPER[9:])),
        (["Cy", "", "-", *STRONG[2:], ""], "00" + "1" * 9 + "0", ("empty_wrong", ["Cy"], "item01")),
        (["Cy", *[0] * 12, ""], "0" * 12, ("no_credit", ["Cy"])),
        (["Cy", *STRONG, "absent"], "1" * 11 + "0", ("noted_absent", ["Cy"])),
        (["Cy", *STRONG, 1], "1" * 11 + "0", ("extra", ["Cy"], "Notes")),
        (["Cy", 1, 7, *STRONG[2:], ""], None, ("bad_mark", ["Cy"], "item02")),
        (["Cy", *STRONG[:11], "absent", ""], None, ("bad_mark", ["Cy"], "item12")),
        (["", *STRONG, ""], None, ("nameless", [None])),
    ],
)
def test_a_doubtful_row_is_pointed_out_and_the_others_are_scored(read, row, answers, remark):
    headings = ["Name", *(f"{item} (1)" for item in PAPER), "Notes"]
    found, remarks = read([headings, ["Al", *STRONG, "keen"], ["Bo", *WEAK, "tired"], row])
    assert [marks for *_, marks in found] == ["1" * 11 + "0", "100" * 4, *filter(None, [answers])]
    assert remarks == [remark]


def test_a_fault_in_most_rows_refuses_the_list_and_names_the_students(read):
    with pytest.raises(Refusal) as caught:
        read([["Name", *PAPER], ["Al", 5, *WEAK[1:]], ["Bo", 4, *WEAK[1:]], ["Cy", *WEAK]])
    assert "row 3, Bo, item01: '4' is not a mark from 0 to 1" in caught.value.details


def test_the_pages_name_link_and_print_the_class_and_say_what_to_check(calibration, tmp_path):
    rows = [
        ["No", "Name", *PAPER, "item13", "Total"],
        [1, "Zoë Ng", *WEAK, 1, 4],
        [2, SCRIPT, *STRONG, "", 11],
        [3, "Half Typed", *STRONG[:4]],
        [4, "Al Away", "absent"],
        [5, "Bo Slip", 11, *WEAK[1:], "", 14],
    ]
    done = score(saved(tmp_path / "7b.csv", rows, "cp1252"), calibration, "--out", tmp_path / "out")
    page = (tmp_path / "out" / "class.html").read_text("utf-8")
    for said in (
        "Bo Slip is not scored: “11” under item01 is not a mark from 0 to 1.",
        "Half Typed has 8 empty cells, which count as 0: item05, ",
        "no question “item13”, so what that column has for these students is not counted: Zoë Ng.",
        "Absent, and not scored: Al Away.",
    ):
        assert said in done.stderr
        assert said in text(page)
    links = re.findall(r'<a href="(students/.*?)">(.*?)</a>', section(page, "roster"))
    own = {text(name): text((tmp_path / "out" / unquote(link)).read_text("utf-8")) for link, name in links}
    assert list(own) == ["Zoë Ng", SCRIPT, "Half Typed"]
    assert ["Nothing was entered for 8 questions" in each for each in own.values()] == [False, False, True]
    together = (tmp_path / "out" / "students.html").read_text("utf-8")
    sheets = [text(each) for each in re.findall("<article>(.*?)</article>", together, re.DOTALL)]
    assert all(
        f"Student {name}" in sheet and own[name].endswith(sheet)
        for name, sheet in zip(own, sheets, strict=True)
    )
    assert "<script" not in page + together
    table = score(tmp_path / "7b.csv", calibration, "--format", "csv")
    assert (table.exit_code, table.stdout, "Bo Slip, item01" in table.stderr) == (1, "", True)


def test_a_groups_questions_start_with_those_that_need_only_its_skill(report):
    lessons = text(section(report("--group", "school=North"), "lessons"))
    own = ", ".join([*ITEMS[0:12:3], *ITEMS[12:14]])
    assert f"need only this skill: {own}. Questions that need other skills too: {ITEMS[-1]}." in lessons


@pytest.fixture(scope="module")
def keyed(new_board, tmp_path_factory, small_exam):
    """A calibration whose items have the key G, but for the last, which is marked out of 3."""
    folder, rows = tmp_path_factory.mktemp("keyed"), pl.read_csv(small_exam().responses)
    wrong = pl.Series(["A", "B", "C"] * 200)
    letters = (
        pl.when(pl.col(item) == 1).then(pl.lit("G")).otherwise(wrong).alias(item) for item in PAPER[:-1]
    )
    rows.with_columns(*letters, pl.col(PAPER[-1]) * 3).write_csv(folder / "responses.csv")
    pl.DataFrame({"item": PAPER[::-1], "key": [None, *"G" * 11]}).write_csv(folder / "key.csv")
    (board := new_board()).ingest(folder / "responses.csv", key=folder / "key.csv")
    return exported(board, folder)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_template_has_the_worth_and_not_the_key_and_scores_once_filled_in(keyed, tmp_path, suffix):
    file = tmp_path / f"class{suffix}"
    assert "the answers that they gave (but marks for item12)" in write_template(keyed, file)
    if suffix == ".csv":
        rows = list(csv.reader(file.read_text("utf-8-sig").splitlines()))
    else:
        rows = CalamineWorkbook.from_path(file).get_sheet_by_index(0, load_merged_cells=False).to_python()
        assert b">G<" not in b"".join(map((book := ZipFile(file)).read, book.namelist()))
    assert rows[0] == ["Name", *PAPER, "Notes"]
    assert [rows[1][0], *map(float, rows[1][1:-1]), len(rows)] == ["Out of", *[1] * 11, 3, 2]
    rows += [["Ana", *"gggggaaaaa-", 2, ""], ["Al", *"A" * 11, 3, "guessed"], ["Bo", "absent", *NOTHING]]
    if suffix == ".csv":
        saved(file, rows)
    else:
        xlsxturbo.df_to_xlsx(
            pl.DataFrame([[*map(str, row)] for row in rows[1:]], rows[0], orient="row"), file
        )
    totals = pl.read_csv(score(file, keyed, "--format", "csv").stdout.encode())
    assert totals.select("student_id", "total_score", "max_score").rows() == [("Al", 3, 14), ("Ana", 7, 14)]


@pytest.mark.parametrize(
    "rule", ['blank = "wrong"', 'trailing_blanks = "not_reached"\ncount_as_wrong = ["not_reached"]']
)
def test_an_item_outside_a_students_booklet_is_not_wrong(board, tmp_path, rule):
    given = write_marks(tmp_path, 300)  # each booklet lacks four of twelve items, which are out of 3
    rows = pl.read_csv(given["files"]).with_columns(booklet=pl.Series(["A", "B", "C"] * 100))
    rows = rows.with_columns(pl.when(pl.col("student_id") != 3).then("q8"))
    rows.write_csv(given["files"])
    given["study"].write_text(f"[responses]\n{rule}")
    board.ingest(**given)
    paper, file = exported(board, tmp_path), tmp_path / "class.csv"
    assert "booklet too, as one of a, b, c" in write_template(paper, file)
    assert "booklet" in file.read_text("utf-8-sig").lower()
    rows.head(3).with_columns(pl.col("booklet").str.to_lowercase()).write_csv(file)
    stored = board.sql("select total_score, max_score, theta from knowledge_states where student_id::int < 4")
    assert stored["max_score"].to_list() == [24] * 3
    in_warehouse = board.cli("score", file, "--exam", "small", "--year", 2020, "--format", "csv")
    for done in (score(file, paper, "--format", "csv"), in_warehouse):
        found = pl.read_csv(done.stdout.encode()).select(stored.columns)
        assert found.to_numpy() == pytest.approx(stored.to_numpy(), abs=1e-3)
    for booklets, said in (("ABD", "no known booklet: 3."), ("ABB", "3 (q5)")):
        rows.head(3).with_columns(booklet=pl.Series([*booklets])).write_csv(file)
        assert said in score(file, paper).stderr
