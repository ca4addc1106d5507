"""The pathway steps on the full reading cohort."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from benchmarks.harness import Measurement, baseline, cohort, scratch, timed
from cdm_engine.pathways import progression, trace
from cdm_engine.states import all_states
from tasks import models, scoring
from tasks.hierarchy.evidence import weigh_prerequisites
from tasks.hierarchy.network import train_network
from tasks.intake.contents import DESIGN, READING
from tasks.pathways.levels import set_levels
from tasks.pathways.network import trace_pathways
from tasks.pathways.scales import fit_pathway_scales
from tasks.pathways.stability import check_halves, check_stability
from tasks.runtime.run import Run, open_run
from tasks.runtime.steps import steps_in
from tasks.statistics.selection import select_item_models
from tasks.study import Study
from warehouse.schema.pathways import STEP_SUPPORT


def measure() -> Iterator[Measurement]:
    with classified(pathways={"irt_per_pathway": True}) as run:
        for task in (
            trace_pathways,
            set_levels,
            check_stability,
            check_halves,
            weigh_prerequisites,
            fit_pathway_scales,
        ):
            yield Measurement(task.name, timed(partial(run.work.in_turn, [task]))[0], baseline(cohort()))
        support = run.folder.read(STEP_SUPPORT).filter(pathway=1)["support"]
        yield Measurement("Support of each step", result=" ".join(f"{each:.2f}" for each in support))
    yield _largest_network()


@contextmanager
def classified(**settings: object) -> Iterator[Run]:
    """A draft of the full reading cohort, as far as its classification by G-DINA."""
    files = cohort()
    study = Study.model_validate({"qmatrix": files.qmatrix, "models": {"candidates": ["GDINA"]}} | settings)
    with open_run(scratch(), "reading", 2020, files.responses, study) as run:
        run.work.in_turn([*READING, *DESIGN])
        run.work.side_by_side([*steps_in(models, scoring), select_item_models, train_network])
        yield run


def _largest_network() -> Measurement:
    states, rng = all_states(16), np.random.default_rng(0)

    def work() -> int:
        network = trace(states, rng.exponential(size=len(states)))
        progression(network, states.mean(axis=1) + rng.normal(size=len(states)))
        return len(network.edges) if network.major_pathways else 0

    seconds, edges = timed(work)
    return Measurement("Pathways and levels on 65,536 states", seconds, result=f"{edges:,} edges")
