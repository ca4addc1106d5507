import re
from zipfile import ZipFile

import numpy as np
import pytest

from cdm_engine import QMatrix, Truth
from cdm_engine.data.states import parse_states
from tasks.reports.pages.bundles import file_stems
from tasks.simulation.cohorts import write_cohort
from tests.reports.papers import CLIMBER, FORMULA, NAMES, ODD_IDS, QUICK, SCRIPT, section, text

BANDS = {"mastery": "Mastered", "partial": "Not clear yet", "non-mastery": "Not yet mastered"}
COHORT = ("report", "--exam", "odd", "--year", 2020)


@pytest.fixture(scope="module")
def bundles(odd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles") / "out"
    result = odd.cli(*COHORT, "--each", "student", "--by", "school", "--out", folder)
    assert "Wrote 1,200 reports" in result.stdout
    return folder


@pytest.fixture(scope="module")
def pages(bundles):
    """By student id."""
    found = []
    for file in bundles.iterdir():
        with ZipFile(file) as bundle:
            found += [bundle.read(name).decode() for name in bundle.namelist()]
    return {text(re.search("Student <b>(.*?)</b>", page)[1]): page for page in found}


@pytest.fixture(scope="module")
def states(odd):
    return odd.sql(
        "from knowledge_states join students using (student_id, year) where year = 2020"
    ).to_dicts()


def test_every_students_score_level_and_next_attribute_are_those_of_sql(pages, states):
    assert len(pages) == len(states)
    for row in states:
        shown, level = text(pages[row["student_id"]]), ["Low", SCRIPT, "High"][row["ability_level"] - 1]
        answered = 11 if "pupil-1160" <= row["student_id"] <= "pupil-1199" else 15
        assert f"Total score {row['total_score']:g} / {answered} Your level {level}" in shown
        advice = f"What to learn next {NAMES.get(row['next_attribute'], 'You')}"
        assert (advice in shown) != row["is_misfit"]
        assert ("an unusual pattern" in shown) == row["is_misfit"]


def test_every_bar_and_radar_corner_is_that_of_sql(odd, pages):
    rows = odd.sql("from student_mastery where year = 2020 and attribute = 'A1' and band <> 'undetermined'")
    for student, probability, band in rows.select("student_id", "probability", "band").iter_rows():
        chance = {"0%": "<1%", "100%": ">99%"}.get(f"{probability:.0%}", f"{probability:.0%}")
        assert f"A1 {SCRIPT} {BANDS[band]} · {chance}" in text(pages[student])
    top_corner = re.search(r'class="shape" points="0,(-?\d+) ', pages["007"])[1]
    assert -int(top_corner) == round(100 * rows.filter(student_id="007")["probability"].item())


def test_an_undetermined_attribute_gets_no_verdict(pages, states):
    for row in states:
        shown = text(pages[row["student_id"]])
        assert f"A4 {FORMULA} ? Cannot be determined About A4." in shown
    assert not any("A4" in (row["next_attribute"], row["splinter_skills"]) for row in states)


def test_an_attribute_that_only_the_design_leaves_in_doubt_gets_a_verdict(board, report, tmp_path):
    """A2 is never measured without A1, but it helps on those items even without A1, so the answers tell."""
    q, states = parse_states(["10"] * 5 + ["11"] * 5), parse_states(["00", "10", "01", "11"])
    success = np.where(q[:, 1:], [0.1, 0.3, 0.7, 0.95], [0.1, 0.9, 0.1, 0.9])
    responses = write_cohort(tmp_path, Truth(QMatrix.of(q), states, np.full(4, 0.25), success), 2000, seed=0)
    (tmp_path / "study.toml").write_text(QUICK)
    board.ingest(responses, "told", qmatrix=tmp_path / "qmatrix.csv", study=tmp_path / "study.toml")
    assert board.sql("from attributes")["never_without"].to_list() == [None, "A1"]
    student = board.sql("from students")["student_id"][0]
    for options in ([], ["--student", student]):
        assert "Cannot be determined" not in text(report(*options, board=board, exam="told"))


def test_an_attribute_missing_from_a_students_booklet_gets_no_verdict(pages):
    assert f"{NAMES['A3']} ? Not tested" in text(pages["pupil-1199"])
    assert "Not tested" not in text(pages["pupil-1159"])


def test_the_next_attribute_comes_with_its_items_and_the_students_answers(odd, pages, states):
    student = next(row["student_id"] for row in states if row["next_attribute"] == "A2")
    scores = odd.sql(
        "from responses join qmatrix using (year, item) "
        "where year = 2020 and attribute = 'A2' and is_required order by item"
    ).filter(student_id=student)
    marks = [f"{item} {'✓' if score else '✗'}" for item, score in scores.select("item", "score").iter_rows()]
    assert len(marks) == 4
    assert " ".join(marks) in text(pages[student])


def test_a_report_names_one_student_and_carries_the_boards_words(pages, report):
    assert all(set(re.findall(r"pupil-\d+", page)) <= {student} for student, page in pages.items())
    assert not any("<script" in page or "<img" in page for page in pages.values())
    assert report("--student", SCRIPT) == pages[SCRIPT]
    assert "How they will be used Only for planning lessons." in text(pages["007"])


def test_the_report_can_be_in_chinese(report):
    shown = text(report("--student", "007", "--language", "zh"))
    assert "下一步学什么" in shown
    assert "无法判定" in shown


def test_bundles_are_by_school_private_and_safely_named(bundles):
    assert [path.name for path in bundles.parent.iterdir()] == ["out"]
    assert bundles.stat().st_mode & 0o077 == 0
    with ZipFile(bundles / "Tiny.zip") as tiny:
        assert len(tiny.namelist()) == 4
        names = [*tiny.namelist(), *(file.name for file in bundles.iterdir())]
    assert len(names) == 9
    assert all(re.fullmatch(r"[\w~-]+\.(html|zip)", name) for name in names)


def test_file_names_stay_distinct_where_case_is_ignored():
    keys = [(name,) for name in (*ODD_IDS, "__1_1", "none", None, "NUL")] + [("a-b", "c"), ("a", "b-c")]
    stems = file_stems(keys)
    assert len({stem.casefold() for stem in stems}) == len(keys)
    assert {"007", "学生甲"} <= set(stems)
    assert "NUL" not in stems


def test_students_with_one_score_and_different_states_stand_side_by_side(report, states):
    shown = text(report("--score", 7))
    chosen = [row for row in states if f"Student {row['student_id']} " in shown]
    assert {row["total_score"] for row in chosen} == {7}
    assert len({row["state"][:3] for row in chosen}) == len(chosen) == 3


def test_the_side_by_side_page_addresses_the_teacher(report):
    shown = text(report("--student", "007", "--student", "pupil-1199", "--student", "pupil-0011"))
    assert "What to teach next" in shown
    assert not re.search(r"\byour?\b", shown, re.IGNORECASE)


def test_the_radar_is_labelled_with_names(pages):
    labels = text(re.search("<svg.*</svg>", pages["007"], re.DOTALL)[0])
    assert SCRIPT in labels
    assert "Costs $5 & $6" in labels


def test_a_schools_list_has_each_student_once_in_order_with_their_verdicts(odd, report, states):
    roster = section(report("--group", "school=North"), "roster")
    rows = dict(re.findall(r'<th scope="row">([^<]*)(.*?)</tr>', roster))
    members = [row for row in states if row["school"] == "North" and row["student_id"].startswith("pupil")]
    assert [each for each in rows if each.startswith("pupil")] == sorted(row["student_id"] for row in members)
    order = odd.sql("from learning_order where year = 2020 and place > 0 order by place")[
        "attribute"
    ].to_list()
    bands = odd.sql("select student_id || attribute, band from student_mastery where year = 2020")
    bands = dict(bands.rows())
    for row in members:
        for name, cell in zip(order, rows[row["student_id"]].split('<td class="c')[1:], strict=False):
            assert ("What to teach next" in cell) == (name == row["next_attribute"])
            band = bands[row["student_id"] + name]
            assert f'aria-label="{BANDS[band]}' in cell if band in BANDS else "mark" not in cell


def test_ids_that_are_numbers_are_listed_as_they_are_counted(report, marked):
    roster = section(report("--group", "school=North", board=marked, exam="small"), "roster")
    assert re.findall(r'<th scope="row">(\d+)', roster) == [str(n) for n in range(1, 401)]


def test_a_class_report_groups_its_own_students_by_next_attribute(report, states):
    page = report("--group", "school=North", "--group", "class=a")
    members = [row for row in states if (row["school"], row["class"]) == ("North", "a")]
    assert set(re.findall(r"pupil-\d+", page)) == {row["student_id"] for row in members}
    for card in page.partition("</section>")[0].split('class="card long"')[1:]:
        attribute = text(card.partition("<h3>")[2]).split()[0]
        needing = {
            row["student_id"]
            for row in members
            if (row["next_attribute"] or ("Talk" if row["is_misfit"] else "Ready")) == attribute
        }
        assert set(re.findall(r"pupil-\d+", card)) == needing != set()


def test_a_school_gets_its_stored_estimates_unless_it_is_hidden(odd, tmp_path):
    assert (
        "Wrote 5 reports" in odd.cli(*COHORT, "--each", "group", "--by", "school", "--out", tmp_path).stdout
    )
    north = odd.sql("from group_mastery where year = 2020 and group_name = 'North' and attribute = 'A1'")
    assert f"About A1. {north['mastery'].item():.1%}" in text((tmp_path / "North.html").read_text("utf-8"))
    cohort = odd.sql("from attribute_mastery where year = 2020 and attribute = 'A1'")["mastery"].item()
    assert f"Cohort: {cohort:.1%}" in text((tmp_path / "North.html").read_text("utf-8"))
    for hidden in ("Tiny", "Small"):
        shown = text((tmp_path / f"{hidden}.html").read_text("utf-8"))
        assert "There are no estimates for this group" in shown
        assert "%" not in shown


def test_an_erased_student_is_in_no_stored_report_and_gets_no_new_one(odd, tmp_path):
    board = odd.copy(tmp_path / "copy")
    assert board.cli("erase", "--student", "pupil-0100", "--yes").exit_code == 0
    assert not any(b"pupil-0100" in file.read_bytes() for file in board.root.rglob("*.html"))
    assert board.cli(*COHORT, "--student", "pupil-0100", "--out", tmp_path / "x.html").exit_code == 1
    assert "1,199 reports" in board.cli(*COHORT, "--each", "student", "--out", tmp_path / "all").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--student", "7"], "no such student"),
        (["--student", "007", "--group", "school=North"], "no such student"),
        (["--group", "town=North"], "Its groups are school"),
        (["--group", "school=Nowhere"], "No student has that school"),
        (["--group", CLIMBER], "as in school=North"),
        (["--score", "99"], "Fewer than two students"),
        (["--each", "group"], "--by school"),
        (["--by", "school"], "--by goes with --each"),
        (["--student", "007", "--trend"], "Give one of"),
        (["--technical", "--group", "school=North"], "Give one of"),
        (["--year", "1999"], "has no current run"),
        (["--language", "fr"], "no catalogue for fr, only for en"),
    ],
)
def test_a_wrong_request_is_explained_and_writes_nothing(odd, tmp_path, options, message):
    result = odd.cli(*COHORT, *options, "--out", tmp_path / ("out" if "--each" in options else "out.html"))
    assert result.exit_code != 0
    assert message in result.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["x.docx", "x.pdf", "x.xlsx"])
@pytest.mark.parametrize("options", [[], ["--technical"], ["--each", "student"]])
def test_a_name_that_promises_another_format_is_refused(odd, tmp_path, name, options):
    assert odd.cli(*COHORT, *options, "--out", tmp_path / name).exit_code == 2
    assert not any(tmp_path.iterdir())


def test_reports_go_neither_into_the_warehouse_nor_among_old_ones(odd, bundles):
    assert "outlive an erasure" in odd.cli(*COHORT, "--student", "007", "--out", odd.root / "x.html").stderr
    assert "Name a new folder" in odd.cli(*COHORT, "--each", "student", "--out", bundles).stderr
