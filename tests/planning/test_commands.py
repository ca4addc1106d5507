import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from cdm_engine import QMatrix, fit_posterior, pool, skill_evidence
from cdm_engine.data.passages import Passages
from cdm_engine.planning import Bank
from tasks.planning.item_pool import CalibratedYear
from tasks.planning.papers import booklets_for
from warehouse.errors import Refusal
from warehouse.readers.tables.drafts import read_draft


def draft_of(tmp_path, text):
    (tmp_path / "draft.csv").write_text(text, "utf-8")
    return read_draft(tmp_path / "draft.csv")


def test_a_draft_has_open_and_locked_cells_and_may_have_an_empty_attribute(tmp_path):
    draft = draft_of(tmp_path, "Item,add,take,new,Notes,Text\nq1,1!,,,,Sum!\nq2,？,0 ！,,,Why?\nq3,0,1,,,\n")
    assert draft.sheet.attributes == ("add", "take", "new")
    assert draft.sheet.entries.tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert draft.is_open.tolist() == [[0, 1, 1], [1, 0, 1], [0, 0, 1]]
    assert draft.is_locked.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_a_blank_among_ticks_is_a_zero(tmp_path):
    assert draft_of(tmp_path, "item,a,b\nq1,x,\nq2,?,x!\n").is_open.tolist() == [[0, 0], [1, 0]]


def test_a_cell_that_means_nothing_is_refused_by_name(tmp_path):
    with pytest.raises(Refusal, match=r"row 3.*maybe"):
        draft_of(tmp_path, "item,a,b\nq1,1,0\nq2,maybe,1\n")


def test_a_proposal_repeats_stores_nothing_and_passes_the_gate(board, small_exam, tmp_path):
    exam, out = small_exam(), tmp_path / "q.csv"
    result = board.cli("propose", exam.responses, "--out", out)
    board.cli("propose", exam.responses, "--out", tmp_path / "again.csv")
    assert pl.read_csv(out).equals(pl.read_csv(exam.qmatrix).rename(lambda name: name.replace("A", "found")))
    assert (tmp_path / "again.html").read_text() == (page := (tmp_path / "q.html").read_text())
    assert page.count("Found by a model") == 3
    assert "Searching with 3 attributes" in result.stderr
    assert not list(board.root.iterdir())
    assert "Valid: 600 students" in board.cli("validate", exam.responses, "--qmatrix", out).stdout


def test_a_proposal_asks_for_one_sitting(board, small_exam, tmp_path):
    (study := tmp_path / "study.toml").write_text('responses = { sitting_column = "term", sitting = "all" }')
    result = board.cli("propose", small_exam().responses, "--study", study, "--out", tmp_path / "q.csv")
    assert "made from one sitting" in result.stderr


def test_the_page_shows_a_drafts_changes_in_chinese_and_its_names_as_text(board, small_exam, tmp_path):
    exam, draft = small_exam(), tmp_path / "draft.csv"
    draft.write_text(
        exam.qmatrix.read_text().replace("A1", "<b>加法").replace("item01,1,0,0", "ITEM01,0,1,0"), "utf-8"
    )
    result = board.cli(
        "propose", exam.responses, "--qmatrix", draft, "--out", tmp_path / "q.csv", "--language", "zh"
    )
    assert "changes to 2 of the draft's 36 cells" in result.stdout
    assert pl.read_csv(tmp_path / "q.csv").equals(pl.read_csv(exam.qmatrix).rename({"A1": "<b>加法"}))
    page = (tmp_path / "q.html").read_text("utf-8")
    assert re.findall(r'"row">(\w+)</th><td class="r wraps">(.*?)</td><td class="r">(\w+)', page) == [
        ("item01", "&lt;b&gt;加法", "增加"),
        ("item01", "A2", "删去"),
    ]


