"""`cogpath serve`: a server with its UI, the deployments, and the runner that executes them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from filelock import Timeout

from flows.service import server
from flows.service.access import Access, new_login
from flows.service.runtime import bypass_proxy, prefect_home, serving_lock
from warehouse.errors import Refusal
from warehouse.version import VERSION

if TYPE_CHECKING:
    from prefect.deployments.runner import RunnerDeployment
    from prefect.runner import Runner

POLL_SECONDS = 2
RUNS_AT_ONCE = 4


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
    bypass_proxy()
    os.environ["PYTHONSAFEPATH"] = "1"  # a `tasks` or `flows` in the working folder is not ours
    earlier = Access.read(home)
    login = (earlier and earlier.login) or new_login()
    settings = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui")}
    with serving, server.started(home, host, port, login, settings) as running:
        password_file = running.access.write(home)
        running.access.use()
        running.wait_until_ready()
        runner = _runner(warehouse, inbox, every)
        announce(running.access.url.removesuffix("/api"), password_file)
        _run_while(running, runner)


def _runner(warehouse: Path, inbox: Path, every: int) -> "Runner":
    from prefect.runner import Runner
    from prefect.types.entrypoint import EntrypointType

    from flows.backfill import backfill_years
    from flows.inbox import empty_inbox
    from flows.ingest import ingest_year

    runner = Runner(query_seconds=POLL_SECONDS, limit=RUNS_AT_ONCE)
    common: dict[str, Any] = {"version": VERSION, "entrypoint_type": EntrypointType.MODULE_PATH}
    parameters = {"warehouse": str(warehouse)}
    for deployment in (
        ingest_year.to_deployment("one-year", parameters=parameters, **common),
        backfill_years.to_deployment("many-years", parameters=parameters, **common),
        empty_inbox.to_deployment(
            "scheduled", parameters=parameters | {"inbox": str(inbox)}, interval=every, **common
        ),
    ):
        runner.add_deployment(cast("RunnerDeployment", deployment))  # a coroutine only in async code
    return runner


def _run_while(running: server.Server, runner: "Runner") -> None:
    """Ends with an error if the server dies, so that a service manager restarts both."""
    import asyncio

    async def watch() -> None:
        serving = asyncio.create_task(runner.start())
        while not serving.done():
            await asyncio.wait([serving], timeout=1)
            if running.process.poll() is not None:
                raise Refusal(f"The Prefect server stopped; {running.log} says why.")
        serving.result()

    asyncio.run(watch())
