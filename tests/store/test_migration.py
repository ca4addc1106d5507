"""A warehouse that an earlier release wrote, with every feature used, opens whole."""

import errno
import io
import json
import os
import shutil
from contextlib import suppress
from functools import cache
from itertools import count
from unittest.mock import Mock

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cdm_engine.inference.diagnosis import diagnosing
from tests.store.make_format_fixture import extract, write_letters, write_survey
from warehouse import catalog, migration
from warehouse.errors import Refusal
from warehouse.files import checksum
from warehouse.store import Warehouse
from warehouse.upkeep import damage

SCIENCE = ("--exam", "science", "--year", 2021)
EVERY_FORMAT = pytest.mark.parametrize("old", [1, 2], indirect=True)
FORMAT_2 = pytest.mark.parametrize("old", [2], indirect=True)


def unpack(folder, stored_format=1):
    return extract(f"{stored_format}-full", folder)


def contents(root):
    return {file.relative_to(root): checksum(file) for file in root.glob("*s/*/*")} | {
        "snapshot": checksum(root / "snapshot.json")
    }


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """`upgraded(stored_format)`: the folder of that archive, whose warehouse has been opened once."""

    @cache
    def upgrade(stored_format):
        return Warehouse.open(unpack(tmp_path_factory.mktemp("old"), stored_format)).root.parent

    return upgrade


@pytest.fixture
def old(request, upgraded, new_board, tmp_path):
    folder = shutil.copytree(upgraded(getattr(request, "param", 1)), tmp_path / "old")
    return new_board(folder / "warehouse")


@pytest.fixture
def unopened(new_board, tmp_path):
    return new_board(unpack(tmp_path))


@pytest.fixture
def said(old):
    return old.root.parent / "said"


@EVERY_FORMAT
def test_every_view_and_column_gives_the_values_that_it_gave(old, said):
    assert old.cli("verify").exit_code == 0
    with catalog.connect(old.warehouse) as connection:
        for file in said.glob("*.arrow"):
            before = pl.read_ipc(file)
            after = connection.sql(f"from {file.stem}").pl().select(before.columns)
            assert_frame_equal(after, before, check_row_order=False, check_exact=True, check_dtypes=False)
    assert len(list(said.glob("*.arrow"))) > 140


def test_its_students_can_be_followed(old):
    assert old.cli("follow", "--exam", "science").exit_code == 0
    assert old.sql("from growth_sittings").height > 1


def test_what_format_1_never_stored_is_null(old):
    assert old.sql("select count(*) > 0, count(code) from findings").rows() == [(True, 0)]


@FORMAT_2
def test_its_runs_are_discrete_and_have_no_scores_or_added_values(old, tmp_path):
    assert old.sql("select distinct mastery_model from skill_evidence").item() == "discrete"
    assert old.sql("select count(*) > 0, count(skill_score) from student_mastery").row(0) == (True, 0)
    assert old.sql("select count(added_value) from attribute_reliability").item() == 0
    options = ("--technical", "--language", "en", "--out", tmp_path / "page.html")
    assert old.cli("report", *SCIENCE, *options).exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert "the discrete model" in page
    assert page.count("This test finds the skills.") == 2


