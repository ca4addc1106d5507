"""Sending artifacts to Prefect in the background, so that its outage neither delays nor fails a run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from prefect.artifacts import create_markdown_artifact

from tasks.runtime.prefect_tasks import progress

_courier = ThreadPoolExecutor(1, "artifacts")


def show(key: str, description: str, markdown: Callable[[], str]) -> None:
    def send() -> None:
        try:
            create_markdown_artifact(markdown(), key, description)
        except Exception as fault:
            progress.warning(f"The {key} artifact is missing from Prefect ({type(fault).__name__}).")

    _courier.submit(copy_context().run, send)


def wait_until_shown() -> None:
    _courier.submit(lambda: None).result()
