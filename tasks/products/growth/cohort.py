"""The rows that describe the cohort, and its growth in skills."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from cdm_engine.data.states import state_labels
from cdm_engine.findings import reason
from cdm_engine.groups import EXACT, Rounding
from cdm_engine.inference.intervals import CredibleInterval
from cdm_engine.transitions import DiscreteGrowth, Growth, fit_transitions, path_steps
from cdm_engine.transitions.maximum import cells
from tasks.products.growth.ability import whole_change
from tasks.products.growth.groups import MOST_GROUPS
from tasks.products.growth.measuring import Measured
from tasks.runtime.rows import Row
from warehouse.schema.pathways import LEARNING_ORDER

MOST_CELLS, MOST_FREE_STATES = 2**22, 128  # for the free maximum: students x sittings x states, and states
MOST_MOVES = 60
DIRECTIONS = {1: "growth", -1: "decline", 0: "unclear"}
TRANSITIONS = ("gain", "loss", "change")
SIGNED = ("change", "advantage")  # the other estimates are shares


def sitting_rows(measured: Measured) -> Iterator[Row]:
    roster = measured.roster
    for t, run in enumerate(roster.runs):
        results = roster.results(t)
        leavers, stayers = (results.filter(has_left=each) for each in (True, False))
        is_shown = min(leavers.height, stayers.height) >= run.study.groups.min_students
        yield {
            "sitting": roster.labels[t],
            "position": t + 1,
            "year": run.year,
            "sat_exam": run.folder.labels["exam"],
            "sat_run_id": run.run_id,
            "students": results.height,
            "matched": int((roster.has_sat[t] & roster.has_sat[:t].any(axis=0)).sum()),
            "leavers": leavers.height,
            "leavers_score": _share_of_marks(leavers) if is_shown else None,
            "stayers_score": _share_of_marks(stayers) if is_shown else None,
        }


def _share_of_marks(results: pl.DataFrame) -> float:
    earned, possible = results.select("earned", "possible").sum().row(0)
    return float(np.clip(earned / (possible or 1), 0, 1))


def fit_rows(measured: Measured) -> Iterator[Row]:
    roster, why = measured.roster, measured.obstacle
    row = roster.between(0, -1) | dict.fromkeys(
        ("deviance", "n_parameters", "converged", "reported_deviance", "mastery_model")
    )
    if not why:
        panel, growth = measured.panel, measured.growth
        if isinstance(growth, DiscreteGrowth):
            row |= {"mastery_model": "discrete", "reported_deviance": growth.deviance}
        else:
            row["mastery_model"] = "graded"
        if cells(panel) > MOST_CELLS or len(panel.states) > MOST_FREE_STATES:
            why = reason("linking.growth_no_maximum")
        else:
            found = fit_transitions(panel, roster.runs[-1].study.models.seed)
            row |= {name: getattr(found, name) for name in ("deviance", "n_parameters", "converged")}
    yield row | whole_change(measured) | {"students": len(roster.ids), "reason": why}


def anchor_rows(measured: Measured) -> Iterator[Row]:
    for earlier, later, anchor, is_used in measured.anchors:
        own = {name: getattr(anchor, name) for name in ("item", "from_item", "has_drifted")}
        yield measured.roster.between(earlier, later) | own | {"is_used": is_used}


def mastery_rows(measured: Measured) -> Iterator[Row]:
    """Each sitting's mastery. It is given only beside a measured change, or it might be read as growth."""
    roster, found = measured.roster, _intervals(measured, ("mastery",))
    for t, k in np.ndindex(len(roster.runs), len(roster.attributes)):
        reasons = [each[k] for each in measured.reasons[max(t - 1, 0) : t + 1]]
        why = reasons[0] if all(reasons) else None
        row = {"sitting": roster.labels[t], "year": roster.runs[t].year, "attribute": roster.attributes[k]}
        yield row | _estimates(found, None if why else (t, k)) | {"reason": why}


def transition_rows(measured: Measured) -> Iterator[Row]:
    roster, found = measured.roster, _intervals(measured, TRANSITIONS)
    directions = (
        measured.is_measured if measured.obstacle else measured.growth.directions(measured.is_measured)
    )
    for t, k in np.ndindex(len(roster.runs) - 1, len(roster.attributes)):
        why = measured.reasons[t][k]
        row = {
            "attribute": roster.attributes[k],
            "direction": None if why else DIRECTIONS[int(directions[t, k])],
        }
        yield roster.between(t, t + 1) | row | _estimates(found, None if why else (t, k)) | {"reason": why}


def group_rows(measured: Measured) -> Iterator[Row]:
    columns = measured.groups if measured.is_measured.any() else []
    for members, _, shown in (group for own in columns if len(own) <= MOST_GROUPS for group in own):
        found = _of(measured.growth.of_group(members), TRANSITIONS)
        for t, (row, rounding) in shown.items():
            for k in np.flatnonzero(measured.is_measured[t]).tolist():
                yield row | {"attribute": measured.roster.attributes[k]} | _estimates(found, (t, k), rounding)


def move_rows(measured: Measured) -> Iterator[Row]:
    """The commonest moves between states, with `-` for each attribute whose growth is not measured."""
    for t in np.flatnonzero(measured.is_measured.any(axis=1)).tolist():
        digits = np.array([list(label) for label in state_labels(measured.panel.states)])
        shown = ["".join(row) for row in np.where(measured.is_measured[t], digits, "-")]
        labels, group = np.unique(shown, return_inverse=True)
        flows = np.zeros((len(labels), len(labels)))
        np.add.at(flows, (group[:, None], group), measured.growth.flows[t])
        for a, b in (divmod(cell, len(labels)) for cell in np.argsort(-flows.ravel())[:MOST_MOVES]):
            move = {"from_state": str(labels[a]), "to_state": str(labels[b]), "share": flows[a, b]}
            yield measured.roster.between(t, t + 1) | move | {"chance": flows[a, b] / flows[a].sum()}


def pathway_rows(measured: Measured) -> Iterator[Row]:
    """Tests the first sitting's order of learning, which knows nothing of what was gained later."""
    roster, names, is_measured = measured.roster, measured.roster.attributes, measured.is_measured
    learnt = roster.runs[0].read(LEARNING_ORDER).drop_nulls("place").sort("place")["attribute"]
    order = [k for k in map(names.index, learnt) if is_measured[:, k].any()]
    for step in path_steps(measured.growth, order, is_measured) if order else ():
        row = (
            roster.between(0, -1) | vars(step) | {"earlier": names[step.earlier], "later": names[step.later]}
        )
        yield row | _estimates({"advantage": step.advantage, "in_order": step.in_order}, ())


def _intervals(measured: Measured, names: tuple[str, ...]) -> Mapping[str, CredibleInterval | None]:
    return dict.fromkeys(names) if measured.obstacle else _of(measured.growth, names)


def _of(growth: Growth, names: tuple[str, ...]) -> dict[str, CredibleInterval]:
    return {name: growth.interval(name) for name in names}


def _estimates(
    intervals: Mapping[str, CredibleInterval | None],
    place: tuple[int, ...] | None,
    rounding: Rounding = EXACT,
) -> Row:
    row: Row = {}
    for name, found in intervals.items():
        columns = (name, f"{name}_low", f"{name}_high")
        if found is None or place is None:
            row |= dict.fromkeys(columns)
        else:
            figures = rounding.estimate(*(float(found[side][place]) for side in range(3)))
            row |= dict(zip(columns, np.clip(figures, -1 if name in SIGNED else 0, 1).tolist(), strict=True))
    return row