@pytest.mark.parametrize("taken", ["q.csv", "q.html"])
def test_a_proposal_overwrites_a_file_only_when_asked(board, small_exam, tmp_path, taken):
    (tmp_path / taken).write_text("a week's work")
    command = ("propose", small_exam().responses, "--out", tmp_path / "q.csv", "--attributes", 3)
    assert f"{taken} exists already" in board.cli(*command).stderr
    assert (tmp_path / taken).read_text() == "a week's work"
    assert board.cli(*command, "--overwrite").exit_code == 0
    assert "found1" in (tmp_path / taken).read_text()


@pytest.mark.parametrize("taken", ["paper.csv", "paper.anchors.csv", "paper.passages.csv"])
def test_a_blueprint_overwrites_no_file_unasked(published, tmp_path, taken):
    (tmp_path / taken).write_text("a week's work")
    options = ("--exam", "small", "--year", 2020, "--choose", 9, "--out", tmp_path / "paper.csv")
    assert f"{taken} exists already" in published.cli("blueprint", *options).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["a week's work"]


def test_a_qmatrix_learnt_from_noise_gets_no_verdicts_though_it_is_renamed(board, tmp_path):
    """One ability. Its items are split along their strongest residual pattern, as a search would."""
    rng, items = np.random.default_rng(0), [f"q{n}" for n in range(24)]
    answers = rng.normal(size=(1500, 1)) + rng.logistic(size=(1500, 24)) > rng.normal(0, 0.3, 24)
    side = np.linalg.eigh(np.corrcoef(answers.T))[1][:, -2] > 0
    rows = pl.DataFrame(answers.astype(int), items, orient="row")
    rows.with_columns(student_id=pl.format("s{}", pl.int_range(1500))).write_csv(tmp_path / "r.csv")
    unguarded = fit_posterior(rows, QMatrix.of(np.column_stack([side, ~side]), items))
    assert skill_evidence(rows, unguarded).skills_are_distinct
    pl.DataFrame({"item": items, "algebra": 1 * side, "number": 1 * ~side}).write_csv(tmp_path / "q.csv")
    board.ingest(tmp_path / "r.csv", qmatrix=tmp_path / "q.csv")
    assert board.sql("select distinct answers_show, p_value > 0.05 from skill_evidence").rows() == [
        ("one_ability", True)
    ]


def test_a_draft_is_never_overwritten(board, small_exam):
    exam = small_exam()
    result = board.cli("propose", exam.responses, "--qmatrix", exam.qmatrix, "--out", exam.qmatrix)
    assert result.exit_code == 1
    assert "is one of the inputs" in result.stderr


@pytest.fixture(scope="module")
def plan(published, new_board, small_exam, tmp_path_factory):
    """Two years that share item01 to item09. Each has its own item10 to item12."""
    board, anchors = (
        published.copy(tmp_path_factory.mktemp("years") / "warehouse"),
        tmp_path_factory.mktemp("a") / "a.csv",
    )
    anchors.write_text("\n".join(["item", *(f"item0{n}" for n in range(1, 10))]))
    (study := anchors.with_name("study.toml")).write_text('attributes.A2.name = "减法"', "utf-8")
    board.ingest(small_exam(1), year=2021, anchors=anchors, study=study)
    return lambda *options: board.cli("blueprint", "--exam", "small", "--year", 2021, *options)


def test_a_draft_paper_is_forecast_with_its_new_and_its_untested_skills(plan, tmp_path):
    (tmp_path / "paper.csv").write_text(
        "item,A2,A1\nitem01,0,1\nitem04,0,1\nitem07,0,1\nitem02,1,0\nitem03,1,0\nx,1,0\n"
    )
    said = plan("--qmatrix", tmp_path / "paper.csv", "--students", 2000).stdout
    assert "6 items, of which 4 are calibrated" in said
    assert "as many skills: item03, x." in said
    accuracy = float(re.search(r"A1 +3 +(\S+) +Yes", said)[1])
    assert accuracy == pytest.approx(0.95, abs=0.02)  # three items with slips of 0.12 and guesses of 0.15
    assert "\n  减法   3 " in said  # by the board's name, and in line
    assert re.search(r"A3 +0 +\(\S+\) +No", said)


