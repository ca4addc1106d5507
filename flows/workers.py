"""Where the steps of a flow run: on this machine's threads, or on a Dask cluster."""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from cdm_engine.kernel.threads import taking_a_core, thread_count
from tasks.runtime.jobs import Digests, Job
from tasks.runtime.prefect_tasks import progress, task_of
from tasks.runtime.run import Run
from tasks.runtime.steps import Step, steps_in
from warehouse.errors import Fault

DASK_SETTING = "COGPATH_DASK_SCHEDULER"
# by judgement: each holds its responses in the flow's own memory while it stages them
COHORTS_ON_A_CLUSTER = 4
JOBS_ON_A_CLUSTER = 32  # of one cohort, at once; by judgement, since each takes a waiting thread here


def task_runner() -> TaskRunner[Any]:
    if not (address := os.environ.get(DASK_SETTING)):
        return ThreadPoolTaskRunner()
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ModuleNotFoundError:
        raise Fault(
            f"{DASK_SETTING} is set, but Dask is not installed. Install cogpath with its `dask` extra."
        ) from None
    return DaskTaskRunner(address=address)


def in_turn(run: Run, steps: Sequence[Step[...]]) -> None:
    """Runs the steps one after another, on the flow's own machine."""
    run.work.in_turn(steps, _here)


def side_by_side(run: Run, *subjects: ModuleType) -> None:
    """Runs every step of these packages, each as soon as what it reads is written."""
    if os.environ.get(DASK_SETTING):
        from flows.service.cluster import connect

        connect()
        run.work.side_by_side(steps_in(*subjects), _on_the_cluster, JOBS_ON_A_CLUSTER)
    else:
        run.work.side_by_side(steps_in(*subjects), _here, thread_count())


def cohorts_at_once() -> int:
    """Gives how many years a backfill runs at once. One cohort's fits already keep one machine busy."""
    return COHORTS_ON_A_CLUSTER if os.environ.get(DASK_SETTING) else 1


def _here(job: Job) -> Digests:
    with taking_a_core():
        return task_of(job)(job)


def _on_the_cluster(job: Job) -> Digests:
    progress.info(str(job))
    return task_of(job).submit(job).result()
