"""What every task has in common."""

import errno
import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import State

P = ParamSpec("P")
R = TypeVar("R")

progress = logging.getLogger("cogpath.progress")  # the command line shows it on standard error

RETRY_DELAYS = [1.0, 5.0, 20.0]  # seconds
PASSING_ERRNOS = {errno.EAGAIN, errno.EBUSY, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE}


def step(doing: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Makes a Prefect task that announces itself. `doing` may name arguments: "Fitting {model}"."""

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @wraps(function)
        def announced(*args: P.args, **kwargs: P.kwargs) -> R:
            progress.info(
                doing.format(**dict(zip(function.__code__.co_varnames, args, strict=False)), **kwargs)
            )
            return function(*args, **kwargs)

        return task(
            task_run_name=doing,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_DELAYS),
            retry_delay_seconds=RETRY_DELAYS,
            retry_condition_fn=_may_pass,
        )(announced)

    return decorate


def is_passing(fault: object) -> bool:
    """Whether trying again could help: true of a storage or network hiccup, never of bad data."""
    return isinstance(fault, TimeoutError | ConnectionError) or (
        isinstance(fault, OSError) and fault.errno in PASSING_ERRNOS
    )


def _may_pass(task: Any, task_run: Any, state: State[Any]) -> bool:
    return is_passing(state.data)
