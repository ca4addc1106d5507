"""Every command and query of the guide runs as printed, in order, and finds what was simulated."""

import re
from contextlib import nullcontext
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from prefect import Flow, Task
from scipy.special import stdtrit

from flows.cli import command_line
from tasks.intake.deliveries import survey
from tests.guide import board
from tests.guide.reader import GUIDE, Reader
from tests.plain_passes import plain_passes
from tests.shortcuts import brief_chains

SCHOOLS = ["East", "North", "South", "West"]


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("flows.runtime.prefect_runtime", nullcontext)
    for kind in (Flow, Task):
        monkeypatch.setattr(kind, "__call__", lambda self, *args, **kwargs: self.fn(*args, **kwargs))
    monkeypatch.setattr("flows.ingest.report_cohort", lambda run: None)  # `cogpath report` writes the same
    monkeypatch.setattr("flows.deployments.serve", _announce)  # tests/service has the real one
    monkeypatch.setattr("flows.commands.demo.DEMO_YEARS", [2021])
    monkeypatch.setattr("cdm_engine.planning.simulation.WORK", 1)
    board.write_files(tmp_path)
    with brief_chains(), plain_passes():
        yield Reader()


def _announce(host, port, warehouse, inbox, every, announce):
    announce(f"http://{host}:{port}", Path("cogpath.env"))


def test_the_guide_can_be_followed_from_first_to_last(reader):
    for section in (
        a_first_look,
        should_we_report_skills,
        before_the_exam,
        loading_and_reviewing,
        signing_off_and_reports,
        corrections_and_erasure,
        keeping_a_grades_meaning,
        schools_and_groups,
        following_students,
        a_teachers_class,
        asking_in_sql,
        measuring_a_gap,
        running_it_as_a_service,
        planning_the_next_paper,
    ):
        section(reader)
    assert not reader.steps


def test_the_commands_and_options_that_its_prose_names_exist():
    commands = command_line().commands
    options = {option for command in commands.values() for each in command.params for option in each.opts}
    assert set(re.findall(r"`cogpath (\w+)", GUIDE)) <= commands.keys()
    assert set(re.findall(r"[` ](--[a-z-]+)", GUIDE)) <= options


def a_first_look(reader):
    assert "Model graded" in reader.run("demo", "--students", 1000)
    assert "What students have mastered" in reader.open("report")
    assert "Your skills" in reader.open("--student")


def should_we_report_skills(reader):
    assert reader.ask("skill_evidence").rows() == [("skills", "both")]
    skills = reader.ask("beyond_total")
    assert skills["is_determined"].all()
    assert skills["accuracy"].min() > 0.8
    assert 0.03 < skills["beyond_total"].max() < 0.1  # "only a little more"


def before_the_exam(reader):
    reader.run("propose")
    assert pl.read_csv("mended.csv").equals(pl.read_csv("2024/qmatrix.csv"))
    assert Path("mended.html").exists()


def loading_and_reviewing(reader):
    refusal = reader.run("validate", exit_code=1)
    assert "row 21, q07" in refusal
    assert "row 1202, student_id" in refusal
    assert "Valid: 1,200 students and 24 items" in reader.run("validate")
    assert "is stored but not current" in reader.run("--hold")
    assert "How to reproduce this run" in reader.open("--technical")
    assert reader.ask("item_options").filter(pl.col("correlation") > 0)["option", "is_key"].rows() == [
        ("C", True)
    ]


def signing_off_and_reports(reader):
    assert "is now current" in reader.run("approve")
    assert "Mathematics" in reader.open("board.html")
    reader.run("--each group")
    assert sorted(file.stem for file in Path("schools").iterdir()) == SCHOOLS
    reader.run("--each student")
    with ZipFile("students/North.zip") as pages:
        assert len(pages.namelist()) == 300


def corrections_and_erasure(reader):
    reader.run("corrected-key.csv")
    corrected, gainers = reader.held_run, (_responses(2024)[board.DISPUTED] == "D").sum()
    assert f"score differs {gainers} " in reader.run("diff")
    assert "is now current" in reader.run("approve")
    assert "added 1 removed 0 score differs 1 " in reader.run("amend")
    assert "is now current" in reader.run("approve")
    assert re.search(f"back at run {corrected}.* undoes: 2", reader.run("rollback"))
    assert reader.ask("runs").sort("created_at")["is_current"].to_list() == [False, True, False]
    assert "is erased from every run" in reader.run("erase", typing="y\n")


