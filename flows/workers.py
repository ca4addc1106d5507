"""Where the fits of a flow run: on this machine's threads, or on a Dask cluster."""

import os
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

DASK_SETTING = "COGPATH_DASK_SCHEDULER"
COHORTS_ON_A_CLUSTER = 4  # each holds its responses in the flow's own memory while it stages them


def task_runner() -> TaskRunner[Any]:
    if address := os.environ.get(DASK_SETTING):
        from prefect_dask import DaskTaskRunner

        return DaskTaskRunner(address=address)
    return ThreadPoolTaskRunner(max_workers=os.cpu_count())


def cohorts_at_once() -> int:
    """One cohort's fits already keep one machine busy."""
    return COHORTS_ON_A_CLUSTER if os.environ.get(DASK_SETTING) else 1
