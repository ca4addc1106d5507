"""Item review, against figures computed plainly and against planted faults."""

import numpy as np
import polars as pl
import pytest

from cdm_engine import QMatrix, classify, fit
from tasks.analysis.items.review import DeterminedSkills, review_items
from tasks.intake.scores import cohort_marks
from tasks.reports.contents.results import Results
from tasks.reports.pages.item_review import item_review
from tasks.reports.pages.rendering import render
from tasks.runtime.rows import tables_of
from tasks.runtime.steps import step
from tasks.runtime.stored import Tables
from tasks.study.reports import ReportSettings
from tests.intake.papers import ITEMS, KEY, REQUIRED, as_text, key_rows, letters, rows, scores, with_column
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_MASTERY
from warehouse.schema.inputs import ANSWER_CODES, ITEM_MARKS, PATTERNS, SCRIPTS, STUDENTS
from warehouse.schema.inputs import ITEMS as ITEM_TABLE
from warehouse.schema.item_review import ITEM_OPTIONS, OPTION_CURVES
from warehouse.schema.runs import FINDINGS

RIGHT = scores(600)


@step("Doing without a diagnosis", ATTRIBUTE_MASTERY, PATTERN_MASTERY, when=lambda _: False)
def undiagnosed():
    yield from ()


@pytest.fixture
def reviewed(staged, tmp_path):
    """The run's folder, after a review with no Q-matrix."""

    def review(table, key=None, **settings):
        files = {"r.csv": table, "key.csv": key}
        for name, content in files.items():
            if isinstance(content, list):
                (tmp_path / name).write_text(as_text(content))
                files[name] = tmp_path / name
        return staged(
            files["r.csv"], [undiagnosed, review_items], key=files["key.csv"], responses=settings
        ).folder

    return review


def options_of(folder, item):
    return {row["option"]: row for row in folder.read(ITEM_OPTIONS).filter(item=item).to_dicts()}


def flags(folder):
    found = folder.read(FINDINGS).filter(step="review_items")
    return found.select("subject", "code").rows()


def test_shares_and_correlations_are_the_weighted_ones(reviewed):
    cells, weights = letters(RIGHT), np.random.default_rng(0).uniform(0.2, 3, 600).round(2)
    cells[:30, 0] = ""
    right = cells == KEY
    folder = reviewed(with_column(rows(cells), "w", weights), key_rows(), weight="w")
    options = options_of(folder, "item01")
    assert [*options] == [*"ABCD", "(none)"]
    for name, row in options.items():
        chose = cells[:, 0] == ("" if name == "(none)" else name)
        covariance = np.cov(chose, right[:, 1:].sum(axis=1), aweights=weights)
        assert row["share"] == pytest.approx(np.average(chose, weights=weights))
        assert row["correlation"] == pytest.approx(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))
        assert (row["is_key"], row["students"]) == (name == KEY[0], chose.sum())
    curves = folder.read(OPTION_CURVES)
    assert np.allclose(curves.group_by("item", "score_group").agg(pl.sum("share"))["share"], 1)
    rising = curves.filter(item="item01", option=KEY[0])["share"]
    assert len(rising) == 5
    assert rising.is_sorted()
    assert flags(folder) == []


def test_marks_and_combinations_are_options_too(reviewed):
    cells = letters(RIGHT).astype(object)
    cells[:, 0] = 1.5 * (RIGHT[:, 0] + RIGHT[:, 1])
    cells[:, 1] = np.where(RIGHT[:, 1], ["c,a", "AC"] * 300, ["A", "ABC", "D"] * 200)
    folder = reviewed(rows(cells), key_rows(["", "AC", *KEY[2:]]), ordered=[])
    assert {name: row["is_key"] for name, row in options_of(folder, "item01").items()} == {
        "0": False,
        "1.5": False,
        "3": True,
    }
    assert [*options_of(folder, "item02")] == ["A", "D", "AC", "ABC"]
    assert options_of(folder, "item02")["AC"]["share"] == pytest.approx(RIGHT[:, 1].mean())


def test_a_rare_written_answer_is_never_named_and_a_rare_option_is(reviewed):
    cells = letters(RIGHT).astype(object)
    cells[:, 0] = np.where(RIGHT[:, 0], "Paris", "Lyon")
    cells[:9, 0], cells[9, 0], cells[10, 0], cells[0, 1] = "I am Ann Lee", "b", "Lutetia", "E"
    folder = reviewed(rows(cells), key_rows(["Paris|Lutetia", *KEY[1:]]))
    written = options_of(folder, "item01")
    assert [*written] == ["Lyon", "Paris", "(other)", "(other right)"]
    assert (written["(other)"]["students"], written["(other right)"]["is_key"]) == (10, True)
    assert options_of(folder, "item02")["E"]["students"] == 1


