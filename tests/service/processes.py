"""Real cogpath processes: a service, and commands forked from a parent that has done the slow imports."""

import html
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from flows.service.access import Access
from warehouse.store import Warehouse

BIN = Path(sys.executable).parent
PATIENCE = 240  # seconds
ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
HERE = Path(__file__).parent
QUICK_START = {"PYTHONPATH": os.pathsep.join(map(str, [HERE / "startup", HERE.parents[1]]))}
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "flows.backfill",
        "flows.cli",
        "great_expectations",
        "tasks.products.comparison.writing",
        "tasks.reports.pages.cohort",
    ]
)


def wait_for(condition, pause=0.1):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


@contextmanager
def running(arguments, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, arguments)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


class Command:
    """`cogpath ARGUMENTS`, or any other function, in a process of its own. Its output goes to `log`."""

    def __init__(self, arguments, log, settings, main=None):
        self.log = log
        log.write_text("")
        self.process = FORKS.Process(
            target=_run, args=([*map(str, arguments)], log, settings, main), daemon=True
        )
        self.process.start()

    @property
    def output(self):
        return self.log.read_text()

    def reaches(self, text):
        wait_for(lambda: text in self.output or not self.process.is_alive(), pause=0.01)
        assert text in self.output, self.output

    def finish(self, expected=0):
        self.process.join(PATIENCE)
        assert self.process.exitcode == expected, self.output
        return self.output


