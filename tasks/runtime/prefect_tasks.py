"""Makes Prefect tasks that log their progress, retry transient faults, and reveal no student's data."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import TaskRunContext

from tasks.runtime.faults import explained, is_transient
from tasks.runtime.jobs import Digests, Job
from tasks.runtime.pace import pacing
from tasks.runtime.run import Run
from warehouse.errors import Refusal

P = ParamSpec("P")
R = TypeVar("R")

progress = logging.getLogger("cogpath.progress")  # the command line shows it on standard error
begun: set[UUID] = set()  # the task runs of this process that the server may not have recorded yet

RETRY_DELAYS = [1.0, 5.0, 20.0]  # seconds; by judgement, to outlast a brief outage of the storage


def announced(doing: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Makes a Prefect task that announces itself. `doing` may name arguments: "Fitting {model}"."""

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @wraps(function)
        def announcing(*args: P.args, **kwargs: P.kwargs) -> R:
            arguments = signature(function).bind(*args, **kwargs)
            arguments.apply_defaults()
            if isinstance(run := arguments.arguments.get("run"), Run):
                run.checkpoint()
            progress.info(doing.format(**arguments.arguments))
            if context := TaskRunContext.get():
                begun.add(context.task_run.id)
            with _withholding_data():
                return function(*args, **kwargs)

        return task(
            task_run_name=doing,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_DELAYS),
            retry_delay_seconds=RETRY_DELAYS,
            retry_condition_fn=_should_retry,
        )(announcing)

    return decorate


@contextmanager
def _withholding_data() -> Iterator[None]:
    try:
        yield
    except Exception as fault:
        if TaskRunContext.get() is None and not isinstance(fault, Refusal):
            raise
        raise explained(fault) from None


def _should_retry(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, Exception) and is_transient(state.data)


def _said_once(record: logging.LogRecord) -> bool:
    """A log filter that drops Prefect's repetition of why a flow ended, which the flow has already logged."""
    if ending := re.match(r"Finished in state \w+", record.getMessage()):
        record.msg, record.args = ending[0], ()
        record.send_to_api = record.name != "prefect.task_runs"  # one for each task would bury the outcome
    if re.match(r"(Running hook|Hook) '\w+' (in response|finished)", record.getMessage()):
        return False
    return not (record.exc_info and isinstance(record.exc_info[1], Refusal))


@announced("{job}")
def perform(job: Job) -> Digests:
    def say(news: str) -> None:
        progress.info(f"{job}: {news}")
        if TaskRunContext.get():
            get_run_logger().info(news)

    with pacing(say):
        return job.perform()


def task_of(job: Job) -> Task[[Job], Digests]:
    return perform.with_options(name=job.step.name)


for _logger in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_said_once)
