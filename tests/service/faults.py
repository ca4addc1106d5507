"""A flow whose steps fail on purpose."""

import errno

from prefect import flow

from flows.service.runtime import prefect_runtime
from tasks.steps import step
from warehouse.errors import Fault

faults = [OSError(errno.ESTALE, "Stale file handle")]


@step("Flaky")
def flaky():
    if faults:
        raise faults.pop()


@step("Broken")
def broken():
    int(f"pupil-{42:05}")


@flow(flow_run_name="faults")
def both():
    flaky()
    broken()


def flaky_then_broken():
    with prefect_runtime():
        try:
            both()
        except Fault as fault:
            print(fault.details, flush=True)
