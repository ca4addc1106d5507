"""Joining a Dask cluster. Only the `dask` extra can import this."""

from distributed import Worker, WorkerPlugin
from prefect.context import FlowRunContext
from prefect_dask.task_runners import DaskTaskRunner

from flows.service.access import Access
from tasks.runtime.faults import TransientFault


class _PastAnyProxy(WorkerPlugin):
    """Makes a Dask worker bypass its HTTP proxy, since each task carries the server's password."""

    idempotent = True

    def __init__(self, url: str) -> None:
        self.url = url

    def setup(self, worker: Worker) -> None:
        Access(self.url, None).bypass_proxy()


def connect() -> None:
    """Connects to the cluster. Call it before threads submit tasks, or each opens a connection of its own."""
    context, access = FlowRunContext.get(), Access.configured()
    if not (context and access and isinstance(context.task_runner, DaskTaskRunner)):
        return
    try:
        client = context.task_runner.client
    except OSError:
        raise TransientFault(f"No Dask scheduler answers at {context.task_runner.address}.") from None
    client.register_plugin(_PastAnyProxy(access.origin), f"cogpath {access.origin}")
