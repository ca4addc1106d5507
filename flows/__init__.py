"""Prefect flows, and the command line that starts them."""

import atexit
import gc

import tasks  # noqa: F401  (switches telemetry off before anything here imports Prefect)


def collect_seldom() -> None:
    """Tunes the garbage collector of a process that is cogpath's own: a command's or a deployment's."""
    gc.set_threshold(1_000_000)  # the default collects so often that it adds a third to the large imports
    atexit.register(gc.freeze)  # collecting those modules at exit would take a second more
