"""Where the heavy steps of a flow run: on this machine's threads, or on a Dask cluster."""

import os
from typing import Any

from prefect import Task
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from tasks.run import Run
from tasks.steps import progress

DASK_SETTING = "COGPATH_DASK_SCHEDULER"
COHORTS_ON_A_CLUSTER = 4  # each holds its responses in the flow's own memory while it stages them


def task_runner() -> TaskRunner[Any]:
    if address := os.environ.get(DASK_SETTING):
        from prefect_dask.task_runners import DaskTaskRunner

        return DaskTaskRunner(address=address)
    return ThreadPoolTaskRunner(max_workers=os.cpu_count())


def delegate(run: Run, *steps: Task[..., None]) -> None:
    """Takes the steps in turn, each on a worker of the cluster if there is one."""
    for step in steps:
        if os.environ.get(DASK_SETTING):
            progress.info(step.task_run_name)
            step.submit(run).result()
        else:
            step(run)


def cohorts_at_once() -> int:
    """One cohort's fits already keep one machine busy."""
    return COHORTS_ON_A_CLUSTER if os.environ.get(DASK_SETTING) else 1
