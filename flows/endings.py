"""How a flow run ends: in a state that is true, with its reason logged once and in plain words."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar, cast
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.objects import State
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed, Failed

from flows.service import orphans
from tasks.release.artifacts import wait_until_shown
from tasks.runtime import faults
from tasks.runtime.cancelling import is_cancelled
from tasks.runtime.run import Abandoned

P = ParamSpec("P")
R = TypeVar("R")


def attended(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a flow end in a true state with a plain message. Its caller still gets its result or error.

    Put it under `@flow`.
    """

    def attend(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        orphans.claim(flow_run.id)
        if deployment.id and not faults.options.get(None):
            faults.options.set({name: f"the `{name}` field" for name in signature(function).parameters})
        try:
            state = cast(State[Any], function(*args, **kwargs))
        except Exception as fault:
            state = _stopped_by(fault)
        _conclude(state)
        return state

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return (
            cast(R, copy_context().run(attend, *args, **kwargs)) if flow_run.id else function(*args, **kwargs)
        )

    return run


def completed(result: R, message: str, name: str = "Completed") -> R:
    """Wraps the result of an `attended` flow in its final state."""
    return cast(R, Completed(name=name, message=message, data=result)) if flow_run.id else result


def _stopped_by(fault: Exception) -> State[Any]:
    refusal = faults.explained(fault)
    message = "\n".join([str(refusal), *getattr(refusal, "__notes__", ())])
    return (Cancelled if isinstance(refusal, Abandoned) else Failed)(message=message, data=refusal)


def _conclude(state: State[Any]) -> None:
    wait_until_shown()
    is_late = not state.is_cancelled() and is_cancelled(flow_run.id)
    if is_late:
        state.message = f"{state.message}\nThe cancellation came too late to change that."
    get_run_logger().log(logging.ERROR if state.is_failed() else logging.INFO, state.message)
    if is_late:  # unforced, Prefect lets a run that is cancelling end in no other way
        same = State[Any](type=state.type, name=state.name, message=state.message)
        get_client(sync_client=True).set_flow_run_state(UUID(flow_run.id), same, force=True)
