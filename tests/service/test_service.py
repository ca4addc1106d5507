"""Everything that needs a running `cogpath serve`. It is one module so that one service does for all."""

import os
import shutil
import sqlite3
import stat
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from cdm_engine import random_truth
from tasks.simulation.cohorts import write_cohort
from tests.service import faults
from tests.service.kills import Trial, as_analyst, kill_often
from tests.service.processes import BIN, PATIENCE, running, serving, wait_for
from warehouse.store import Warehouse

pytestmark = pytest.mark.xdist_group("service")

DEPLOY = Path(__file__).parents[2] / "deploy"
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture(scope="module")
def trial(service, tmp_path_factory):
    return Trial(service, tmp_path_factory.mktemp("trial") / """the board's "2021" files""")


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        yield page


def test_the_api_refuses_a_request_without_the_password(service):
    url = f"{service.access.url}/flow_runs/filter"
    assert httpx.post(url, json={}).status_code == 401
    assert httpx.post(url, json={}, auth=("cogpath", "a guess")).status_code == 401


def test_the_password_is_in_a_file_for_its_owner_alone_and_is_not_printed(service):
    assert stat.S_IMODE((service.folder / "home" / "cogpath.env").stat().st_mode) == 0o600
    assert service.access.login.split(":")[1] not in (service.folder / "serve.log").read_text()


def test_the_service_listens_on_loopback_only(service):
    sockets = [
        each for child in psutil.Process().children(recursive=True) for each in child.net_connections()
    ]
    listening = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
    assert ("127.0.0.1", httpx.URL(service.access.url).port) in listening
    assert {address.ip for address in listening} == {"127.0.0.1"}


def test_no_other_origin_is_allowed(service):
    asking = {"Origin": "https://elsewhere.example", "Access-Control-Request-Method": "POST"}
    reply = httpx.options(f"{service.access.url}/flow_runs/filter", headers=asking)
    assert "access-control-allow-origin" not in reply.headers


def test_an_operator_signs_in_starts_an_ingest_and_sees_its_tasks_and_artifacts(service, page, small_exam):
    exam, origin, requests = small_exam(), service.access.url.removesuffix("api"), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(origin)
    page.get_by_role("textbox").fill(service.access.login)
    page.get_by_role("button", name="Login").click()
    page.get_by_role("link", name="Deployments").first.click()
    page.get_by_role("link", name="one-year").click()
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Custom run").click()
    expect(page.get_by_text("The exam's name, the same every year.")).to_be_visible()
    page.get_by_role("textbox", name="responses").fill(str(exam.responses))
    page.get_by_role("textbox", name="exam").fill("browser")
    page.get_by_role("spinbutton", name="year").fill("2024")
    page.get_by_role("tab", name="path").first.click()
    page.get_by_role("tabpanel", name="path").first.get_by_role("textbox").fill(str(exam.qmatrix))
    page.get_by_role("button", name="Submit").click()

    run = service.ended("browser 2024")
    assert run["state_type"] == "COMPLETED", run["state"]["message"]
    page.goto(f"{origin}v2/runs/flow-run/{run['id']}")
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_role("link", name="Publishing")).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text("What Great Expectations checked")).to_be_visible()
    assert [url for url in requests if url.startswith("http") and not url.startswith(origin)] == []
    assert Warehouse.open(service.folder / "warehouse").snapshot().current_run("browser", 2024)


def test_bad_data_fails_at_once_and_leaves_no_student_in_prefects_database(service, small_exam):
    exam = small_exam()
    pl.read_csv(exam.responses).with_columns(item07=pl.lit("Ann Lee")).write_csv(exam.responses)
    parameters = [f"responses={exam.responses}", f"qmatrix={exam.qmatrix}", "exam=bad", "year=2024"]
    service.prefect("deployment", "run", "ingest/one-year", *(f"--param={each}" for each in parameters))
    run = service.ended("bad 2024")
    assert "was rejected" in run["state"]["message"]
    failed = wait_for(lambda: [t for t in service.tasks(run["id"]).values() if t["state_type"] == "FAILED"])
    assert [task["run_count"] for task in failed] == [1]
    assert "pupil-" not in everything_prefect_holds(service)
    assert "Ann Lee" not in everything_prefect_holds(service)


