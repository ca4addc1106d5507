"""An ingest with no server running, in a home that Prefect has never used."""

import os
import sqlite3
import subprocess
from contextlib import closing

import psutil

from tests.service.processes import BIN, running, wait_for


def ingest(exam, board):
    options = ["--exam", "e", "--year", "2020", "--qmatrix", exam.qmatrix, "--warehouse", board.root]
    return [BIN / "cogpath", "ingest", exam.responses, *options]


def test_it_shows_progress_then_a_summary_and_records_every_task(exam, warm, tmp_path):
    """The user's own database, even one that their profile names, is left alone."""
    (tmp_path / "prefect.db").touch()
    own = f'PREFECT_API_DATABASE_CONNECTION_URL = "sqlite+aiosqlite:///{tmp_path}/prefect.db"'
    (tmp_path / "profiles.toml").write_text(f'active = "own"\n[profiles.own]\n{own}\n')
    environment = os.environ | {"PREFECT_HOME": str(tmp_path)}
    done = subprocess.run(ingest(exam, warm), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("e 2020: run")
    steps = [line.partition(" s  ")[2] for line in done.stderr.splitlines()[1:]]
    with closing(sqlite3.connect(tmp_path / "cogpath.db")) as database:
        recorded = database.execute("select name, state_type from task_run").fetchall()
        (flow_run,) = database.execute("select id from flow_run").fetchone()
    assert (tmp_path / "prefect.db").read_bytes() == b""
    assert sorted(recorded) == sorted((step, "COMPLETED") for step in steps)
    assert warm.sql("select flow_run_id from runs").item() == flow_run


def test_the_temporary_server_does_not_outlive_a_killed_ingest(exam, board, tmp_path):
    environment = os.environ | {"PREFECT_HOME": str(tmp_path)}
    with running(ingest(exam, board), tmp_path / "log", env=environment) as process:
        (server,) = wait_for(lambda: psutil.Process(process.pid).children())
        process.kill()
    wait_for(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    assert "Publishing" not in (tmp_path / "log").read_text()
