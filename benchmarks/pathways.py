"""The pathway steps on the full reading cohort."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from benchmarks.harness import Measurement, baseline, cohort, scratch, timed
from cdm_engine.pathways import progression, trace
from cdm_engine.states import all_states
from tasks.design.attributes import check_attributes
from tasks.hierarchy.evidence import weigh_prerequisites
from tasks.intake import stage_responses
from tasks.models.classification import classify_students, estimate_mastery
from tasks.models.fitting import fit_ability, fit_models, select_model
from tasks.opening import open_run
from tasks.pathways.levels import set_levels
from tasks.pathways.network import trace_pathways
from tasks.pathways.scales import fit_pathway_scales
from tasks.pathways.stability import check_stability
from tasks.run import Run
from tasks.study import Study
from warehouse.schema.pathways import STEP_SUPPORT



def measure() -> Iterator[Measurement]:
    with classified(pathways={"irt_per_pathway": True}) as run:
        for task in (trace_pathways, set_levels, check_stability, weigh_prerequisites, fit_pathway_scales):
            yield Measurement(task.name, timed(partial(task.fn, run))[0], baseline(cohort()))
        support = run.read(STEP_SUPPORT).filter(pathway=1)["support"]
        yield Measurement("Support of each step", result=" ".join(f"{each:.2f}" for each in support))
    yield _largest_network()


@contextmanager
def classified(**settings: object) -> Iterator[Run]:
    """A draft of the full reading cohort, as far as its classification by G-DINA."""
    files = cohort()
    study = Study.model_validate({"qmatrix": files.qmatrix, "models": {"candidates": ["GDINA"]}} | settings)
    with open_run(scratch(), "reading", 2020, files.responses, study) as run:
        for task in (
            stage_responses,
            check_attributes,
            fit_models,
            select_model,
            fit_ability,
            classify_students,
            estimate_mastery,
        ):
            task.fn(run)
        yield run


def _largest_network() -> Measurement:
    states, rng = all_states(16), np.random.default_rng(0)

    def work() -> int:
        network = trace(states, rng.exponential(size=len(states)))
        progression(network, states.mean(axis=1) + rng.normal(size=len(states)))
        return len(network.edges) if network.major_pathways else 0

    seconds, edges = timed(work)
    return Measurement("Pathways and levels on 65,536 states", seconds, result=f"{edges:,} edges")
