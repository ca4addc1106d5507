"""One exam with passages, ingested with and without them."""

import io

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from tasks.intake.scores import passages_of, pooled
from tasks.reports.contents.results import Results
from tasks.reports.pages.technical import technical_report
from tasks.reports.terminal.summary import summary
from tasks.runtime.stored import StoredRun
from warehouse.schema.inputs import ITEMS

NAMES = [f"q{n:02}" for n in range(22)]
SKILLS = np.repeat([0, 1, 2], [9, 9, 4])  # the third is a passage, and no more
DECLARED = {"q02": "Stem", "q03": "Stem"} | dict.fromkeys(NAMES[18:], "Bees")
STUDENTS = 800


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("passages"), np.random.default_rng(0)
    is_held = rng.normal(size=(STUDENTS, 1)) * 1.5 + rng.normal(size=(STUDENTS, 3)) > 0
    logits = np.where(is_held[:, SKILLS], 1.4, -1.4)
    logits[:, 2:4] += 4 * rng.normal(size=(STUDENTS, 1))
    marks = pl.DataFrame((rng.random(logits.shape) < expit(logits)).astype(int), NAMES, orient="row")
    tables = {
        "responses": marks.with_row_index("student_id"),
        # In another order than the paper's, which must not change who is whose neighbour
        "qmatrix": pl.DataFrame({"item": NAMES} | {f"S{k}": 1 * (k == SKILLS) for k in range(3)}).sample(
            fraction=1, shuffle=True, seed=0
        ),
        "passages": pl.DataFrame({"item": [*DECLARED], "passage": [*DECLARED.values()]}),
    }
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    (folder / "study.toml").write_text('[models]\ncandidates = ["GDINA"]\n')
    return {file.stem: file for file in folder.iterdir()}


@pytest.fixture(scope="module")
def board(new_board, files):
    """The run with the passages is current. The same files were then ingested without them."""
    board = new_board()
    for passages in (files["passages"], None):
        board.ingest(files["responses"], qmatrix=files["qmatrix"], study=files["study"], passages=passages)
    return board


@pytest.fixture(scope="module")
def current(board):
    return board.warehouse.snapshot().require_current("small", 2020)


@pytest.fixture(scope="module")
def held(board):
    [run] = [run for run in board.warehouse.snapshot().runs_of("small") if not run.is_current]
    return run


def test_the_view_gives_each_passages_size_and_effect(board):
    rows = {name: own for name, *own in board.sql("select passage, items, effect from passages").rows()}
    assert {name: size for name, (size, _) in rows.items()} == {"Stem": 2, "Bees": 4}
    assert rows["Stem"][1] > 1.5


def test_alpha_counts_a_passage_as_one_part(board, files):
    marks = pl.read_csv(files["responses"]).select(NAMES).to_numpy()
    parts = np.add.reduceat(marks, [0, 1, 2, *range(4, 19)], axis=1)
    alpha = 18 / 17 * (1 - parts.var(axis=0).sum() / marks.sum(axis=1).var())
    assert board.sql("from reliability")["cronbach_alpha"].item() == pytest.approx(alpha)


def test_a_skill_that_is_only_a_passage_has_no_verdicts_and_that_reason(board):
    rows = board.sql("select attribute, is_determined, limitation from attributes order by 1")
    assert rows["is_determined"].to_list() == [True, True, False]
    assert "cannot be told from that passage" in rows["limitation"][2]
    assert (
        board.sql("select distinct band from student_mastery where attribute = 'S2'").item() == "undetermined"
    )
    codes = set(board.sql("from findings")["code"])
    assert "skills.only_passages" in codes
    assert not codes & {"skills.undetermined", "skills.may_be_passages", "fit.undeclared_passages"}


@pytest.mark.parametrize(
    ("language", "phrases"),
    [
        ("en", ["<h3>Passages</h3>", ">Stem<", "No more than a passage, and so without verdicts: S2."]),
        ("zh", ["<h3>共用材料</h3>", "只对应一篇材料，因此不作结论：S2。"]),
    ],
)
def test_the_technical_report_shows_the_passages(board, current, language, phrases):
    page = technical_report(Results.of(board.warehouse, current, language), board.warehouse)
    assert [phrase for phrase in phrases if phrase not in page] == []


def test_a_run_that_lacks_the_current_runs_passages_is_held(held):
    assert "passages" in held.hold_reason


def test_the_summary_starts_with_the_lines_to_add_and_doubts_skills_that_are_runs(board, held):
    text = summary(board.warehouse, held.run_id)
    assert text.splitlines()[1].startswith("  Passages These neighbouring items")
    assert "\nitem,passage\nq02,q02-q03\nq03,q02-q03\n  Cohort" in text
    assert "Each skill is just a run of neighbouring questions" in text


def test_a_stored_run_and_its_calibration_keep_the_passages(board, current, files, staged, tmp_path):
    assert StoredRun(board.warehouse.folder(current)).derive(pooled).passages == DECLARED
    board.cli("export", "calibration", "--out", file := tmp_path / "paper.zip")
    assert passages_of(staged(files["responses"], calibration=file).work.inputs.read(ITEMS)) == DECLARED
    scored = board.cli("score", files["responses"], "--calibration", file, "--format", "csv").stdout
    errors = pl.read_csv(io.StringIO(scored), schema_overrides={"student_id": pl.String})["theta_se"]
    stored = board.sql("select theta_se from knowledge_states order by student_id")["theta_se"]
    assert errors.to_list() == pytest.approx(stored.to_list())
