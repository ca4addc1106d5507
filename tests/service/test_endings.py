"""How runs end, and that the UI says so truly."""

import re
import shlex
import shutil
import time
from contextlib import suppress
from functools import partial

import polars as pl
import psutil
import pytest

from tasks.release.restating import restate
from tests.boards import cogpath
from tests.exams import DINA_ALONE
from tests.service import faults
from tests.service.processes import wait_for

pytestmark = pytest.mark.xdist_group("service")


def test_a_refusal_gives_its_place_once_in_the_forms_words_and_names_no_student(service, small_exam):
    exam = small_exam()
    named = pl.when(student_id="pupil-00010").then(pl.lit("Ann Lee")).otherwise("item07").alias("item07")
    pl.read_csv(exam.responses, infer_schema=False).with_columns(named).write_csv(exam.responses)
    parameters = [f"responses={exam.responses}", f"qmatrix={exam.qmatrix}", "exam=bad", "year=2024"]
    service.prefect("deployment", "run", "ingest/one-year", *(f"--param={each}" for each in parameters))
    run = service.ended("bad 2024")
    log, checks = service.log(run["id"]), service.artifacts(run["id"])["validations"]
    assert run["state_type"] == "FAILED"
    for text in (run["state"]["message"], log, checks):
        assert text.count("responses.csv, row 12, item07") == text.count("the `key` field") == 1
        assert not any(noise in text for noise in ("--key", "\\n", "Traceback", "exception"))
    assert checks.startswith("## Refused: 1 of")
    failed = wait_for(lambda: [t for t in service.tasks(run["id"]).values() if t["state_type"] == "FAILED"])
    assert [task["run_count"] for task in failed] == [1]
    assert not re.search("pupil-|Ann Lee", service.everything_prefect_holds())


def test_a_passing_fault_is_retried_and_a_librarys_error_text_stays_out_of_prefect(service):
    output = service.command("faults", main=faults.flaky_then_broken).finish()
    tasks = service.tasks(service.ended("faults")["id"])
    assert (tasks["Flaky"]["state_type"], tasks["Flaky"]["run_count"]) == ("COMPLETED", 2)
    assert (tasks["Broken"]["state_type"], tasks["Broken"]["run_count"]) == ("FAILED", 1)
    assert "pupil-00042" in output
    assert "pupil-00042" not in service.everything_prefect_holds()


def test_a_cancelled_command_stops_its_fits_and_publishes_nothing(service, slow_exam, board):
    """No runner looks after it, and its ingest is a subflow."""
    options = ["--exam", "typed", "--years", "2024-2025", "--qmatrix", slow_exam.qmatrix]
    files = slow_exam.responses.with_name("{year}.csv")
    command = service.command("backfill", files, *options, "--warehouse", board.root)
    ingest = service.at_task("typed 2024", "Drawing from the discrete model's posterior")
    service.cancel(run := service.outermost(ingest))
    assert "2025: It was cancelled before it began" in command.finish(expected=1)
    assert [service.reaches(each)["name"] for each in (run, ingest)] == ["Cancelled"] * 2
    assert not any(board.root.glob("drafts/*"))
    assert service.tasks(ingest)["Drawing from the discrete model's posterior"]["state_type"] != "COMPLETED"
    assert board.warehouse.snapshot().runs == []


