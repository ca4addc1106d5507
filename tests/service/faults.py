"""A flow whose steps fail on purpose."""

import duckdb
from prefect import flow

from flows.endings import attended
from flows.runtime import prefect_runtime
from tasks.runtime.prefect_tasks import announced
from warehouse.errors import Fault

faults = [duckdb.IOException('IO Error: Could not read "pupil-00042": Stale file handle')]


@announced("Flaky")
def flaky():
    if faults:
        raise faults.pop()


@announced("Broken")
def broken():
    int(f"pupil-{42:05}")


@flow(flow_run_name="faults")
@attended
def both():
    flaky()
    broken()


def flaky_then_broken():
    with prefect_runtime():
        try:
            both()
        except Fault as fault:
            print(fault.details, flush=True)