def everything_prefect_holds(service):
    with closing(sqlite3.connect(service.folder / "home" / "prefect.db")) as database:
        return "\n".join([*database.iterdump(), (service.folder / "serve.log").read_text()])


def test_a_passing_fault_is_retried_and_a_librarys_error_text_stays_out_of_prefect(service):
    output = service.command("faults", main=faults.flaky_then_broken).finish()
    tasks = service.tasks(service.ended("faults")["id"])
    assert (tasks["Flaky"]["state_type"], tasks["Flaky"]["run_count"]) == ("COMPLETED", 2)
    assert (tasks["Broken"]["state_type"], tasks["Broken"]["run_count"]) == ("FAILED", 1)
    assert "pupil-00042" in output
    assert "pupil-00042" not in everything_prefect_holds(service)


@pytest.fixture(scope="module")
def slow_exam(tmp_path_factory):
    """Its first fits take many seconds."""
    folder, entries = tmp_path_factory.mktemp("slow"), np.eye(12, dtype=int)
    truth = random_truth(np.vstack([entries, entries, entries + np.roll(entries, 1, axis=1)]))
    write_cohort(folder, truth, students=50_000, seed=0).rename(folder / "2024.csv")
    return folder


@pytest.mark.parametrize("started_by", ["deployment", "command line"])
def test_a_cancelled_run_stops_its_fits_and_publishes_nothing(service, slow_exam, board, started_by):
    qmatrix, command = slow_exam / "qmatrix.csv", None
    if started_by == "deployment":
        files = {"responses": slow_exam / "2024.csv", "qmatrix": qmatrix, "warehouse": board.root}
        flow_run = service.trigger("ingest/one-year", exam=started_by, year=2024, **files)
    else:  # no runner looks after this one, and its ingest is a subflow
        options = ["--exam", started_by, "--years", 2024, "--qmatrix", qmatrix, "--warehouse", board.root]
        command = service.command("backfill", slow_exam / "{year}.csv", *options)
        flow_run = wait_for(lambda: service.runs_named(f"{started_by} backfill"), 1)[0]["id"]
    (ingest,) = wait_for(lambda: service.runs_named(f"{started_by} 2024"), 1)
    wait_for(lambda: service.tasks(ingest["id"]).get("Fitting GDINA", {}).get("state_type") == "RUNNING", 1)
    service.api(f"flow_runs/{flow_run}/set_state", {"state": {"type": "CANCELLING"}})
    assert not command or "was cancelled" in command.finish(expected=1)
    for each in (flow_run, ingest["id"]):
        wait_for(lambda each=each: service.api(f"flow_runs/{each}")["state_type"] == "CANCELLED", 0.5)
    wait_for(lambda: not any(board.root.glob("drafts/*")))  # so it stopped by itself, and was not killed
    assert not any(board.root.glob("cache/*"))  # and did not wait for a fit to finish
    assert board.warehouse.snapshot().runs == []


def test_a_backfill_goes_on_past_a_refused_year(service, board, small_exam, tmp_path):
    exam = small_exam()
    shutil.copy(exam.responses, tmp_path / "2021.csv")
    options = ["--exam", "past", "--years", "2020-2021", "--qmatrix", exam.qmatrix, "--warehouse", board.root]
    output = service.command("backfill", tmp_path / "{year}.csv", *options).finish(expected=1)
    assert "2020: There is no file" in output
    assert "Years stored: 2021." in output
    assert board.sql("select year from runs where is_current").item() == 2021
    assert service.ended("past 2021")["parent_task_run_id"]
    assert "pupil-" not in everything_prefect_holds(service)  # nor after a whole run, with its artifacts


def test_the_inbox_takes_marked_files_and_answers_each(service, small_exam, new_board):
    exam, folder = small_exam(), service.folder / "warehouse" / "inbox" / "posted"
    folder.mkdir()
    shutil.copy(exam.qmatrix, folder)
    for year in (2020, 2021):
        shutil.copy(exam.responses, folder / f"{year}.csv")
    (folder / "2019.csv").write_text(exam.responses.read_text().replace("pupil-00001", "pupil-00002"))
    for year in (2019, 2020):
        (folder / f"{year}.csv.ready").touch()
    assert service.api("deployments/name/inbox/scheduled")["schedules"][0]["active"]
    service.trigger("inbox/scheduled")
    wait_for((folder / "2020.csv.done").exists)
    assert "pupil-00002" in (folder / "2019.csv.refused").read_text()
    current = new_board(service.folder / "warehouse").sql("from runs where exam = 'posted' and is_current")
    assert current["year"].to_list() == [2020]