def test_a_backfill_can_be_paused_resumed_and_cancelled_and_always_says_what_it_stored(
    service, exam, slow_exam, warm, tmp_path
):
    def is_listed(run):
        with suppress(FileNotFoundError):
            return any(
                run in file.read_text() for file in (service.folder / "home").glob("cogpath-running/*")
            )
        return True

    for year, files in ((2023, exam), (2024, slow_exam)):
        shutil.copy(files.responses, tmp_path / f"{year}.csv")
        shutil.copy(files.qmatrix, tmp_path / f"q{year}.csv")
    paths = {
        "responses": tmp_path / "{year}.csv",
        "qmatrix": tmp_path / "q{year}.csv",
        "warehouse": warm.root,
    }
    run = service.trigger("backfill/many-years", exam="paused", years=[2023, 2024], **paths)
    first = service.at_task("paused 2024", "Opening the files")
    service.pause(run)
    wait_for(lambda: not is_listed(run), 0.5)  # so its process has ended, and the service has seen that
    assert (service.state(run)["name"], service.state(first)["name"]) == ("Suspended", "Cancelled")
    assert "Years stored: 2023." in service.state(run)["message"]

    service.api(f"flow_runs/{run}/resume", {})
    wait_for(lambda: len(service.runs_named("paused 2024")) == 2, 0.5)
    service.cancel(run)
    state = service.reaches(run)
    assert (state["type"], state["name"]) == ("CANCELLED", "PartlyStored")
    assert f"paused 2023: run {warm.sql('select run_id from runs').item()} is published" in state["message"]
    assert not any(warm.root.glob("drafts/*"))  # so it stopped by itself, and was not killed

    bare = {"state": {"type": "CRASHED", "message": "Killed."}, "force": True}  # as Prefect would end it
    service.api(f"flow_runs/{run}/set_state", bare)
    service.command(main=partial(restate, warm.warehouse), **service.access.settings()).finish()
    assert service.state(run)["name"] == "PartlyStored"
    assert service.state(run)["message"].startswith("Killed.\npaused 2023: run")


def test_a_pause_that_comes_too_late_leaves_the_run_completed_and_its_advice_names_fields(
    service, exam, warm
):
    service.trigger("ingest/one-year", exam="late", year=2024, warehouse=warm.root, responses=exam.responses)
    with service.publishing(warm.root, "late 2024") as run:
        service.pause(run)
    assert "pause came too late" in service.log(run)
    published = f"run {warm.sql('select run_id from runs where is_current').item()} is published"
    assert service.state(run)["type"] == "COMPLETED"
    assert published in service.state(run)["message"]
    assert published in service.artifacts(run)["report"]
    assert "ingest again with the `qmatrix` field," in service.artifacts(run)["summary"]


def test_a_backfill_goes_on_past_a_refused_year_and_each_run_says_how_it_stands(
    service, warm, exam, tmp_path
):
    shutil.copy(exam.responses, tmp_path / "2021.csv")
    options = ["--exam", "past", "--years", "2020-2021", "--qmatrix", exam.qmatrix, "--warehouse", warm.root]
    output = service.command("backfill", tmp_path / "{year}.csv", *options).finish(expected=1)
    assert "2020: There is no file" in output
    assert "Years stored: 2021." in output
    assert warm.sql("select year from runs where is_current").item() == 2021
    ingest = service.ended("past 2021")
    state = service.state(service.outermost(ingest["id"]))
    assert (state["type"], state["name"]) == ("FAILED", "PartlyStored")
    assert "pupil-" not in service.everything_prefect_holds()  # nor after a whole run, with its artifacts

    service.cancel(ingest["id"])  # from a dialog that was opened while it still ran
    assert service.reaches(ingest["id"])["message"] == ingest["state"]["message"]

    warm.cli("rollback", "--year", 2021, "--withdraw", "--reason", "the wrong file")
    output = service.ingest(exam, "past", warm, 2021).finish()
    assert "past 2021 was withdrawn" in output
    (again,) = [run for run in service.runs_named("past 2021") if run["id"] != ingest["id"]]
    assert again["state_name"] == "Held"
    assert "NOT published. past 2021 was withdrawn" in again["state"]["message"]

    (command,) = re.findall("`cogpath (approve .*?)` publishes it", output)
    assert command in again["state"]["message"]
    assert cogpath(*shlex.split(command)).exit_code == 0
    assert "is published. It was approved by" in service.reaches(again["id"], "Approved")["message"]
    assert "NOT published" not in "".join(service.artifacts(again["id"]).values())


