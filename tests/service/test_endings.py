"""How runs end, and that the UI says so truly."""

import shutil
import time

import polars as pl
import psutil
import pytest

from tests.service import faults
from tests.service.processes import wait_for
from warehouse.store import Warehouse

pytestmark = pytest.mark.xdist_group("service")

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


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
    assert "pupil-" not in service.everything_prefect_holds()
    assert "Ann Lee" not in service.everything_prefect_holds()


def test_a_passing_fault_is_retried_and_a_librarys_error_text_stays_out_of_prefect(service):
    output = service.command("faults", main=faults.flaky_then_broken).finish()
    tasks = service.tasks(service.ended("faults")["id"])
    assert (tasks["Flaky"]["state_type"], tasks["Flaky"]["run_count"]) == ("COMPLETED", 2)
    assert (tasks["Broken"]["state_type"], tasks["Broken"]["run_count"]) == ("FAILED", 1)
    assert "pupil-00042" in output
    assert "pupil-00042" not in service.everything_prefect_holds()


@pytest.mark.parametrize("started_by", ["deployment", "command line"])
def test_a_cancelled_run_stops_its_fits_and_publishes_nothing(service, slow_exam, board, started_by):
    command = None
    if started_by == "deployment":
        run = service.trigger(
            "ingest/one-year", exam=started_by, year=2024, warehouse=board.root, **vars(slow_exam)
        )
    else:  # no runner looks after this one, and its ingest is a subflow
        options = ["--exam", started_by, "--years", "2024-2025", "--qmatrix", slow_exam.qmatrix]
        files = slow_exam.responses.with_name("{year}.csv")
        command = service.command("backfill", files, *options, "--warehouse", board.root)
        run = wait_for(lambda: service.runs_named(f"{started_by} backfill"), 1)[0]["id"]
    ingest = service.at_task(f"{started_by} 2024", "Drawing from the discrete model's posterior")
    service.cancel(run)
    assert not command or "2025: It was cancelled before it began" in command.finish(expected=1)
    assert [service.reaches(each, *ENDED)["type"] for each in (run, ingest)] == ["CANCELLED"] * 2
    wait_for(lambda: not any(board.root.glob("drafts/*")))  # so it stopped by itself, and was not killed
    assert service.tasks(ingest)["Drawing from the discrete model's posterior"]["state_type"] != "COMPLETED"
    assert board.warehouse.snapshot().runs == []


def cancel_while_publishing(service, root, name):
    """Cancels the run of this name, or else its parent. Gives that one's id once it has ended."""
    wait_for(lambda: any(root.glob("drafts/*/*.parquet")), 0.01)
    with Warehouse.open(root).lock():  # which holds it up just short of the commit
        run = service.outermost(service.at_task(name, "Publishing"))
        service.cancel(run)
        time.sleep(1.5)  # for the runner to act on it
    assert "came too late" in service.log(run)
    return run


def test_a_cancellation_that_comes_too_late_leaves_the_run_completed(service, exam, warm):
    service.trigger("ingest/one-year", exam="late", year=2024, warehouse=warm.root, **vars(exam))
    run = cancel_while_publishing(service, warm.root, "late 2024")
    published = f"run {warm.sql('select run_id from runs where is_current').item()} is published"
    assert service.state(run)["type"] == "COMPLETED"
    assert published in service.state(run)["message"]
    assert published in service.artifacts(run)["report"]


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
    assert ingest["parent_task_run_id"]
    assert "pupil-" not in service.everything_prefect_holds()  # nor after a whole run, with its artifacts

    service.cancel(ingest["id"])  # from a dialog that was opened while it still ran
    assert service.reaches(ingest["id"], *ENDED)["message"] == ingest["state"]["message"]

    warm.cli("rollback", "--year", 2021, "--withdraw", "--reason", "the wrong file")
    assert "past 2021 was withdrawn" in service.ingest(exam, "past", warm, 2021).finish()
    (again,) = [run for run in service.runs_named("past 2021") if run["id"] != ingest["id"]]
    assert again["state_name"] == "Held"
    assert "NOT published. past 2021 was withdrawn" in again["state"]["message"]


def test_the_inbox_answers_each_file_despite_a_late_cancellation_and_makes_no_idle_run(
    service, exam, new_board
):
    folder, before = service.warehouse / "inbox" / "posted", len(service.runs_named("inbox"))
    draft = service.folder / "posted"
    draft.mkdir()
    shutil.copy(exam.qmatrix, draft)
    for year in (2020, 2021):
        shutil.copy(exam.responses, draft / f"{year}.csv")
    (draft / "2019.csv").write_text(exam.responses.read_text().replace("pupil-00001", "pupil-00002"))
    time.sleep(0.02)  # file times move in ticks
    for year in (2019, 2020):
        (draft / f"{year}.csv.ready").touch()
    draft.rename(folder)
    wait_for((folder / "2019.csv.refused").exists, 0.01)
    run = cancel_while_publishing(service, service.warehouse, "posted 2020")
    assert service.state(run)["message"].startswith("posted/2019.csv: ")
    assert "Years stored: posted/2020.csv." in service.state(run)["message"]
    assert "pupil-00002" in (folder / "2019.csv.refused").read_text()
    current = new_board(service.warehouse).sql("from runs where exam = 'posted' and is_current")
    assert current["year"].to_list() == [2020]
    assert f"{current['run_id'].item()} is published" in (folder / "2020.csv.done").read_text()
    assert "2021.csv waits" in (service.folder / "serve.log").read_text()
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
    service.at_task("killed 2024", "Fitting GDINA")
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


def test_a_server_that_dies_is_started_again(service, tmp_path):
    run = service.trigger("ingest/one-year", exam="absent", year=2024, responses=tmp_path / "absent.csv")
    service.reaches(run, *ENDED)  # so the runner has finished starting
    (server,) = [each for each in psutil.Process(service.process.pid).children() if "-P" in each.cmdline()]
    server.kill()
    wait_for(lambda: "Starting it again" in (service.folder / "serve.log").read_text())
    assert wait_for(lambda: service.access.failure(timeout=60) is None)
    assert service.process.poll() is None


def test_ingests_at_once_all_land_and_the_comparison_names_the_current_runs(service, warm, exam, small_exam):
    cohorts = [(exam, 2020), (exam, 2020), (small_exam(seed=7, students=300), 2021)]
    for command in [service.ingest(files, "together", warm, year) for files, year in cohorts]:
        command.finish()
    snapshot = warm.warehouse.snapshot()
    assert sorted(run.year for run in snapshot.runs) == [2020, 2021]
    current = [run.run_id for run in snapshot.current_runs("together")]
    assert snapshot.current_product("comparison", "together").run_ids == current
