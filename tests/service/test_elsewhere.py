"""Running on a Dask cluster, on a work pool, and on PostgreSQL."""

import os
import re
import shutil
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import polars as pl
import psutil
import pytest

from tests.service.postgres import postgres
from tests.service.processes import BIN, QUICK_START, running, serving, wait_for
from warehouse import catalog, schema

pytestmark = pytest.mark.xdist_group("service")

DEPLOY = Path(__file__).parents[2] / "deploy"
UNWATCHED = {  # an idle Dask process otherwise samples itself 150 times a second
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
}


@pytest.fixture
def cluster(service, tmp_path, stand_in):
    """A Dask scheduler's address, its two worker processes, and the HTTP proxy that those have."""
    file, local = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]
    shared = [*local, "--scheduler-file", file, "--dashboard-address", "127.0.0.1:0"]
    proxy = stand_in()
    environment = os.environ | QUICK_START | UNWATCHED
    environment |= {"http_proxy": f"http://127.0.0.1:{proxy.server_port}", "no_proxy": ""}
    with ExitStack() as stack:

        def start(name, *arguments):
            command = [BIN / "dask", *arguments, *shared]
            return stack.enter_context(running(command, tmp_path / f"{name}.log", env=environment))

        start("scheduler", "scheduler", "--port", 0)
        workers = {name: start(name, "worker", "--no-nanny", "--nthreads", 1) for name in "ab"}
        wait_for(lambda: all("Registered to" in (tmp_path / f"{name}.log").read_text() for name in "ab"))
        yield pl.read_json(file)["address"].item(), workers, proxy


def test_a_linked_backfill_on_a_dask_cluster_gives_the_local_results_though_a_worker_is_killed(
    service, cluster, exam, small_exam, board, new_board, tmp_path
):
    def done_by(worker):
        return set(re.findall(r"Task run '(.+?)' - Finished", (tmp_path / f"{worker}.log").read_text()))

    def analyses(worker):
        return {step for step in done_by(worker) if not step.startswith("Fitting")}

    local, study = new_board(shortcuts=()), tmp_path / "study.toml"
    study.write_text(f'qmatrix = "{exam.qmatrix}"\nlinking.anchors = "all"\nmodels.candidates = ["GDINA"]')
    for year, files in ((2020, exam), (2021, small_exam(seed=7))):
        local.ingest(Path(shutil.copy(files.responses, tmp_path / f"{year}.csv")), year=year, study=study)
    address, workers, proxy = cluster
    options = ["--exam", "small", "--years", "2020-2021", "--study", study, "--warehouse", board.root]
    command = service.command("backfill", tmp_path / "{year}.csv", *options, COGPATH_DASK_SCHEDULER=address)
    wait_for(lambda: len(analyses("a")) > 1 or not command.process.is_alive(), 0.05)
    workers["a"].kill()
    assert "Publishing" not in command.output
    command.finish()
    assert len(analyses("a")) > 1 < len(analyses("b") - analyses("a"))
    assert proxy.asked == []
    first, second = board.sql("select run_id, standard_run_id from runs order by year").rows()
    assert second[1] == first[0]
    with catalog.connect(board.warehouse) as theirs, catalog.connect(local.warehouse) as ours:
        for table in schema.tables():
            query = f"from {table.name} order by all"
            assert theirs.sql(query).pl().equals(ours.sql(query).pl()), table.name


@pytest.fixture(scope="module")
def database():
    with postgres() as server:
        yield server


@pytest.fixture(scope="module")
def pool(database, tmp_path_factory):
    """A service on PostgreSQL, with deploy/prefect.yaml deployed there while COGPATH_WAREHOUSE is unset."""
    folder = tmp_path_factory.mktemp("pool")
    file = folder / "prefect.yaml"
    file.write_text((DEPLOY / "prefect.yaml").read_text().replace("- name: ", "- name: pooled-"))
    lean = {"PREFECT_UI_ENABLED": "false", "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false"}
    with serving(
        folder, PREFECT_SERVER_DATABASE_CONNECTION_URL=database.url, **lean, **QUICK_START
    ) as service:
        service.prefect("work-pool", "create", "cogpath", "--type", "process")
        (inbox := folder / "inbox").mkdir()
        service.prefect("deploy", "--all", "--no-prompt", "--prefect-file", file, COGPATH_INBOX=str(inbox))
        yield service


def test_a_work_pool_on_postgresql_ingests_leaves_no_empty_polls_and_ends_a_killed_run(
    pool, database, warm, exam, tmp_path
):
    def poll(minutes_ago):
        due = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": due}}
        given = {"state": state, "parameters": {"warehouse": str(warm.root)}}
        return pool.api(f"deployments/{inbox}/create_flow_run", given)["id"]

    def unfinished(run):
        running = {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
        return pool.api("task_runs/count", {"flow_runs": {"id": {"any_": [run]}}, "task_runs": running})

    inbox = pool.api("deployments/name/inbox/pooled-scheduled")["id"]
    for decision in (
        "approve/pooled-held-run",
        "discard/pooled-held-run",
        "rollback/pooled-published-year",
    ):
        assert pool.api(f"deployments/name/{decision}")["work_pool_name"] == "cogpath"
    polls = [poll(minutes) for minutes in range(5, 55, 5)]
    database.sql(f"update flow_run set auto_scheduled = true where id in {tuple(polls)}")  # as a schedule's
    lost = pool.trigger("ingest/pooled-one-year", exam="nowhere", year=2024, **vars(exam))
    ingest = partial(pool.trigger, "ingest/pooled-one-year", year=2024, warehouse=warm.root, **vars(exam))
    ingest(exam="pooled")
    # With a home of its own, as on another machine, the worker's runs are out of the service's reach.
    settings = pool.access.settings() | {"PREFECT_HOME": str(tmp_path), "PREFECT_WORKER_QUERY_SECONDS": "1"}
    command = [BIN / "prefect", "worker", "start", "--pool", "cogpath", "--limit", 1]
    with running(command, tmp_path / "log", env=os.environ | settings | QUICK_START) as worker:
        kept = pool.cancel_while_publishing(warm.root, "pooled 2024")
        assert (pool.reaches(lost)["type"], pool.state(kept)["type"]) == ("FAILED", "COMPLETED")
        assert "No warehouse is named" in pool.state(lost)["message"]
        assert pool.api("flow_runs/count", {"flow_runs": {"id": {"any_": polls}}}) == 0

        ingest(exam="killed")
        with pool.publishing(warm.root, "killed 2024") as killed:
            for number in range(201):  # a reply of Prefect's holds 200
                task = {"flow_run_id": killed, "task_key": "more", "dynamic_key": str(number)}
                pool.api("task_runs/", task | {"state": {"type": "RUNNING"}})
            assert unfinished(killed) > 201
            (process,) = [each for each in psutil.Process(worker.pid).children(True) if is_a_run(each)]
            process.kill()
        assert pool.reaches(killed)["type"] == "CRASHED"
        wait_for(lambda: not unfinished(killed), 0.5)
    assert warm.sql("select exam from runs where is_current").item() == "pooled"
    assert database.sql(f"select name from flow_run where id = '{kept}'") == "pooled 2024"
    assert "Traceback" not in (tmp_path / "log").read_text()


def is_a_run(process):
    with suppress(psutil.NoSuchProcess):
        return any("cogpath-running" in file.path for file in process.open_files())
