"""Says how firmly the data fix the pathways."""

from collections.abc import Iterator, Sequence

import polars as pl

from cdm_engine import Fit
from cdm_engine.findings import Finding
from cdm_engine.pathways import Network, Stability, split_half, stability, trace
from tasks.fits import stored_fit
from tasks.groups.sampling import sampling
from tasks.inputs import patterns
from tasks.pathways.network import route_rows, stored_network
from tasks.pathways.settings import FIRM_SUPPORT
from tasks.run import Run
from tasks.steps import step
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY
from warehouse.schema.pathways import PATHWAYS, SPLIT_HALF, STEP_SUPPORT


@step("Checking how stable the dominant path is")
def check_stability(run: Run) -> None:
    fit, network, settings = stored_fit(run), stored_network(run), run.study.pathways
    unsettled = set(run.read(ATTRIBUTE_MASTERY).filter(~pl.col("is_determined"))["attribute"])
    stable = stability(
        patterns(run), fit, network, sampling(run), settings.resamples, settings.seed, unsettled
    )
    numbers, names = range(1, len(network.major_pathways) + 1), fit.qmatrix.attributes
    run.write(STEP_SUPPORT, [row for number in numbers for row in _steps(stable, number)])
    run.write(PATHWAYS, [_pathway(stable, number, names) for number in numbers])
    run.note("stability", _findings(stable, names))
    if settings.split_half:
        _check_halves(run, fit, network)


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
        yield Finding("info", "dominant path", "Only one path is permitted, so its support says nothing.")
        return
    support, doubts = stable.step_support(network.dominant_path), stable.doubts(network.dominant_path)
    if weak := [names[k] for k in network.order[support < FIRM_SUPPORT]]:
        message = f"The dominant path is uncertain about the place of {', '.join(weak)}."
        if doubts:
            message += f" The exam's design cannot determine {', '.join(sorted(set(doubts.values())))} there."
        yield Finding("warning", "dominant path", message)


def _check_halves(run: Run, fit: Fit, network: Network) -> None:
    parts, halves = [], split_half(patterns(run), fit, sampling(run), run.study.pathways.seed, run.checkpoint)
    for number, half in enumerate(halves, 1):
        own = trace(half.states, half.shares * half.n_students)
        rows = route_rows(own, own.dominant_path, fit.qmatrix.attributes).with_columns(
            half=number,
            students=own.students[own.dominant_path],
            agrees=own.dominant_path == network.dominant_path,
            converged=half.converged,
        )
        parts.append(rows)
    run.write(SPLIT_HALF, pl.concat(parts))
    agreeing = sum(part["agrees"].all() for part in parts)
    message = (
        f"{('Neither', 'Only one', 'Each')[agreeing]} of two random halves gives the cohort's dominant path."
    )
    run.note("split half", [Finding("info" if agreeing == 2 else "warning", "dominant path", message)])
