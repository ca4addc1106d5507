"""`cogpath serve`: a server with its UI, the deployments, and the runner that executes them."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from filelock import Timeout

from flows.service import server
from flows.service.access import Access, new_login, prefect_home, serving_lock
from warehouse.errors import Refusal
from warehouse.version import VERSION

if TYPE_CHECKING:
    from prefect.deployments.runner import RunnerDeployment
    from prefect.runner import Runner

POLL_SECONDS = 2  # between the runner's looks for new runs; by judgement, short enough to seem prompt
TIDY_SECONDS = 5  # between looks for orphaned runs and new decisions, likewise
PUBLISHING_SECONDS = 10  # for which a service that is stopping lets a run go on publishing; by judgement
RUNS_AT_ONCE = 4  # by judgement: each run takes its own memory and threads

log = logging.getLogger("cogpath.service")


def serve(
    host: str, port: int, warehouse: Path, inbox: Path, every: int, announce: Callable[[str, Path], None]
) -> None:
    """Runs until it is interrupted. `announce` gets the UI's address and the password's file."""
    home = prefect_home()
    try:
        serving = serving_lock().acquire()
    except Timeout:
        raise Refusal(
            f"`cogpath serve` already runs from {home}. Give another its own PREFECT_HOME."
        ) from None
    os.environ["PYTHONSAFEPATH"] = "1"  # a `tasks` or `flows` in the working folder is not ours
    os.environ["PREFECT_DEPLOYMENTS_CLEAR_SCHEDULES_ON_EMPTY"] = "true"
    earlier = Access.read(home)
    login = (earlier and earlier.login) or new_login()
    settings = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui")}
    if database := os.environ.get(server.DATABASE_SETTINGS[0]):
        settings |= dict.fromkeys(server.DATABASE_SETTINGS, database)
    with serving, server.Server(home, host, port, login, settings) as running:
        password_file = running.access.write(home)
        running.access.use()
        running.wait_until_ready()
        runner = _runner(warehouse, inbox, every)
        announce(running.access.url.removesuffix("/api"), password_file)
        asyncio.run(_run_beside(running, runner))


def _runner(warehouse: Path, inbox: Path, every: int) -> "Runner":
    """Makes the runner, registers the deployments, and starts the periodic jobs that go with it."""
    from prefect.runner import Runner

    from flows.service.orphans import end_orphaned_runs, undo_late_cancellations
    from flows.service.restater import Restater
    from flows.service.watchdog import Watchdog

    class Stopping(Runner):
        async def cancel_all(self) -> None:
            """Also stops the runs that Prefect leaves alone, such as a backfill that has stored a year."""
            await super().cancel_all()
            for run in self._process_manager.flow_run_ids():
                if not await self._process_manager.wait_for_exit(run, PUBLISHING_SECONDS):
                    await self._process_manager.kill(run)

    runner = Stopping(query_seconds=POLL_SECONDS, limit=RUNS_AT_ONCE, pause_on_shutdown=False)
    ids = {each.full_name: cast(UUID, runner.add_deployment(each)) for each in _deployments(warehouse, inbox)}
    end_orphaned_runs(list(ids.values()))
    _repeat(end_orphaned_runs, TIDY_SECONDS, runner)
    _repeat(undo_late_cancellations, TIDY_SECONDS, runner)
    _repeat(Restater(warehouse).look, TIDY_SECONDS, runner)
    _repeat(Watchdog(inbox, ids["inbox/scheduled"]).look, every, runner)
    return runner


def _deployments(warehouse: Path, inbox: Path) -> list["RunnerDeployment"]:
    """Declares the deployments, without schedules. If someone has paused the inbox's, it stays paused."""
    from prefect import get_client
    from prefect.types.entrypoint import EntrypointType

    from flows.backfill import backfill_years
    from flows.inbox import empty_inbox
    from flows.ingest import ingest_year
    from flows.signoff import approve_run, discard_run, roll_back_year

    with get_client(sync_client=True) as client:
        paused = {each.name for each in client.read_deployments() if each.paused and not each.schedules}

    def deployment(flow: Any, name: str, **folders: Path) -> Any:
        parameters = {field: str(path) for field, path in {"warehouse": warehouse, **folders}.items()}
        options = {"version": VERSION, "entrypoint_type": EntrypointType.MODULE_PATH, "schedules": []}
        return flow.to_deployment(
            name, parameters=parameters, paused="inbox" in folders and name in paused, **options
        )

    return [
        deployment(ingest_year, "one-year"),
        deployment(backfill_years, "many-years"),
        deployment(empty_inbox, "scheduled", inbox=inbox),
        deployment(approve_run, "held-run"),
        deployment(discard_run, "held-run"),
        deployment(roll_back_year, "published-year"),
    ]


def _repeat(job: Callable[[], None], seconds: float, runner: "Runner") -> None:
    """Repeats a job in a thread. It ends with the runner, whose own cancellations are not a person's."""

    def loop() -> None:
        while not runner.stopping:
            try:
                job()
            except Exception as fault:
                log.warning(f"{job.__qualname__} failed, and will be tried again: {fault!r}")
            time.sleep(seconds)

    threading.Thread(target=loop, daemon=True).start()


async def _run_beside(running: server.Server, runner: "Runner") -> None:
    """Runs the runner, and restarts the server if it dies. The flow runs wait for it meanwhile."""
    serving = asyncio.create_task(runner.start())
    while not serving.done():
        await asyncio.wait([serving], timeout=1)
        if running.has_stopped():
            log.warning(f"The Prefect server stopped; {running.log} may say why. Starting it again.")
            running.start()
            await asyncio.to_thread(running.wait_until_ready)
    serving.result()
