"""Tests the stated hierarchy against the data, or proposes one."""

import numpy as np
import polars as pl

from cdm_engine import Fit
from cdm_engine.findings import Finding
from cdm_engine.hierarchy import (
    Hierarchy,
    HierarchyTest,
    assess_hierarchy,
    prerequisite_strength,
    propose_hierarchy,
)
from cdm_engine.hierarchy.structure import Edge
from cdm_engine.statistics import oriented
from tasks.fits import stored_fit
from tasks.groups.sampling import sampling
from tasks.hierarchy.staging import stated_hierarchy
from tasks.inputs import patterns
from tasks.run import Run
from tasks.steps import step
from warehouse.readers.names import listing
from warehouse.schema.hierarchy import HIERARCHY_TESTS, PREREQUISITES


@step("Weighing the evidence for prerequisites")
def weigh_prerequisites(run: Run) -> None:
    fit, stated, settings = stored_fit(run), stated_hierarchy(run), run.study.ahm
    is_testable, test = len(fit.qmatrix.attributes) <= settings.test_up_to, None
    if stated and is_testable:
        test = assess_hierarchy(patterns(run), oriented(stored_fit(run, "GDINA")), stated, run.checkpoint)
    elif is_testable and settings.propose:
        test = propose_hierarchy(patterns(run), fit, run.checkpoint)
    if test:
        test = test.allowing_for(patterns(run), sampling(run))
        run.write(HIERARCHY_TESTS, [_test_row(test, "stated" if stated else "proposed")])
        run.note("hierarchy test", [_verdict(test) if stated else _proposal(test)])
    elif stated or (settings.propose and not is_testable):
        _skip_test(run, fit, stated)
    proposed = test.hierarchy if test and not stated else None
    _write_pairs(run, test.unrestricted if test and stated else fit, stated, proposed)


def _test_row(test: HierarchyTest, source: str) -> dict[str, object]:
    statistics = (
        "design_effect",
        "likelihood_ratio",
        "df",
        "p_value",
        "bic_change",
        "outside",
        "is_supported",
    )
    return {name: getattr(test, name) for name in statistics} | {
        "source": source,
        "students": test.restricted.n_students,
        "states": len(test.restricted.states),
        "deviance": test.restricted.deviance,
        "n_parameters": test.restricted.n_parameters,
        "converged": test.restricted.converged and test.unrestricted.converged,
        "reason": None,
    }


def _skip_test(run: Run, fit: Fit, stated: Hierarchy | None) -> None:
    reason = f"There are more than {run.study.ahm.test_up_to} attributes (`test_up_to` under [ahm])."
    outcome = "The hierarchy was not tested." if stated else "No hierarchy was looked for."
    run.note("hierarchy test", [Finding("info", "hierarchy", f"{outcome} {reason}")])
    if stated:
        known = {"source": "stated", "students": fit.n_students, "states": len(fit.states), "reason": reason}
        run.write(
            HIERARCHY_TESTS, [{column.name: known.get(column.name) for column in HIERARCHY_TESTS.columns}]
        )


def _verdict(test: HierarchyTest) -> Finding:
    figures = f"likelihood ratio {test.likelihood_ratio:,.1f} on {test.df} df, BIC {test.bic_change:+,.1f}"
    if test.is_supported:
        message = f"The data are consistent with the hierarchy ({figures})."
        if test.unseen_links:
            message += (
                f" That says little about {_links(test.unseen_links)}: "
                "no item needs the second without the first."
            )
        return Finding("info", "hierarchy", message)
    message = (
        f"The data contradict the hierarchy ({figures}). Without it, {test.outside:.1%} of students "
        "are in states that it forbids; `prerequisites` shows where."
    )
    return Finding("warning", "hierarchy", message)


def _proposal(test: HierarchyTest) -> Finding:
    links = _links(test.hierarchy.edges)
    message = f"The data propose a hierarchy: {links}. It holds for {1 - test.outside:.0%} of students."
    return Finding("info", "hierarchy", f"{message} It was not applied.")


def _links(edges: list[Edge]) -> str:
    return listing((f"{first} before {then}" for first, then in edges), 12)


def _write_pairs(run: Run, fit: Fit, stated: Hierarchy | None, proposed: Hierarchy | None) -> None:
    names = np.array(fit.qmatrix.attributes)
    pairs = ~np.eye(len(names), dtype=bool)
    exceptions, strength = prerequisite_strength(fit.states, fit.shares)
    columns = {
        "prerequisite": names[pairs.nonzero()[0]],
        "attribute": names[pairs.nonzero()[1]],
        "is_stated": (stated.reachability if stated else ~pairs)[pairs],
        "is_proposed": (proposed.adjacency if proposed else ~pairs)[pairs],
        "exceptions": exceptions[pairs].clip(max=1),
        "strength": strength[pairs],
    }
    run.write(PREREQUISITES, pl.DataFrame(columns, nan_to_null=True))