def test_the_inbox_answers_each_file_despite_a_late_cancellation_and_makes_no_idle_run(service, exam, own):
    folder, before = service.warehouse / "inbox" / "posted", len(service.runs_named("inbox"))
    draft = service.folder / "posted"
    draft.mkdir()
    shutil.copy(exam.qmatrix, draft)
    for year in (2020, 2021):
        shutil.copy(exam.responses, draft / f"{year}.csv")
    (draft / "2019.csv").write_text(exam.responses.read_text().replace("pupil-00001", "pupil-00002"))
    shutil.copy(exam.responses, draft / "2022 final.csv")
    time.sleep(0.02)  # file times move in ticks
    for year in (2019, 2020):
        (draft / f"{year}.csv.ready").touch()
    draft.rename(folder)
    wait_for((folder / "2019.csv.refused").exists, 0.01)
    run = service.cancel_while_publishing(service.warehouse, "posted 2020")
    assert service.state(run)["message"].startswith("posted/2019.csv: ")
    assert "Years stored: posted/2020.csv." in service.state(run)["message"]
    assert "pupil-00002" in (folder / "2019.csv.refused").read_text()
    current = own.sql("from runs where exam = 'posted' and is_current")
    assert current["year"].to_list() == [2020]
    assert f"{current['run_id'].item()} is published" in (folder / "2020.csv.done").read_text()
    assert "2021.csv waits" in (service.folder / "serve.log").read_text()
    assert "posted/2022 final.csv is not read" in service.pinned("inbox")
    inbox = service.api("deployments/name/inbox/scheduled")
    assert inbox["schedules"] == []
    assert len(service.runs_named("inbox")) == before + 1
    assert service.api("flow_runs/count", {"deployments": {"id": {"any_": [inbox["id"]]}}}) == before + 1


def test_an_outage_loses_no_analysis_and_the_runs_that_it_killed_say_so(
    service, exam, slow_exam, board, warm
):
    killed = service.trigger(
        "ingest/one-year", exam="killed", year=2024, warehouse=board.root, **vars(slow_exam)
    )
    service.at_task("killed 2024", "Validating the responses")
    survivor = service.ingest(exam, "survivor", warm)
    survivor.reaches("Opening the files")
    service.kill()
    survivor.reaches("Writing the cohort report")
    assert warm.warehouse.snapshot().current_run("survivor", 2024)
    service.start()
    assert service.state(killed)["type"] == "CRASHED"
    assert "RUNNING" not in {task["state_type"] for task in service.tasks(killed).values()}
    assert "is current" in survivor.finish()
    run = service.ended("survivor 2024")
    assert run["state_type"] == "COMPLETED"
    assert service.artifacts(run["id"]).keys() == {"validations", "report", "summary", "pathway-map"}


def test_no_warehouse_is_made_at_a_mistyped_path_and_a_server_that_dies_is_started_again(
    service, exam, tmp_path
):
    run = service.trigger(
        "ingest/one-year", exam="typo", year=2024, warehouse=tmp_path / "typo", **vars(exam)
    )
    assert service.reaches(run)["type"] == "FAILED"
    assert "There is no warehouse at" in service.state(run)["message"]
    assert not (tmp_path / "typo").exists()

    (server,) = [each for each in psutil.Process(service.process.pid).children() if "-P" in each.cmdline()]
    server.kill()
    wait_for(lambda: "Starting it again" in (service.folder / "serve.log").read_text())
    assert wait_for(lambda: service.access.failure(timeout=60) is None)
    assert service.process.poll() is None


def test_ingests_at_once_all_land_and_the_comparison_names_the_current_runs(service, warm, exam, small_exam):
    other = small_exam(seed=7, students=300)
    (study := other.responses.with_name("study.toml")).write_text(DINA_ALONE)
    commands = [service.ingest(exam, "together", warm, 2020) for _ in range(2)]
    for command in [*commands, service.ingest(other, "together", warm, 2021, "--study", study)]:
        command.finish()
    snapshot = warm.warehouse.snapshot()
    assert sorted(run.year for run in snapshot.runs) == [2020, 2021]
    current = [run.run_id for run in snapshot.current_runs("together")]
    assert snapshot.current_product("comparison", "together").run_ids == current
