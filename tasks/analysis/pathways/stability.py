"""Measures the stability of the pathways: over posterior draws, and between random halves of the cohort."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine import Fit
from cdm_engine.data.states import raked
from cdm_engine.findings import note, warning
from cdm_engine.pathways import Stability, split_half, stability, trace
from cdm_engine.pathways.support import TAIL
from cdm_engine.storage import StoredFits, fits_arrays
from tasks.analysis.models.candidates import SelectedFit
from tasks.analysis.models.fits import Diagnosis
from tasks.analysis.pathways.network import PathwayNetwork, route_rows
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import Pooled
from tasks.runtime.steps import Outputs, ReportProgress, Setting, archive, step
from tasks.study.sections import FIRM_SUPPORT
from warehouse.schema.pathways import LEARNING_ORDER, PATHWAYS, SPLIT_HALF, STEP_SUPPORT

HALVES = archive("halves", fits_arrays, StoredFits)
MOSTLY_PRIOR = 0.5  # above this `prior_part`, the prior says more about an attribute than the answers do
SHORT_RIDGE = 0.05  # a range of mastery that is too short to change an order; by judgement


@step("Checking how firm the order of learning is", STEP_SUPPORT, PATHWAYS, LEARNING_ORDER)
def check_stability(patterns: Pooled, posterior: Diagnosis, network: PathwayNetwork) -> Outputs:
    stable = stability(patterns, posterior, network)
    numbers, names = range(1, len(network.major_pathways) + 1), stable.attributes
    order = list(_order(stable))
    yield STEP_SUPPORT, [row for number in numbers for row in _steps(stable, number)]
    yield PATHWAYS, [_pathway(stable, number, names) for number in numbers]
    yield LEARNING_ORDER, order
    if network.runner_up is None:
        yield note("pathways.forced", "dominant path")
    elif weak := [row["attribute"] for row in order if row["place"] and row["support"] < FIRM_SUPPORT]:
        yield warning("pathways.uncertain", "dominant path", attributes=weak)


@step("Fitting two random halves", HALVES, when=lambda study: study.pathways.split_half)
def fit_halves(
    patterns: Pooled,
    selected: SelectedFit,
    sampling: SurveyDesign,
    seed: Annotated[int, Setting("pathways.seed")],
    progress: ReportProgress,
) -> Outputs:
    first, second = split_half(patterns, replace(selected, monotone=True), sampling, seed, progress)
    yield HALVES, {"first": first, "second": second}


@step("Tracing the path in each half", SPLIT_HALF)
def check_halves(
    halves: Annotated[Mapping[str, Fit], HALVES], posterior: Diagnosis, network: PathwayNetwork
) -> Outputs:
    """Compares each half's order of learning with the whole cohort's.

    A half is fitted by maximum likelihood, which can land anywhere on a ridge, so attributes on a ridge are
    not compared. It is a discrete fit, so of graded skills it gives only the mastery, which places the cuts.
    """
    parts, agreeing, intervals = [], 0, posterior.intervals()
    is_on_ridge = (posterior.prior_part > MOSTLY_PRIOR) & (intervals.high - intervals.low > SHORT_RIDGE)
    known = posterior.is_determined & ~is_on_ridge
    for number, half in enumerate(halves.values(), 1):
        shares = (
            raked(posterior.shares, half.states, half.mastery)
            if posterior.mastery_model == "graded"
            else half.shares
        )
        own = trace(half.states, shares * half.n_students)
        rows = route_rows(own, own.dominant_path, half.qmatrix.attributes).with_columns(
            half=number,
            students=own.students[own.dominant_path],
            agrees=own.dominant_path == network.dominant_path,
            converged=half.converged,
        )
        parts.append(rows)
        agreeing += np.array_equal(own.order[known[own.order]], network.order[known[network.order]])
    yield SPLIT_HALF, pl.concat(parts)
    if known.sum() > 1 and agreeing == len(parts):
        yield note("pathways.halves_agree", "dominant path")
    elif known.sum() > 1:
        yield warning("pathways.halves_differ", "dominant path", n=agreeing)


def _order(stable: Stability) -> Iterator[dict[str, Any]]:
    """The rows of `learning_order`.

    An attribute's place counts only the determined ones that are gained before it.
    """
    known = stable.order.tolist()
    gained = (~stable.network.states[stable.paths]).sum(axis=1)  # (draws, attributes): at which step
    for k in stable.network.order.tolist():
        is_earlier = gained[:, known] < gained[:, [k]]  # (draws, determined attributes)
        earliest, latest = np.quantile(
            is_earlier.sum(axis=1) + 1, [TAIL, 1 - TAIL], method="nearest"
        ).tolist()
        row = {
            "attribute": stable.attributes[k],
            "place": None,
            "support": None,
            "earliest": earliest,
            "latest": latest,
        }
        if k in known:
            as_on_the_path = is_earlier == (np.arange(len(known)) < known.index(k))
            row |= {"place": known.index(k) + 1, "support": float(as_on_the_path.all(axis=1).mean())}
        yield row


def _steps(stable: Stability, number: int) -> Iterator[dict[str, object]]:
    route = stable.network.major_pathways[number - 1]
    doubts = stable.doubts(route)
    for index, support in enumerate(stable.step_support(route).tolist()):
        yield {"pathway": number, "step": index + 1, "support": support, "rests_on": doubts.get(index)}


def _pathway(stable: Stability, number: int, names: Sequence[str]) -> dict[str, object]:
    network = stable.network
    route = network.major_pathways[number - 1]
    return {
        "pathway": number,
        "role": {1: "dominant", 2: "runner-up"}.get(number, "alternative"),
        "attributes": " > ".join(names[k] for k in network.lattice.gained(route)),
        "students": float(network.students[route].sum()),
        "support": float(stable.path_support(route)),
        "rests_on": ", ".join(sorted(set(stable.doubts(route).values()))) or None,
    }
