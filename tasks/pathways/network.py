"""Traces the pathway network from the stored counts of each state."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import polars as pl

from cdm_engine.arrays import IntArray
from cdm_engine.findings import Finding
from cdm_engine.pathways import Network, score_spread, trace
from cdm_engine.states import parse_states, state_labels
from tasks.inputs import qmatrix
from tasks.run import Run
from tasks.steps import step
from warehouse.schema.diagnoses import PATTERN_STATES, STATE_COUNTS
from warehouse.schema.inputs import PATTERNS
from warehouse.schema.pathways import PATHWAY_EDGES, PATHWAY_ROUTES, PATHWAY_STATES, SCORE_SPREAD


@step("Tracing the pathways")
def trace_pathways(run: Run) -> None:
    network, names = stored_network(run), qmatrix(run).attributes
    _write_states(run, network, names)
    _write_edges(run, network, names)
    routes = [
        route_rows(network, route, names).with_columns(pathway=number)
        for number, route in enumerate(network.major_pathways, 1)
    ]
    run.write(PATHWAY_ROUTES, pl.concat(routes))
    _write_score_spread(run, network)
    run.note("pathways", _findings(network))


def state_counts(run: Run) -> pl.DataFrame:
    """Each state's `students` and `theta`, counted as the study says, and its `map_students`."""
    is_map = run.study.pathways.counts == "map"
    students, theta = ("map_weight", "map_theta") if is_map else ("expected_students", "theta")
    return run.read(STATE_COUNTS).select(
        "state", "map_students", students=students, theta=pl.when(pl.col(students) > 0).then(theta)
    )


def stored_network(run: Run) -> Network:
    counts = state_counts(run)
    return trace(parse_states(counts["state"]), counts["students"], run.study.pathways.coverage)


def positions(network: Network, labels: pl.Series) -> IntArray:
    return labels.cast(pl.Enum(state_labels(network.states))).to_physical().to_numpy().astype(np.intp)


def route_rows(network: Network, route: IntArray, names: Sequence[str]) -> pl.DataFrame:
    gained = [None, *(names[k] for k in network.lattice.gained(route))]
    return pl.DataFrame({"step": range(len(route)), "state": network.labels(route), "attribute": gained})


def _write_states(run: Run, network: Network, names: Sequence[str]) -> None:
    columns = {
        "step": network.states.sum(axis=1),
        "is_frequent": network.is_frequent,
        "is_dominant": network.is_dominant,
        "next_attribute": [names[k] if k >= 0 else None for k in network.next_attribute],
        "splinter_skills": [", ".join(compress(names, row)) or None for row in network.splinters.tolist()],
    }
    run.write(PATHWAY_STATES, state_counts(run).hstack(pl.DataFrame(columns)))


def _write_edges(run: Run, network: Network, names: Sequence[str]) -> None:
    ends, labels = network.edges[:, :2], pl.Series(state_labels(network.states))
    columns = {
        "from_state": labels.gather(ends[:, 0]),
        "to_state": labels.gather(ends[:, 1]),
        "attribute": pl.Series(names).gather(network.edges[:, 2]),
        "is_dominant": network.is_dominant[ends].all(axis=1),
        "is_bridge": ~network.is_frequent[ends].all(axis=1),
    }
    run.write(PATHWAY_EDGES, columns)


def _write_score_spread(run: Run, network: Network) -> None:
    rows, students = run.read(PATTERN_STATES), run.read(PATTERNS)["students"].to_numpy()
    spreads = pl.DataFrame(
        score_spread(rows["total_score"].to_numpy(), positions(network, rows["state"]), students)
    )
    labels = pl.Series(network.labels(spreads["commonest"].to_numpy()))
    run.write(SCORE_SPREAD, spreads.drop("commonest").with_columns(commonest_state=labels))


def _findings(network: Network) -> list[Finding]:
    bridges = ", ".join(network.labels(network.dominant_path[~network.is_frequent[network.dominant_path]]))
    message = f"The dominant path crosses rare states, marked as bridges: {bridges}."
    return [Finding("info", "dominant path", message)] if bridges else []