def test_a_paper_is_chosen_from_both_years_and_written_with_its_anchors(plan, tmp_path):
    result = plan("--choose", 14, "--exclude", "ITEM01", "--add", 1, "--out", tmp_path / "paper.csv")
    items, anchors = (
        pl.read_csv(tmp_path / name)["item"].to_list() for name in ("paper.csv", "paper.anchors.csv")
    )
    assert anchors == [f"item{n:02}" for n in range(2, 13)]
    assert items == [*anchors, "item10 (2020)", "item11 (2020)", "item12 (2020)", "new1"]
    assert "Chose 14 of 15 items, worth 14 marks, with 11 anchors" in result.stdout


@pytest.fixture
def passages(monkeypatch):
    """Each year has four passages of three neighbours, named P0 to P3."""
    declared = {f"item{n + 1:02}": f"P{n // 3}" for n in range(12)}
    bank = property(
        lambda year: replace(Bank.of(year.posterior), passages=Passages.among(declared, declared))
    )
    monkeypatch.setattr(CalibratedYear, "bank", bank)


def test_a_paper_is_chosen_in_whole_passages_and_written_with_them(plan, passages, tmp_path):
    said = plan("--choose", 12, "--exclude", "item02", "--out", tmp_path / "paper.csv").stdout
    written = dict(pl.read_csv(tmp_path / "paper.passages.csv").rows())
    assert list(written.values()) == [name for name in ("P1", "P2", "P3", "P3 (2020)") for _ in range(3)]
    assert re.search(r"item10 \(2020\) +2020 .* P3 \(2020\)\n", said)


def test_a_number_that_would_split_a_passage_is_refused_with_the_nearest(plan, passages):
    said = plan("--choose", 10).stderr
    assert "A passage is taken whole, so no paper meets this limit:\n  10 items\n" in said
    assert "have 9 and 12 items" in said


def test_a_draft_may_name_its_passages(plan, tmp_path):
    rows = [
        "item,A1,减法,passage",
        "item01,1,0,",
        "item04,1,0,Bees",
        "item02,0,1,",
        "x,0,1,Bees",
        "y,1,0,Bees",
    ]
    (draft := tmp_path / "paper.csv").write_text("\n".join(rows), "utf-8")
    assert "allows for a passage of 3 items" in plan("--qmatrix", draft, "--passages", draft).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--choose", 9, "--marks", "10-"], "one of them:\n  9 items\n  at least 10 marks (--marks)\n"),
        (
            ["--choose", 9, "--per-skill", "a2=8-"],
            "this limit, since the linked years lack the items:\n  at least 8 items on 减法",
        ),
        (["--choose", 9, "--per-skill", "减法=8-"], "at least 8 items on 减法"),
        (["--choose", 16], "more than the 15 items"),
        (["--choose", 9, "--exclude", "item01,nonesuch"], "no linked year has an item named nonesuch"),
        (["--choose", 9, "--marks", "9-3"], "9-3 is not a range"),
        (["--anchors", 0], "--anchors needs --choose"),
    ],
)
def test_an_impossible_request_is_refused_with_its_cause(plan, options, message):
    result = plan(*options)
    assert result.exit_code
    assert message in result.stderr


def test_a_paper_keeps_its_years_booklets_unless_one_student_could_sit_it(small_exam):
    responses = pl.read_csv(small_exam().responses).drop("student_id").to_numpy().astype(float)
    responses[:300, :4] = responses[300:, 8:] = np.nan
    cohort = pool(responses)
    assert booklets_for(cohort, {f"item{n}" for n in range(1, 10)}).answered.tolist() == [300] * 4 + [
        600
    ] * 4 + [300]
    assert booklets_for(cohort, {f"item{n}" for n in range(3, 11)}) is None