def test_a_kill_in_an_ingest_a_publish_or_a_rollback_leaves_a_whole_warehouse(trial):
    assert kill_often(trial, kills=3, seed=1).total() == 3


@pytest.mark.parametrize(
    ("kind", "file", "left"),
    [
        ("publish", "snapshot.json", "the old run"),
        ("publish", "warehouse.duckdb", "the new run, with the old one still in the catalog"),
        ("rollback", "warehouse.duckdb", "the old run, with the new one still in the catalog"),
    ],
)
def test_a_kill_at_the_very_commit_leaves_a_whole_warehouse(trial, kind, file, left):
    assert trial.kill_before_replacing(kind, file) == left


def test_ingests_at_once_all_land_and_the_comparison_names_the_current_runs(trial, small_exam):
    trial.restore("old")
    commands = [trial.start("ingest"), trial.start("ingest"), trial.ingest(small_exam(seed=7), 2021)]
    for command in [*commands, trial.ingest(small_exam(seed=8), 2022)]:
        command.finish()
    snapshot = Warehouse.open(trial.root).snapshot()
    assert sorted(run.year for run in snapshot.runs) == [2020, 2021, 2021, 2021, 2022]
    assert [run.year for run in snapshot.current_runs("small")] == [2020, 2021, 2022]
    assert snapshot.current_product("comparison", "small").run_ids == [
        r.run_id for r in snapshot.current_runs("small")
    ]


@pytest.fixture
def cluster(service, tmp_path):
    """A Dask scheduler's address and its two worker processes."""
    file, local = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]
    shared = [*local, "--scheduler-file", file, "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(name, *arguments):
            return stack.enter_context(running([BIN / "dask", *arguments, *shared], tmp_path / f"{name}.log"))

        start("scheduler", "scheduler", "--port", 0)
        workers = [start(name, "worker", "--no-nanny", "--nthreads", 1) for name in "ab"]
        wait_for(lambda: all("Registered to" in (tmp_path / f"{name}.log").read_text() for name in "ab"))
        yield pl.read_json(file)["address"].item(), dict(zip("ab", workers, strict=True))


def test_a_dask_cluster_gives_the_local_results_though_a_worker_is_killed(trial, cluster, tmp_path):
    (address, workers), exam = cluster, trial.exams[2]
    trial.restore("old")
    options = ["--exam", "small", "--year", 2021, "--qmatrix", exam.qmatrix, "--warehouse", trial.root]
    command = trial.service.command("ingest", exam.responses, *options, COGPATH_DASK_SCHEDULER=address)
    wait_for(lambda: "Fitting" in (tmp_path / "a.log").read_text() or not command.process.is_alive(), 0.002)
    workers["a"].kill()
    assert "Fitting GDINA" not in command.finish()
    assert "Fitting" in (tmp_path / "a.log").read_text()
    assert "Fitting" in (tmp_path / "b.log").read_text()
    assert as_analyst(trial.root) == trial.versions["new"]


def test_a_process_worker_runs_the_deployments_of_prefect_yaml(service, board, small_exam, tmp_path):
    exam, file = small_exam(), tmp_path / "prefect.yaml"
    file.write_text((DEPLOY / "prefect.yaml").read_text().replace("- name: ", "- name: pooled-"))
    service.prefect("work-pool", "create", "cogpath", "--type", "process")
    folders = {"COGPATH_WAREHOUSE": str(board.root), "COGPATH_INBOX": str(tmp_path)}
    service.prefect("deploy", "--all", "--no-prompt", "--prefect-file", file, **folders)
    service.trigger("ingest/pooled-one-year", exam="pooled", year=2024, **vars(exam))
    service.prefect("worker", "start", "--pool", "cogpath", "--run-once")
    assert service.ended("pooled 2024")["state_type"] == "COMPLETED"
    assert board.sql("select exam from runs where is_current").item() == "pooled"
