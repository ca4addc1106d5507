"""Says how firmly the data fix the pathways."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import polars as pl

from cdm_engine.findings import Finding, note, warning
from cdm_engine.pathways import Stability, split_half, stability, trace
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import Pooled
from tasks.models.fits import DiagnosticFit
from tasks.pathways.network import PathwayNetwork, route_rows
from tasks.pathways.settings import FIRM_SUPPORT
from tasks.runtime.sources import Progress, Setting
from tasks.runtime.steps import Outputs, step
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.pathways import LEARNING_ORDER, PATHWAYS, SPLIT_HALF, STEP_SUPPORT

Seed = Annotated[int, Setting("pathways.seed")]


@step("Checking how stable the dominant path is", STEP_SUPPORT, PATHWAYS, LEARNING_ORDER)
def check_stability(
    patterns: Pooled,
    fit: DiagnosticFit,
    network: PathwayNetwork,
    sampling: SurveyDesign,
    mastery: Annotated[pl.DataFrame, ATTRIBUTE_MASTERY],
    resamples: Annotated[int, Setting("pathways.resamples")],
    seed: Seed,
) -> Outputs:
    unsettled = set(mastery.filter(~pl.col("is_determined"))["attribute"])
    stable = stability(patterns, fit, network, sampling, resamples, seed, unsettled)
    numbers, names = range(1, len(network.major_pathways) + 1), fit.qmatrix.attributes
    yield STEP_SUPPORT, [row for number in numbers for row in _steps(stable, number)]
    yield PATHWAYS, [_pathway(stable, number, names) for number in numbers]
    support = dict(zip(network.order, stable.step_support(network.dominant_path)))
    known = [k for k in network.order if names[k] not in unsettled]
    yield (
        LEARNING_ORDER,
        [
            {
                "attribute": name,
                "place": known.index(k) + 1 if k in known else None,
                "support": support[k] if k in known else None,
                "earliest": None,
                "latest": None,
            }
            for k, name in enumerate(names)
        ],
    )
    yield from _findings(stable, names)


@step("Tracing the path in two random halves", SPLIT_HALF, when=lambda study: study.pathways.split_half)
def check_halves(
    patterns: Pooled,
    fit: DiagnosticFit,
    network: PathwayNetwork,
    sampling: SurveyDesign,
    seed: Seed,
    progress: Progress,
) -> Outputs:
    parts = []
    for number, half in enumerate(split_half(patterns, fit, sampling, seed, progress), 1):
        own = trace(half.states, half.shares * half.n_students)
        rows = route_rows(own, own.dominant_path, fit.qmatrix.attributes).with_columns(
            half=number,
            students=own.students[own.dominant_path],
            agrees=own.dominant_path == network.dominant_path,
            converged=half.converged,
        )
        parts.append(rows)
    yield SPLIT_HALF, pl.concat(parts)
    if (agreeing := sum(part["agrees"].all() for part in parts)) == len(parts):
        yield note("pathways.halves_agree", "dominant path")
    else:
        yield warning("pathways.halves_differ", "dominant path", n=agreeing)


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


def _findings(stable: Stability, names: Sequence[str]) -> Iterator[Finding]:
    network = stable.network
    if network.runner_up is None:
        yield note("pathways.forced", "dominant path")
        return
    support, doubts = stable.step_support(network.dominant_path), stable.doubts(network.dominant_path)
    weak = [names[k] for k in network.order[support < FIRM_SUPPORT]]
    if weak and doubts:
        yield warning(
            "pathways.undetermined", "dominant path", attributes=weak, causes=sorted(set(doubts.values()))
        )
    elif weak:
        yield warning("pathways.uncertain", "dominant path", attributes=weak)
