"""No student's page contradicts itself, SQL or their page of growth, unless it says why."""

import re
from collections import Counter

import polars as pl
import pytest

from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import roster, students
from tasks.reports.pages.students import StudentPages
from tasks.simulation.cohorts import write_reading_exam
from tests.growth import reading as growth
from tests.reports.papers import text
from tests.reports.reading import read_every_page

ONE_MODEL = '[models]\ncandidates = ["GDINA"]\nstarts = 1'
IN_SITTINGS = """
[responses]
sitting_column = "{column}"
sitting = "all"
sitting_order = {order}
[models]
candidates = ["DINA"]
[linking]
anchors = "all"
"""
SITTINGS = {  # the column, its values, and whether to use the Q-matrix
    "two-sittings-sim": ("sitting", ["1", "2"], True),
    "spatial-rotation": ("sitting", ["1", "5"], False),
    "pie/pilot": ("time", ["midway", "end_of_unit"], False),
}


@pytest.fixture(scope="module")
def demo(new_board, tmp_path_factory):
    board, responses = new_board(), write_reading_exam(tmp_path_factory.mktemp("demo"), 3000, seed=2021)
    study = responses.with_name("study.toml")
    study.write_text(f"{study.read_text()}\n{ONE_MODEL}")
    board.ingest(responses, study=study)
    return board


@pytest.fixture
def examined(name, request, board, real_exam, shared_data, tmp_path):
    if name == "demo":
        return request.getfixturevalue("demo")
    if name in ("ecpe", "timss2003"):
        return real_exam(name)
    folder, study = shared_data / name, tmp_path / "study.toml"
    rows, has_qmatrix = pl.read_csv(folder / "responses.csv", infer_schema=False), True
    if name in SITTINGS:
        column, order, has_qmatrix = SITTINGS[name]
        rows = rows.filter(pl.col(column).is_in(order))
        study.write_text(IN_SITTINGS.format(column=column, order=order))
    else:
        rows = rows.head(600)
        study.write_text(f"{ONE_MODEL}\n[pathways]\nresamples = 20\nsplit_half = false")
    rows.write_csv(tmp_path / "responses.csv")
    qmatrix = folder / "qmatrix.csv" if has_qmatrix else None
    board.ingest(tmp_path / "responses.csv", study=study, qmatrix=qmatrix)
    return board


@pytest.mark.parametrize("name", ["demo", "ecpe", "pisa2000-marks", "timss2003", *SITTINGS])
def test_no_page_of_a_sitting_or_of_growth_has_an_unexplained_contradiction(examined, name, tmp_path):
    runs = [
        Results.of(examined.warehouse, run) for run in examined.warehouse.snapshot().runs if run.is_current
    ]
    reasons = sum((read_every_page(examined, results) for results in runs), Counter())
    assert len(runs) == 1 + (name in SITTINGS)
    assert runs[0].order_is_clear or name not in ("demo", "ecpe")
    assert not (runs[0].order_is_clear and name == "timss2003")
    if name not in SITTINGS:
        assert reasons.total() > 20
        return
    check = {"two-sittings-sim": in_skills, "spatial-rotation": in_ability, "pie/pilot": unmeasured}[name]
    check(examined, growth.read_every_page(examined, "small", tmp_path / "pages"))


def in_skills(_, seen):
    assert seen["pages"] == 1000
    assert seen["Not clear what changed"] < 0.06 * 4000 < seen["Held now; not sure whether it is new"]


def in_ability(board, seen):
    assert seen["pages"] == seen["a clear rise"] + seen["a clear fall"] + seen[growth.OPEN] == 350
    # The mean of ten marks rises by 0.42, and the true totals' standard deviation is about 1.7.
    assert board.sql("select change from ability_growth").item() == pytest.approx(0.3, abs=0.1)
    assert "From sitting 1 to sitting 5, ability rose" in board.cli("follow", "--exam", "small").stdout


def unmeasured(board, seen):
    """The sittings have no question in common."""
    assert list(seen) == ["pages"]
    said = " ".join(board.cli("follow", "--exam", "small").stdout.split())
    assert said.count("cannot be measured") == said.count("declare them with --anchors") == 1


def test_the_boards_standard_is_the_reason_only_for_marks_that_fall_short_of_it(demo):
    results = Results.of(demo.warehouse, demo.warehouse.snapshot().current_run("small", 2020))
    vars(results)["borderline_marks"] = 0.75
    pages, shares = StudentPages(results), {True: set(), False: set()}
    for student in students(roster(results).head(1000)):
        page = pages.page(student)
        assert "This level works towards" in page
        for row in map(text, page.partition("Your place")[0].split('<div class="skill">')[1:]):
            if found := re.search(r"Not yet mastered.*questions: (\d+) of (\d+)", row):
                shares["standard of mastery is about 75%" in row].add(int(found[1]) / int(found[2]))
    assert 0.6 <= min(shares[True]) <= max(shares[True]) < 0.75
    assert not any(0.6 <= share < 0.75 for share in shares[False])


def test_no_view_gives_a_verdict_or_advice_on_the_undetermined_skill(demo):
    assert demo.sql("select distinct band from student_mastery where attribute = 'A2'").rows() == [
        ("undetermined",)
    ]
    for view in ("knowledge_states", "pathway_states"):
        assert demo.sql(f"from {view} where next_attribute = 'A2' or splinter_skills like '%A2%'").is_empty()
    for query in ("select level from attribute_levels", "select place from learning_order"):
        assert demo.sql(f"{query} where attribute = 'A2'").item() is None
    assert demo.sql("from levels where attributes like '%A2%'").is_empty()
    assert demo.sql("from prerequisites where is_proposed and 'A2' in (attribute, prerequisite)").is_empty()
    assert demo.sql("from student_mastery where probability is null").is_empty()