def _run(arguments, log, settings, main):
    from prefect.context import refresh_global_settings_context

    from flows import cli, ingest, workers
    from flows.runtime import wait_for_records
    from tasks.runtime import prefect_tasks

    with log.open("a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    os.environ.update(settings)
    refresh_global_settings_context()
    ingest.ingest_year.task_runner = workers.task_runner()  # as its import would have, with these settings
    sys.argv = ["cogpath", *arguments]
    print("Started", flush=True)
    try:
        (main or cli.main)()
    finally:
        if prefect_tasks.begun:
            wait_for_records()  # a forked process skips the exit handlers that would send them


class Service:
    """`cogpath serve` on a free port, with its Prefect home and its warehouse in `folder`."""

    def __init__(self, folder, settings):
        self.folder, self.warehouse, self.port = folder, folder / "warehouse", 0
        self.settings = {"PREFECT_HOME": str(folder / "home"), **settings}
        self.stack = ExitStack()
        self.client = httpx.Client(timeout=PATIENCE, limits=httpx.Limits(max_keepalive_connections=0))

    def start(self):
        log = self.folder / "serve.log"
        options = ["--port", self.port, "--every", 5, "--warehouse", self.warehouse]
        command = running(
            [BIN / "cogpath", "serve", *options], log, env=os.environ | self.settings, cwd=self.folder
        )
        self.process = self.stack.enter_context(command)
        wait_for(lambda: "Ctrl-C" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        self.access = Access.read(self.folder / "home")
        self.port = httpx.URL(self.access.url).port

    def kill(self):
        """With its server and its runs, as a power cut would."""
        service = psutil.Process(self.process.pid)
        for process in [service, *service.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.stack.close()

    @property
    def environment(self):
        """That of a shell which has sourced the password's file."""
        return os.environ | self.settings | self.access.settings()

    def command(self, *arguments, main=None, **settings):
        log = self.folder / f"command-{time.monotonic_ns()}.log"
        return Command(arguments, log, self.settings | settings, main)

    def api(self, path, body=None):
        """Like the UI, it does not try again."""
        method, login = "GET" if body is None else "POST", tuple(self.access.login.split(":"))
        reply = self.client.request(method, f"{self.access.url}/{path}", json=body, auth=login)
        return reply.raise_for_status().json()

    def ingest(self, files, exam, board, year=2024, *options):
        cohort = ["--exam", exam, "--year", year, "--qmatrix", files.qmatrix, "--warehouse", board.root]
        return self.command("ingest", files.responses, *cohort, *options)

    def prefect(self, *arguments, **settings):
        words = [BIN / "prefect", *map(str, arguments)]
        done = subprocess.run(words, env=self.environment | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def trigger(self, deployment, **parameters):
        deployment_id = self.api(f"deployments/name/{deployment}")["id"]
        plain = {name: str(value) if isinstance(value, Path) else value for name, value in parameters.items()}
        return self.api(f"deployments/{deployment_id}/create_flow_run", {"parameters": plain})["id"]

    def runs_named(self, name):
        return self.api("flow_runs/filter", {"flow_runs": {"name": {"any_": [name]}}})

    def ended(self, name):
        """The flow run of this name, once it has ended."""
        return wait_for(lambda: [run for run in self.runs_named(name) if run["state_type"] in ENDED], 0.5)[0]

    def tasks(self, flow_run_id):
        runs = self.api("task_runs/filter", {"flow_runs": {"id": {"any_": [flow_run_id]}}})
        return {run["name"]: run for run in runs}

    def at_task(self, name, task):
        """The flow run of this name, once it has begun that task."""
        (run,) = wait_for(lambda: self.runs_named(name), 0.5)
        wait_for(lambda: task in self.tasks(run["id"]), 0.5)
        return run["id"]

    def outermost(self, flow_run_id):
        task = self.api(f"flow_runs/{flow_run_id}")["parent_task_run_id"]
        return self.api(f"task_runs/{task}")["flow_run_id"] if task else flow_run_id

    def cancel(self, flow_run_id):
        """As the UI's dialog does."""
        self.api(f"flow_runs/{flow_run_id}/set_state", {"state": {"type": "CANCELLING"}, "force": True})

    def pause(self, flow_run_id):
        """As the UI's dialog does."""
        details = {"pause_timeout": "2199-01-01T00:00:00Z", "pause_reschedule": True}
        state = {"type": "PAUSED", "name": "Suspended", "state_details": details}
        self.api(f"flow_runs/{flow_run_id}/set_state", {"state": state, "force": True})

    @contextmanager
    def publishing(self, root, name):
        """Holds the run of this name up just short of its commit. Gives its id, or else its parent's."""
        wait_for(lambda: any(root.glob("drafts/*/*.parquet")), 0.02)
        with Warehouse.open(root).lock():
            yield self.outermost(self.at_task(name, "Publishing"))

    def cancel_while_publishing(self, root, name):
        with self.publishing(root, name) as run:
            self.cancel(run)
            time.sleep(1.5)  # for the runner to act on it; the test passes whether or not it has
        assert "cancellation came too late" in self.log(run)
        return run

    def state(self, flow_run_id):
        return self.api(f"flow_runs/{flow_run_id}")["state"]

    def reaches(self, flow_run_id, *names):
        """Its state, once that has one of these names, or by default once the run has ended."""

        def reached():
            state = self.state(flow_run_id)
            return (state["name"] in names if names else state["type"] in ENDED) and state

        return wait_for(reached, 0.5)

    def log(self, flow_run_id):
        """Its whole log, once its last line has arrived."""
        chosen = {"logs": {"flow_run_id": {"any_": [flow_run_id]}}}

        def is_last(line):
            return line["message"].startswith("Finished in state") and not line["task_run_id"]

        wait_for(lambda: any(map(is_last, self.api("logs/filter", chosen))), 0.5)
        return "\n".join(line["message"] for line in self.api("logs/filter", chosen))

    def artifacts(self, flow_run_id):
        found = self.api("artifacts/filter", {"flow_runs": {"id": {"any_": [flow_run_id]}}})
        return {each["key"]: html.unescape(each["data"]) for each in found}

    def pinned(self, key):
        """The artifact of this key that is about the service's own warehouse or inbox."""
        found = self.api("artifacts/filter", {"artifacts": {"key": {"any_": [key]}}})
        own = (each for each in found if each["metadata_"]["folder"].startswith(str(self.warehouse)))
        return "".join(html.unescape(each["data"]) for each in own)

    def everything_prefect_holds(self):
        home = self.folder / "home"
        with closing(sqlite3.connect(home / "cogpath.db")) as database:
            results = [file.read_text() for file in home.glob("storage/*")]
            assert not results, "Prefect stored a result or an exception"
            return html.unescape("\n".join([*database.iterdump(), (self.folder / "serve.log").read_text()]))


@contextmanager
def serving(folder, **settings):
    service = Service(folder, settings)
    with service.stack:
        service.start()
        yield service
