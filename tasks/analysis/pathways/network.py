"""Traces the pathway network from the counts of each state, and on request fits a 2PL to each pathway."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.states import parse_states, state_labels
from cdm_engine.findings import note, warning
from cdm_engine.pathways import Network, pathway_scale, score_spread, trace
from cdm_engine.verdicts import splinters
from tasks.analysis.models.fits import Diagnosis
from tasks.analysis.verdicts import listed, named
from tasks.intake.scores import Pooled
from tasks.runtime.steps import Outputs, ReportProgress, Setting, step
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_STATES, STATE_COUNTS
from warehouse.schema.inputs import PATTERNS
from warehouse.schema.pathways import (
    PATHWAY_ABILITIES,
    PATHWAY_EDGES,
    PATHWAY_ITEMS,
    PATHWAY_ROUTES,
    PATHWAY_STATES,
    SCORE_SPREAD,
)


def state_counts(
    rows: Annotated[pl.DataFrame, STATE_COUNTS], counts: Annotated[str, Setting("pathways.counts")]
) -> pl.DataFrame:
    """Each state's `students` and `theta`, counted as the study says, and its `map_students`."""
    students, theta = ("map_weight", "map_theta") if counts == "map" else ("expected_students", "theta")
    return rows.select(
        "state", "map_students", students=students, theta=pl.when(pl.col(students) > 0).then(theta)
    )


StateCounts = Annotated[pl.DataFrame, state_counts]


def pathway_network(counts: StateCounts, coverage: Annotated[float, Setting("pathways.coverage")]) -> Network:
    return trace(parse_states(counts["state"]), counts["students"], coverage)


PathwayNetwork = Annotated[Network, pathway_network]


@step("Tracing the pathways", PATHWAY_STATES, PATHWAY_EDGES, PATHWAY_ROUTES)
def trace_pathways(
    network: PathwayNetwork, counts: StateCounts, mastery: Annotated[pl.DataFrame, ATTRIBUTE_MASTERY]
) -> Outputs:
    names, is_determined = mastery["attribute"].to_list(), mastery["is_determined"].to_numpy()
    routes = [
        route_rows(network, route, names).with_columns(pathway=number)
        for number, route in enumerate(network.major_pathways, 1)
    ]
    yield PATHWAY_STATES, counts.hstack(_states(network, names, is_determined))
    yield PATHWAY_EDGES, _edges(network, names)
    yield PATHWAY_ROUTES, pl.concat(routes)
    if bridges := network.labels(network.dominant_path[~network.is_frequent[network.dominant_path]]):
        yield note("pathways.bridges", "dominant path", states=bridges)


@step("Setting the states against the total scores", SCORE_SPREAD)
def spread_scores(
    network: PathwayNetwork,
    rows: Annotated[pl.DataFrame, PATTERN_STATES],
    patterns: Annotated[pl.DataFrame, PATTERNS],
    mastery: Annotated[pl.DataFrame, ATTRIBUTE_MASTERY],
) -> Outputs:
    """Describes the knowledge states at each total score.

    States that differ only in undetermined attributes count as one.
    """
    digits = np.where(mastery["is_determined"].to_numpy(), np.where(network.states, "1", "0"), "-")
    labels, profile = np.unique(["".join(row) for row in digits], return_inverse=True)
    states = profile[_positions(network, rows["state"])]
    spreads = pl.DataFrame(
        score_spread(rows["total_score"].to_numpy(), states, patterns["students"].to_numpy())
    )
    commonest = pl.Series(labels[spreads["commonest"].to_numpy()])
    yield SCORE_SPREAD, spreads.drop("commonest").with_columns(commonest_state=commonest)


def _positions(network: Network, labels: pl.Series) -> IntArray:
    return labels.cast(pl.Enum(state_labels(network.states))).to_physical().to_numpy().astype(np.intp)


def route_rows(network: Network, route: IntArray, names: Sequence[str]) -> pl.DataFrame:
    gained = [None, *(names[k] for k in network.lattice.gained(route))]
    return pl.DataFrame({"step": range(len(route)), "state": network.labels(route), "attribute": gained})


def _states(network: Network, names: Sequence[str], is_determined: BoolArray) -> pl.DataFrame:
    order = network.order[is_determined[network.order]]
    columns = {
        "step": network.states.sum(axis=1),
        "is_frequent": network.is_frequent,
        "is_dominant": network.is_dominant,
        "next_attribute": named(names, network.next_attribute(is_determined)),
        "splinter_skills": listed(names, splinters(network.states, ~network.states, order)),
    }
    return pl.DataFrame(columns)


def _edges(network: Network, names: Sequence[str]) -> dict[str, object]:
    ends, labels = network.edges[:, :2], pl.Series(state_labels(network.states))
    return {
        "from_state": labels.gather(ends[:, 0]),
        "to_state": labels.gather(ends[:, 1]),
        "attribute": pl.Series(names).gather(network.edges[:, 2]),
        "is_dominant": network.is_dominant[ends].all(axis=1),
        "is_bridge": ~network.is_frequent[ends].all(axis=1),
    }


FEWEST_STUDENTS = 200  # on a pathway, to fit its 2PL; by judgement, as fewer give unstable discriminations


@step(
    "Fitting a 2PL per pathway",
    PATHWAY_ITEMS,
    PATHWAY_ABILITIES,
    when=lambda study: study.pathways.irt_per_pathway,
)
def fit_pathway_scales(
    patterns: Pooled, posterior: Diagnosis, network: PathwayNetwork, progress: ReportProgress
) -> Outputs:
    items, abilities = [], []
    for number, route in enumerate(network.major_pathways, 1):
        if network.students[route].sum() < FEWEST_STUDENTS:
            yield warning("pathways.too_few", f"pathway {number}", pathway=number, fewest=FEWEST_STUDENTS)
            continue
        scale = pathway_scale(patterns, posterior, route, progress)
        irt = scale.irt
        steps = irt.item_steps
        own = pl.DataFrame(
            {
                "item": pl.Series(irt.items).gather(steps.owners),
                "step": steps.numbers,
                "discrimination": irt.discrimination[steps.owners],
                "difficulty": irt.difficulty,
            }
        )
        items.append(own.with_columns(pathway=number, converged=irt.converged))
        states = pl.DataFrame({"state": network.labels(route), "theta": scale.theta}, nan_to_null=True)
        abilities.append(states.with_row_index("step").with_columns(pathway=number))
    yield PATHWAY_ITEMS, iter(items)
    yield PATHWAY_ABILITIES, iter(abilities)
