"""Running on a Dask cluster, and on a work pool."""

import os
import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from tests.service.processes import BIN, running, wait_for
from warehouse import schema

pytestmark = pytest.mark.xdist_group("service")

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def cluster(service, tmp_path, stand_in):
    """A Dask scheduler's address, its two worker processes, and the HTTP proxy that those have."""
    file, local = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]
    shared = [*local, "--scheduler-file", file, "--dashboard-address", "127.0.0.1:0"]
    proxy = stand_in()
    environment = os.environ | {"http_proxy": f"http://127.0.0.1:{proxy.server_port}", "no_proxy": ""}
    with ExitStack() as stack:

        def start(name, *arguments):
            command = [BIN / "dask", *arguments, *shared]
            return stack.enter_context(running(command, tmp_path / f"{name}.log", env=environment))

        start("scheduler", "scheduler", "--port", 0)
        workers = {name: start(name, "worker", "--no-nanny", "--nthreads", 1) for name in "ab"}
        wait_for(lambda: all("Registered to" in (tmp_path / f"{name}.log").read_text() for name in "ab"))
        yield pl.read_json(file)["address"].item(), workers, proxy


def test_steps_spread_over_a_dask_cluster_and_give_the_local_results_though_a_worker_is_killed(
    service, cluster, exam, board, published, tmp_path
):
    def done_by(worker):
        return set(re.findall(r"Task run '(.+?)' - Finished", (tmp_path / f"{worker}.log").read_text()))

    def analyses(worker):
        return {step for step in done_by(worker) if not step.startswith("Fitting")}

    address, workers, proxy = cluster
    command = service.ingest(exam, "small", board, 2020, COGPATH_DASK_SCHEDULER=address)
    wait_for(lambda: len(analyses("a")) > 1 or not command.process.is_alive(), 0.01)
    workers["a"].kill()
    assert "Publishing" not in command.output
    command.finish()
    assert len(analyses("a")) > 1 < len(analyses("b") - analyses("a"))
    assert proxy.asked == []
    for table in schema.tables():
        query = f"from {table.name} order by all"
        assert board.sql(query).equals(published.sql(query)), table.name


@pytest.fixture(scope="module")
def pool(service, tmp_path_factory):
    """deploy/prefect.yaml, deployed with its inbox named but COGPATH_WAREHOUSE unset. Gives the inbox."""
    folder = tmp_path_factory.mktemp("pool")
    file = folder / "prefect.yaml"
    file.write_text((DEPLOY / "prefect.yaml").read_text().replace("- name: ", "- name: pooled-"))
    service.prefect("work-pool", "create", "cogpath", "--type", "process")
    service.prefect("deploy", "--all", "--no-prompt", "--prefect-file", file, COGPATH_INBOX=str(folder))
    return folder


def test_a_worker_ingests_only_into_a_lasting_warehouse_and_leaves_no_empty_polls(service, pool, warm, exam):
    def poll(minutes_ago):
        due = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": due}}
        given = {"state": state, "parameters": {"warehouse": str(warm.root)}}
        return service.api(f"deployments/{inbox}/create_flow_run", given)["id"]

    inbox = service.api("deployments/name/inbox/pooled-scheduled")["id"]
    service.trigger("ingest/pooled-one-year", exam="nowhere", year=2024, **vars(exam))
    service.trigger("ingest/pooled-one-year", exam="pooled", year=2024, warehouse=warm.root, **vars(exam))
    polls = [poll(minutes) for minutes in range(5, 55, 5)]
    service.mark_as_from_a_schedule(polls)
    worker = [BIN / "prefect", "worker", "start", "--pool", "cogpath", "--limit", 1]
    with running(worker, pool / "log", env=service.environment | {"PREFECT_WORKER_QUERY_SECONDS": "1"}):
        lost, kept = service.ended("nowhere 2024"), service.ended("pooled 2024")
    assert (lost["state_type"], kept["state_type"]) == ("FAILED", "COMPLETED")
    assert "No warehouse is named" in lost["state"]["message"]
    assert warm.sql("select exam from runs where is_current").item() == "pooled"
    assert service.api("flow_runs/count", {"flow_runs": {"id": {"any_": polls}}}) == 0
    assert "Traceback" not in (pool / "log").read_text()