def keeping_a_grades_meaning(reader):
    reader.run("grep")
    assert "anchored (anchors: 12, drifted: 1)" in reader.run("--anchors")
    assert reader.ask("anchor_items").filter("has_drifted")["item"].to_list() == [board.LEAKED]
    boundaries = reader.ask("equated_boundaries")
    assert boundaries["last_year"].to_list() == [10, 17]
    assert (boundaries["last_year"] - boundaries["score_from"]).is_between(1, 2).all()
    assert reader.run("compare").count("no clear change") == 7  # three skills, three grades and the ability
    assert board.LEAKED in reader.open("--trend")


def schools_and_groups(reader):
    weakest, *others = reader.ask("group_mastery").rows(named=True)
    assert weakest["school"] == "North"
    assert weakest["high"] < min(each["low"] for each in others)
    assert reader.ask("group_changes")["school", "verdict"].rows() == [(each, "unclear") for each in SCHOOLS]
    assert reader.ask("item_dif")["has_dif"].to_list() == [False] * 5


def following_students(reader):
    for sitting in ("autumn", "spring"):
        assert f"progress@{sitting} 2025" in reader.run(sitting)
    rise = re.search(r"ability rose by (\S+)", reader.run("follow"))[1]
    assert float(rise) == pytest.approx(board.RISE, abs=0.15)
    assert "sim-0000002" not in reader.open("--growth")
    assert "sim-0000002" in reader.open("--group")


def a_teachers_class(reader):
    assert "It has the answer key" in reader.run("export calibration")
    reader.run("export template")
    pupils = _responses(2024).head(30).rename({"student_id": "Name"}).select("Name", *board.ITEMS, Notes=None)
    with Path("class.csv").open("a") as blank_list:
        pupils.write_csv(blank_list, include_header=False)
    assert "class/class.html, and 30 students' pages" in reader.run("score")
    assert Path("class/students.html").exists()
    reader.run("results.csv")
    assert (
        pl.read_csv("results.csv").select("p_algebra", "score_algebra", "error_algebra").drop_nulls().height
        == 30
    )


def asking_in_sql(reader):
    assert "student_mastery" in reader.ask("show tables")["name"]
    reader.run("students.xlsx")
    assert (
        pl.read_excel("students.xlsx", columns="student_id")["student_id"]
        .sort()
        .equals(_responses(2025)["student_id"])
    )
    assert reader.ask("findings")["message"].str.contains("Blanks count as wrong").any()
    assert tuple(reader.ask("attribute_mastery")["attribute"]) == board.SKILLS  # the easiest first
    assert tuple(reader.ask("learning_order")["attribute"]) == board.SKILLS
    commonest = reader.ask("next_attribute").unique("ability_level", keep="first", maintain_order=True)
    assert commonest["next_attribute"].gather([0, 2]).to_list() == ["number", "geometry"]
    lacking = reader.ask("student_mastery")
    assert lacking["student_id"].max() <= "00300"
    assert lacking["probability"].max() <= 0.35
    assert reader.ask("cohort_changes")["verdict"].to_list() == ["no clear change"] * 3
    assert reader.ask("events").filter(actor="Head of assessment").height == 4


def measuring_a_gap(reader):
    too_small = reader.ask("avg(theta)").item()
    reader.run("export plausible_values")
    found = reader.ask("values.parquet").row(0)
    rows = pl.read_parquet("values.parquet").join(_responses(2025), "student_id").sort("draw")
    girls, boys = (rows.filter(sex=sex)["theta"].to_numpy().reshape(10, -1) for sex in "FM")
    gaps, within = (girls - boys).mean(axis=1), np.mean(girls.var(axis=1) + boys.var(axis=1)) / 600
    between = 1.1 * gaps.var(ddof=1)
    reach = stdtrit(9 * (1 + within / between) ** 2, 0.975) * np.sqrt(within + between)
    assert found == pytest.approx(gaps.mean() + np.array([0, -reach, reach]), abs=1e-3)
    assert 0.7 < too_small / found[0] < 0.95


def running_it_as_a_service(reader):
    banner, inbox = reader.run("serve"), Path("cogpath-warehouse/inbox")
    assert all(address in banner for address in re.findall(r"`(http://.*?)`", GUIDE))
    for command in ("mkdir", "cp", "cp", "touch"):
        assert not survey(inbox)[0]
        reader.run(command)
    [delivery], notices = survey(inbox)
    assert not notices
    assert delivery.parameters() == {"exam": "maths", "year": 2026, "study": inbox / "maths/study.toml"}


def planning_the_next_paper(reader):
    assert "Forecast for 1,200 students" in reader.run("blueprint")
    paper = pl.read_csv("paper.csv")["item"]
    assert len(paper) == 18
    assert board.LEAKED not in paper
    assert pl.read_csv("paper.anchors.csv").height >= 9


def _responses(year):
    return pl.read_csv(f"{year}/responses.csv", infer_schema=False)
