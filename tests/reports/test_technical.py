import html
import re
import shutil

import numpy as np
import polars as pl
import pytest

from tasks.analysis.statistics.precision import (
    SCORE_SUMMARY,
    conditional_error,
    stored_summary,
    summarise_scores,
)
from tasks.intake.opening import name_run
from tasks.runtime.stored import StoredRun
from tasks.study import Study
from tests.reports.papers import section, text, write_paper
from tests.store.make_format_fixture import extract


@pytest.fixture(scope="module")
def page(report):
    return report("--technical")


def stored(board):
    return StoredRun(board.warehouse.folder(board.warehouse.snapshot().current_run("odd", 2020)))


@pytest.fixture(scope="module")
def scores(odd):
    return stored_summary(stored(odd))


@pytest.mark.parametrize("ability", [-1.5, 0, 1.5])
@pytest.mark.parametrize("tops", [[1] * 30, [1, 2, 4] * 10])
def test_the_conditional_error_is_the_true_one_among_students_of_one_total(ability, tops):
    rng = np.random.default_rng(0)
    chances = 1 / (1 + np.exp(np.linspace(-1.5, 1.5, 30) - rng.normal(size=(40_000, 1))))
    marks, at = (
        rng.binomial(tops, chances).astype(float),
        1 / (1 + np.exp(np.linspace(-1.5, 1.5, 30) - ability)),
    )
    own = marks[marks.sum(axis=1) == round(at @ tops)]
    truth = np.sqrt((at * (1 - at)) @ tops)
    assert conditional_error(own, np.ones(len(own)), len(own)) == pytest.approx(truth, rel=0.05)


def test_the_distribution_is_that_of_sql_and_shows_no_band_of_a_few_students(odd, scores, page):
    totals, bands = odd.sql("from knowledge_states where year = 2020")["total_score"], scores.bands
    assert [band.students for band in bands] == [totals.is_between(b.low, b.high).sum() for b in bands]
    assert sum(band.students for band in bands) == 1200
    assert min(band.students for band in bands) >= 10
    summary = f"total is {totals.mean():.2f}, with a standard deviation of {totals.std(ddof=0):.2f}"
    assert summary in text(section(page, "distribution"))


def test_the_summary_is_stored_and_a_run_without_one_gives_the_same(odd, scores):
    assert stored(odd).folder.has_attachment(SCORE_SUMMARY.file())
    assert stored(odd).derive(summarise_scores) == scores


def test_the_cohorts_row_agrees_with_the_stored_reliabilities(odd, scores):
    own, where = scores.cohort, "where year = 2020"
    assert own.alpha == pytest.approx(odd.sql(f"from reliability {where}")["cronbach_alpha"].item())
    assert list(own.accuracies.values())[:3] == pytest.approx(
        odd.sql(f"from attribute_reliability {where}")["accuracy"].to_list()[:3], abs=0.005
    )


def test_a_groups_alpha_is_that_of_its_own_answers_and_a_hidden_group_has_none(odd, page):
    marks = (
        odd.sql(
            "select student_id, item, score from responses join students using (year, student_id) "
            "where year = 2020 and school = 'North'"
        )
        .pivot("item", index="student_id")
        .drop("student_id")
    )
    covariances = marks.to_pandas().cov().to_numpy()
    alpha = 15 / 14 * (1 - np.trace(covariances) / covariances.sum())
    shown = text(section(page, "precision"))
    assert float(re.search(r"North 390 \S+ \S+ (\S+)", shown)[1]) == pytest.approx(alpha, abs=0.01)
    assert "Groups not shown: 2" in shown
    assert not re.search("Tiny|Small", page)


def test_the_eigenvalues_are_those_of_the_items_correlations(odd, scores):
    marks = odd.sql("select student_id, item, score from responses where year = 2020").pivot(
        "item", index="student_id"
    )
    values = np.linalg.eigvalsh(marks.select(pl.exclude("student_id")).to_pandas().corr())[::-1]
    assert scores.spectrum.values == pytest.approx(values[:4], abs=0.02)


def test_its_study_file_and_command_give_the_same_run(odd, page, tmp_path):
    write_paper(tmp_path, 2020)
    for role in ("responses", "qmatrix"):
        shutil.move(tmp_path / f"{role}.csv", tmp_path / role)
    (tmp_path / "study.toml").write_text(
        html.unescape(re.search('id="study">(.*?)</pre>', page, re.DOTALL)[1])
    )
    run, checksums, _ = name_run(
        "odd", 2020, tmp_path / "responses", Study.load(tmp_path / "study.toml"), tmp_path
    )
    shown = text(section(page, "reproduce"))
    assert f"Run {run.run_id} was computed" in shown
    assert all(f"{role} {checksum}" in shown for role, checksum in checksums.items())
    assert "cogpath ingest responses --exam odd --year 2020 --study study.toml" in shown


def test_linking_gives_each_anchor_and_compares_no_unlinked_years(report, page):
    assert "Linked by anchors Anchors: 12." in text(section(page, "linking"))
    unlinked = section(report("--technical", year=2022), "linking")
    assert "Not linked" in unlinked
    assert "Change, in points" not in unlinked


def test_it_needs_no_qmatrix(report, marked):
    shown = text(report("--technical", board=marked, exam="small"))
    for part in (
        "different booklets",
        "q1 3 0, 1, 2, 3 600",
        "North 400",
        "no Q-matrix was given",
        "Answers to each",
    ):
        assert part in shown


def test_a_run_from_the_first_release_has_one_that_says_what_it_lacks(report, new_board, tmp_path):
    old = new_board(extract("1-full", tmp_path))
    shown = text(report("--technical", "--language", "en", board=old, exam="science", year=2021))
    assert "was computed by cogpath 0.1.0" in shown
    assert "no test of whether the skills are distinct" in shown
    assert "Linked: the same paper" in shown
