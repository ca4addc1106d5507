"""A calibration as one file, in a teacher's hands."""

import json
import zipfile

import numpy as np
import polars as pl
import pytest

import cdm_engine
from tests.boards import cogpath
from tests.shortcuts import brief_chains
from warehouse.errors import Refusal

STUDY = '[responses]\ngroups = ["school"]\nweight = "weight"\n'


def as_letters(items):
    def edit(rows):
        wrong = pl.Series(np.random.default_rng(0).choice(list("ACD"), rows.height))
        letters = [
            pl.when(pl.col(item) == 1).then(pl.lit("B")).otherwise(wrong).alias(item) for item in items
        ]
        return rows.with_columns(*letters, student_id=pl.format("pupil-{}", "student_id"), weight=2)

    return edit


@pytest.fixture(scope="module")
def files(papers):
    files = papers.files(papers.truth(), 5, 1000, STUDY, edit=as_letters(papers.items))
    key = files["qmatrix"].with_name("key.csv")
    pl.DataFrame({"item": papers.items, "key": "B"}).write_csv(key)
    return files | {"key": key}


@pytest.fixture(scope="module")
def released(new_board, files):
    board = new_board(shortcuts=[brief_chains])
    board.ingest(**files)
    return board


@pytest.fixture(scope="module")
def calibration(released, tmp_path_factory):
    file = tmp_path_factory.mktemp("teacher") / "small.zip"
    assert "has the answer key" in released.cli("export", "calibration", "--out", file).stdout
    return file


@pytest.fixture(scope="module")
def classroom(files, papers, calibration):
    file = calibration.with_name("class.csv")
    pl.read_csv(files["files"]).head(30).select("student_id", *papers.items).write_csv(file)
    return file


def test_it_alone_gives_a_class_its_released_results(released, calibration, classroom):
    rows = json.loads(cogpath("score", classroom, "--calibration", calibration, "--format", "json").stdout)
    expected = released.sql("select * exclude (exam, year, run_id) from knowledge_states").rows_by_key(
        "student_id", named=True, include_key=True, unique=True
    )
    assert len(rows) == 30
    for row in rows:
        own = expected[row["student_id"]]
        assert {name: row[name] for name in own} == pytest.approx(own)


def test_it_alone_gives_class_and_student_reports(calibration, classroom, tmp_path):
    assert cogpath("score", classroom, "--calibration", calibration, "--out", tmp_path / "7b").exit_code == 0
    ids, page = pl.read_csv(classroom)["student_id"], (tmp_path / "7b" / "class.html").read_text()
    assert all(each in page for each in ids)
    assert {file.stem for file in (tmp_path / "7b" / "students").iterdir()} == set(ids)


def test_it_is_small_and_names_no_student_or_school(calibration, files, tmp_path):
    zipfile.ZipFile(calibration).extractall(tmp_path)
    names = pl.read_csv(files["files"]).select("student_id", "school").unpivot()["value"].unique()
    texts = [pl.read_parquet(file).write_json() for file in tmp_path.glob("*.parquet")]
    texts += [file.read_text() for file in tmp_path.glob("*.json")]
    assert not pl.Series(texts).str.contains_any(names.to_list()).any()
    assert calibration.stat().st_size < 200_000


def test_the_engine_loads_it(released, calibration, files, papers):
    marks = pl.read_csv(files["files"]).sort("student_id").select(pl.col(papers.items) == "B")
    posterior, ability = cdm_engine.load_calibration(calibration)
    stored = released.sql("select state, theta from knowledge_states order by student_id")
    assert list(cdm_engine.classify(marks, posterior).labels) == stored["state"].to_list()
    np.testing.assert_allclose(ability.abilities(marks).theta, stored["theta"], atol=1e-6)


@pytest.mark.parametrize("place", [0.1, 0.5, 0.9])
def test_a_damaged_one_is_refused(calibration, classroom, tmp_path, place):
    content = calibration.read_bytes()
    at = int(place * len(content))
    for damaged in (content[:at], content[:at] + bytes(300) + content[at + 300 :]):
        (tmp_path / "damaged.zip").write_bytes(damaged)
        assert "is damaged" in cogpath("score", classroom, "--calibration", tmp_path / "damaged.zip").stderr


def test_answers_to_another_paper_are_refused(calibration, classroom, tmp_path):
    pl.read_csv(classroom).drop("item07").write_csv(tmp_path / "other.csv")
    assert "item07" in cogpath("score", tmp_path / "other.csv", "--calibration", calibration).stderr


def test_a_weaker_cohort_is_published_on_it(released, calibration, papers, board):
    weaker = papers.truth(-0.5)
    files = papers.files(weaker, 6, 1000, edit=as_letters(papers.items))
    board.ingest(files["files"], year=2021, study=files["study"], calibration=calibration)
    mastery = board.sql("select mastery from attribute_mastery order by attribute")["mastery"]
    np.testing.assert_allclose(mastery, weaker.shares @ weaker.states, atol=0.05)
    for query in ("select theta_from from levels order by level", "from attributes select attribute"):
        assert board.sql(query).equals(released.sql(query))
    assert (
        board.sql("select standard_run_id from runs").item() == released.sql("select run_id from runs").item()
    )
    assert board.sql("select avg(theta) from knowledge_states").item() < -0.2


def test_a_cohort_that_sat_another_paper_is_not_published_on_it(calibration, papers, board):
    other = papers.truth(easier={row: 1.5 * (row % 5 - 2) for row in range(18)})
    files = papers.files(other, 7, 1000, edit=as_letters(papers.items))
    with pytest.raises(Refusal, match="do not fit the calibration"):
        board.ingest(files["files"], study=files["study"], calibration=calibration)


def test_a_cohort_is_marked_and_graded_on_it_as_the_board_did(papers, new_board, tmp_path):
    def edit(rows):
        essay = 3 * pl.col("item01") + pl.int_range(pl.len()) % 3
        return as_letters(papers.items[1:])(rows).with_columns(item01=essay)

    rules = (
        '[responses]\nannulled = ["item07"]\ncorrect_from = {item01 = 3}\n[levels]\nboundaries = [5, 9, 13]\n'
    )
    files, board, school = papers.files(papers.truth(), 8, 500, rules, edit=edit), new_board(), new_board()
    pl.DataFrame({"item": papers.items[1:], "key": "B"}).write_csv(tmp_path / "key.csv")
    board.ingest(**files, key=tmp_path / "key.csv")
    board.cli("export", "calibration", "--out", tmp_path / "paper.zip")
    (tmp_path / "own.toml").write_text(files["study"].read_text().removeprefix(rules))
    school.ingest(files["files"], study=tmp_path / "own.toml", calibration=tmp_path / "paper.zip")
    query = "select total_score, max_score, ability_level from knowledge_states order by student_id"
    assert school.sql(query).equals(board.sql(query))