@pytest.mark.parametrize(
    "options", [(), ("--language", "en"), ("--student", "pupil-00003"), ("--group", "school=school-1")]
)
def test_its_reports_render_in_its_own_wording(old, tmp_path, options):
    assert old.cli("report", *SCIENCE, *options, "--out", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert "Simulated science" in page
    assert "Scientific Inq. skills" in page
    assert ('lang="en"' in page) == ("en" in options)


@EVERY_FORMAT
def test_its_trend_and_comparison_render(old, tmp_path):
    assert old.cli("report", "--exam", "science", "--trend", "--out", tmp_path / "page.html").exit_code == 0
    assert "2020 to 2021: same form" in old.cli("compare", "--exam", "science").stdout


@EVERY_FORMAT
def test_its_calibration_scores_as_it_did_and_amends(old, said):
    scripts = (said / "scripts.csv", *SCIENCE, "--key", said / "key.csv")
    before = pl.read_csv(said / "scored.csv")
    now = pl.read_csv(io.StringIO(old.cli("score", *scripts, "--format", "csv").stdout))
    same = pl.exclude("next_attribute", "splinter_skills")  # advice now follows from the probabilities
    assert_frame_equal(
        now.select(before.columns).select(same), before.select(same), check_dtypes=False, rel_tol=1e-9
    )
    others = (
        "select * exclude (run_id) from knowledge_states where exam = 'science' and year = 2021 order by all"
    )
    released = old.sql(others)
    assert old.cli("amend", *scripts).exit_code == 0
    held = old.sql("select run_id from runs where exam = 'science' and status = 'held'").item()
    assert old.cli("approve", held, "--by", "operator", "--reason", "late").exit_code == 0
    is_amended = pl.col("student_id").is_in(before["student_id"].implode())
    assert old.sql(others).filter(~is_amended).equals(released.filter(~is_amended))
    assert old.sql(others).filter(is_amended)["state"].to_list() == [f"{s:03}" for s in before["state"]]


def test_a_new_year_links_to_an_old_one(old, tmp_path):
    old.ingest(**write_letters(tmp_path / "new", seed=5), exam="science", year=2022)
    changes = old.sql("from cohort_changes where to_year = 2022")
    assert changes.select("from_year", "link").unique().rows() == [(2021, "same_form")]
    assert (changes["change"].abs() < 0.15).all()
    assert old.sql("select distinct standard_year from standards where year = 2022").item() == 2021
    assert old.sql("from findings where code = 'linking.refitted'").height == 1


@FORMAT_2
@pytest.mark.parametrize(("method", "refits"), [(2, 0), (3, 1)])
def test_a_standard_is_fitted_again_only_if_its_method_is_older(old, tmp_path, monkeypatch, method, refits):
    monkeypatch.setattr("tasks.analysis.models.standard.CURRENT_METHOD", method)
    monkeypatch.setattr("tasks.analysis.models.standard.diagnosing", refitting := Mock(wraps=diagnosing))
    for year in (2022, 2023):  # the second is linked to a run of the current method
        old.ingest(**write_letters(tmp_path / str(year), seed=year), exam="science", year=year)
    assert refitting.call_count == refits
    assert old.sql("select distinct standard_year from standards where year = 2023").item() == 2022
    scored = old.sql("select distinct year, skill_score is null from student_mastery where exam = 'science'")
    assert sorted(scored.rows()) == [(2020, True), (2021, True), (2022, False), (2023, False)]
    assert old.sql("from skill_evidence where mastery_model is null").is_empty()


def test_a_file_that_was_held_is_not_published_once_it_is_linked(old, small_exam, tmp_path):
    (study := tmp_path / "study.toml").write_text("linking = { anchors = 'all' }")
    held = old.sql("select run_id from runs where status = 'held'").item()
    old.ingest(small_exam(7, 100), year=2019)
    again = old.ingest(small_exam(2, 100), study=study)
    assert old.warehouse.snapshot().find(again).hold_reason == f"These files await approval as run {held}."


@FORMAT_2
def test_its_rollback_stands_and_its_grades_and_replicates_serve_a_new_year(old, tmp_path):
    again = old.ingest(**write_survey(tmp_path, 2), exam="survey", year=2021)
    assert "rolled back by operator" in old.warehouse.snapshot().find(again).hold_reason
    old.ingest(**write_survey(tmp_path, 3, "linking = { anchors = 'all' }"), exam="survey", year=2022)
    assert old.sql("from level_cuts where year = 2022")["score_from"].to_list() == [4, 9]
    assert old.sql("select count(change) from level_changes where exam = 'survey'").item() == 6


@FORMAT_2
def test_its_calibration_file_grades_a_class_with_no_chance_of_the_true_level(old, said, tmp_path):
    scripts = write_survey(tmp_path, 4)["files"].responses
    done = old.cli("score", scripts, "--calibration", said / "calibration.zip", "--out", tmp_path / "class")
    assert done.exit_code == 0, done.stderr
    page = next((tmp_path / "class" / "students").iterdir()).read_text()
    assert ("of 3." in page, "true level" in page) == (True, False)


@FORMAT_2
def test_an_amendment_does_not_show_in_its_groups_growth(old, tmp_path):
    query = "select * exclude (growth_id) from group_transitions order by all"
    before, script = old.sql(query), pl.read_csv(write_survey(tmp_path, 5)["files"].responses).head(1)
    script.with_columns(student_id=pl.lit("late"), school=True, term=2).write_csv(tmp_path / "late.csv")
    assert old.cli("amend", tmp_path / "late.csv", "--exam", "terms@2", "--year", 2020).exit_code == 0
    held = old.sql("select run_id from runs where exam = 'terms@2' and status = 'held'").item()
    assert old.cli("approve", held, "--by", "operator", "--reason", "late").exit_code == 0
    assert old.sql("select max(students) from growth_sittings").item() == 150
    assert before.height
    assert old.sql(query).equals(before)


class Killed(BaseException):
    pass


def test_a_kill_at_any_move_leaves_the_old_warehouse_or_one_that_the_next_command_finishes(
    tmp_path, monkeypatch
):
    """Nothing is cleaned up on the way out, as after a real kill."""
    stored = unpack(tmp_path / "stored")
    Warehouse.open(whole := shutil.copytree(stored, tmp_path / "whole"))
    unchanged, finished, formats = contents(stored), contents(whole), set()

    def link_converted(files, new):  # far quicker than converting them again
        for file in whole.joinpath(*new.path.parts[-2:]).iterdir():
            if file.name != "manifest.json":
                os.link(file, new.path / file.name)

    def dying(real, countdown):
        def call(*args):
            if not next(countdown):
                raise Killed
            return real(*args)

        return call

    monkeypatch.setattr(migration, "convert", link_converted)
    for moves in count():
        root = shutil.copytree(stored, tmp_path / str(moves), copy_function=os.link)
        before, countdown = contents(root), count(moves, -1)
        with monkeypatch.context() as patch, suppress(Killed):
            for name in ("flush", "remove", "replace_bytes"):
                patch.setattr(migration, name, dying(getattr(migration, name), countdown))
            Warehouse.open(root)
            break
        formats.add(written := json.loads((root / "snapshot.json").read_text())["format"])
        assert written > 1 or contents(root) == before
        Warehouse.open(root)
        assert contents(root) == finished
        assert not (root / migration.STAGE).exists()
    assert formats == {1, 2}
    assert contents(stored) == unchanged  # so no file was written in place, through its link


def test_a_full_disk_says_so_and_changes_nothing(unopened, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(unopened.root)
    monkeypatch.setattr(migration, "convert", full)
    with pytest.raises(Refusal, match="one-time upgrade to format 3, which failed: No space"):
        Warehouse.open(unopened.root)
    assert contents(unopened.root) == before


def damaged(unopened, is_current):
    runs = json.loads((unopened.root / "snapshot.json").read_text())["runs"]
    run = next(run for run in runs if run["is_current"] == is_current)
    (file := unopened.root / "runs" / run["run_id"] / "levels.parquet").write_bytes(b"torn")
    return file


def test_damage_to_a_replaced_run_is_carried_over_for_verify_to_name(unopened):
    file = damaged(unopened, is_current=False)
    assert damage(unopened.warehouse) == [f"{file} has changed."]


def test_damage_to_a_current_run_must_be_mended_first(unopened):
    damaged(unopened, is_current=True)
    before = contents(unopened.root)
    assert "levels.parquet is missing or damaged" in unopened.cli("runs").stderr
    assert contents(unopened.root) == before
