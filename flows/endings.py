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
from prefect.exceptions import Pause
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed, Failed

from flows import collect_seldom
from flows.fields import form_words
from flows.service import orphans
from tasks.release.artifacts import wait_until_shown
from tasks.release.standing import LINE, PARTLY_STORED
from tasks.runtime import faults
from tasks.runtime.cancelling import stop_request, take_charge
from tasks.runtime.run import Abandoned

P = ParamSpec("P")
R = TypeVar("R")

PAUSED = "It is paused. Resume starts it again, and reuses the work that was finished."


def attended(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a flow end in a true state with a plain message. Its caller still gets its result or error.

    Put it under `@flow`.
    """

    def attend(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        orphans.claim()
        if not flow_run.parent_flow_run_id:
            take_charge()
        if deployment.id and not faults.options.get(None):
            collect_seldom()
            faults.options.set(form_words(signature(function).parameters))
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
    state: State[Any] = (Cancelled if isinstance(refusal, Abandoned) else Failed)(
        message=message, data=refusal
    )
    state.name = PARTLY_STORED if LINE.search(message) else state.name
    return state


def _conclude(state: State[Any]) -> None:
    """Logs the outcome. If the run was asked to stop, it also makes the state agree with what was done."""
    wait_until_shown()
    request = stop_request(flow_run.id)
    if request and request.is_paused() and state.is_cancelled() and _can_resume():
        state.message = f"{PAUSED}\n{state.message}"
        get_run_logger().info(state.message)
        paused = State[Any](type=request.type, name=request.name, state_details=request.state_details)
        raise Pause(state=_forced(paused, state.message))
    is_late = request and not state.is_cancelled()
    if request and is_late:
        asked = "pause" if request.is_paused() else "cancellation"
        state.message = f"{state.message}\nThe {asked} came too late to change that."
    get_run_logger().log(logging.ERROR if state.is_failed() else logging.INFO, state.message)
    if is_late:  # unforced, Prefect lets a run that is cancelling end in no other way
        _forced(State[Any](type=state.type, name=state.name), state.message)


def _can_resume() -> bool:
    return bool(deployment.id) and not flow_run.parent_flow_run_id


def _forced(state: State[Any], message: str | None) -> State[Any]:
    state.message = message
    get_client(sync_client=True).set_flow_run_state(UUID(flow_run.id), state, force=True)
    return state