def test_booklets_with_different_keys_are_reviewed_apart(reviewed):
    cells = letters(RIGHT)
    cells[::2, 0] = np.char.translate(cells[::2, 0], str.maketrans("DA", "AD"))
    key = [["booklet", "item", "key"]]
    key += [[name, *each] for name, own in (("1", ["A", *KEY[1:]]), ("2", KEY)) for each in key_rows(own)[1:]]
    options = reviewed(with_column(rows(cells), "booklet", [1, 2] * 300), key).read(ITEM_OPTIONS)
    keys = options.filter("is_key").select("item", "booklet", "option").rows()
    assert keys[:3] == [("item01", "1", "A"), ("item01", "2", "D"), ("item02", None, "B")]


@pytest.fixture
def flawed(reviewed):
    """On item03 the strongest prefer B to the key, A. On item05 nobody chooses C."""
    cells, total = letters(RIGHT), RIGHT.sum(axis=1)
    cells[:, 2] = np.select([total >= 17, total >= 11], ["B", "A"], ["C", "D"] * 300)
    cells[cells[:, 4] == "C", 4] = "A"
    return reviewed(rows(cells), key_rows())


def test_a_distractor_that_beats_its_key_and_an_unused_option_are_flagged(flawed):
    assert flags(flawed) == [("item03", "key.distractor_beats"), ("item05", "items.unused_options")]
    assert options_of(flawed, "item05")["C"]["share"] == 0


@pytest.mark.parametrize(("language", "told"), [("en", "2 questions need a look"), ("zh", "有 2 道题")])
def test_the_report_shows_flagged_items_first_with_their_figures(flawed, language, told):
    results = Results(None, Tables(flawed), {}, ReportSettings(language=language), language)
    review = item_review(results)
    assert [item.label for item in review[:3]] == ["item03", "item05", "item01"]
    page = render("technical/options.html", results, review=review)
    assert told in page
    assert page.count("<svg") == page.count("<table") == 20
    assert f">{options_of(flawed, 'item03')['B']['share']:.0%}<" in page


def test_a_wrong_option_points_to_the_skill_whose_lack_leads_to_it(reviewed):
    rng, names = np.random.default_rng(0), ["A1", "A2", "A3"]
    is_held = rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 3)) > -0.3
    right = (rng.random((3000, 20)) < np.where(~is_held @ REQUIRED.T, 0.15, 0.9)).astype(int)
    cells = letters(right)
    is_lured = (right[:, 3] == 0) & (rng.random(3000) < 0.6)  # item04 needs A1 and A2, and its key is C
    cells[is_lured & ~is_held[:, 0] & is_held[:, 1], 3] = "A"
    cells[is_lured & is_held[:, 0] & ~is_held[:, 1], 3] = "B"
    read = reviewed(rows(cells), key_rows()).read
    marks = cohort_marks(read(PATTERNS), read(ITEM_TABLE), read(ITEM_MARKS))
    patterns = marks.pooled(ITEMS)
    mastery = classify(patterns, fit(patterns, QMatrix.of(REQUIRED, ITEMS), "DINA", starts=1)).mastery
    skills = DeterminedSkills(names, 1 - mastery, {"item01": 0})
    outputs = review_items(read(SCRIPTS).lazy(), read(ANSWER_CODES), read(STUDENTS).lazy(), marks, skills)
    pointing = dict(tables_of(outputs))[ITEM_OPTIONS].drop_nulls("missing_attribute")
    assert pointing.select("item", "option", "missing_attribute").rows() == [
        *(("item01", option, "A1") for option in "ABC"),
        ("item04", "A", "A1"),
        ("item04", "B", "A2"),
    ]
    lacking = pointing.filter(item="item04", option="A")["lacking_share"].item()
    assert lacking == pytest.approx(1 - is_held[cells[:, 3] == "A", 0].mean(), abs=0.03)


def test_item_17_of_homeostasis_is_the_one_whose_distractor_beats_its_key(reviewed, shared_data):
    folder = shared_data / "homeostasis-letters"
    found = flags(reviewed(folder / "responses.csv", folder / "key.csv"))
    assert [item for item, code in found if code == "key.distractor_beats"] == ["Item 17"]
