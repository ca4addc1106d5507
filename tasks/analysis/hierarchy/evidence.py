"""Tests the stated hierarchy against the data, or proposes one."""

from itertools import compress, permutations
from typing import Annotated

import numpy as np
import polars as pl

from cdm_engine import Fit
from cdm_engine.findings import Finding, note, reason, warning
from cdm_engine.hierarchy import (
    Hierarchy,
    HierarchyTest,
    assess_hierarchy,
    prerequisite_strength,
    propose_hierarchy,
)
from cdm_engine.hierarchy.structure import Edge
from cdm_engine.statistics import oriented
from tasks.analysis.models.fits import SATURATED, Candidates, Diagnosis, Discrete
from tasks.intake.hierarchy import HierarchyIfStated
from tasks.intake.sample import SurveyDesign
from tasks.intake.scores import Pooled
from tasks.runtime.steps import Outputs, ReportProgress, Setting, step
from warehouse.schema.hierarchy import HIERARCHY_TESTS, PREREQUISITES

STATISTICS = ("design_effect", "likelihood_ratio", "df", "p_value", "bic_change", "outside", "is_supported")


@step("Weighing the evidence for prerequisites", HIERARCHY_TESTS, PREREQUISITES)
def weigh_prerequisites(
    patterns: Pooled,
    posterior: Diagnosis,
    discrete: Discrete,
    candidates: Candidates,
    sampling: SurveyDesign,
    most: Annotated[int, Setting("ahm.test_up_to")],
    may_propose: Annotated[bool, Setting("ahm.propose")],
    progress: ReportProgress,
    stated: HierarchyIfStated = None,
) -> Outputs:
    fit, known = posterior.fit, list(compress(posterior.fit.qmatrix.attributes, posterior.is_determined))
    may_propose &= len(known) > 1
    is_testable, test = len(fit.qmatrix.attributes) <= most, None
    if stated and is_testable:
        test = assess_hierarchy(patterns, oriented(candidates[SATURATED]), stated, progress)
    elif is_testable and may_propose:
        test = propose_hierarchy(patterns, discrete.fit, progress)
    # Only prerequisites between determined attributes are proposed.
    links = test.hierarchy.select(known).edges if test and not stated else []
    if test and (stated or links):
        test = test.allowing_for(patterns, sampling)
        yield HIERARCHY_TESTS, [_test_row(test, "stated" if stated else "proposed")]
        yield _verdict(test) if stated else _proposal(test, links)
    elif stated:
        why = reason("hierarchy.too_many", most=most)
        yield HIERARCHY_TESTS, [_untested_row(fit, why)]
        yield note("hierarchy.untested", "hierarchy", why=why)
    else:
        yield HIERARCHY_TESTS, []
        if may_propose and not is_testable:
            yield note("hierarchy.not_sought", "hierarchy", why=reason("hierarchy.too_many", most=most))
    yield PREREQUISITES, _pairs(test.unrestricted if test and stated else fit, stated, links)


def _test_row(test: HierarchyTest, source: str) -> dict[str, object]:
    return {name: getattr(test, name) for name in STATISTICS} | {
        "source": source,
        "students": test.restricted.n_students,
        "states": len(test.restricted.states),
        "deviance": test.restricted.deviance,
        "n_parameters": test.restricted.n_parameters,
        "converged": test.restricted.converged and test.unrestricted.converged,
        "reason": None,
    }


def _untested_row(fit: Fit, why: Finding) -> dict[str, object]:
    known = {"source": "stated", "students": fit.n_students, "states": len(fit.states), "reason": why}
    return dict.fromkeys((*STATISTICS, "deviance", "n_parameters", "converged")) | known


def _verdict(test: HierarchyTest) -> Finding:
    figures = reason("hierarchy.figures", ratio=test.likelihood_ratio, df=test.df, bic=test.bic_change)
    if not test.is_supported:
        return warning("hierarchy.contradicted", "hierarchy", figures=figures, outside=test.outside)
    if test.unseen_links:
        return note("hierarchy.partly_seen", "hierarchy", figures=figures, links=_links(test.unseen_links))
    return note("hierarchy.consistent", "hierarchy", figures=figures)


def _proposal(test: HierarchyTest, links: list[Edge]) -> Finding:
    return note("hierarchy.proposed", "hierarchy", links=_links(links), inside=1 - test.outside)


def _links(edges: list[Edge]) -> list[Finding]:
    return [reason("hierarchy.link", first=first, then=then) for first, then in edges]


def _pairs(fit: Fit, stated: Hierarchy | None, proposed: list[Edge]) -> pl.DataFrame:
    names = np.array(fit.qmatrix.attributes)
    pairs = ~np.eye(len(names), dtype=bool)
    exceptions, strength = prerequisite_strength(fit.states, fit.shares)
    columns = {
        "prerequisite": names[pairs.nonzero()[0]],
        "attribute": names[pairs.nonzero()[1]],
        "is_stated": (stated.reachability if stated else ~pairs)[pairs],
        "is_proposed": [pair in proposed for pair in permutations(fit.qmatrix.attributes, 2)],
        "exceptions": exceptions[pairs].clip(max=1),
        "strength": strength[pairs],
    }
    return pl.DataFrame(columns, nan_to_null=True)
