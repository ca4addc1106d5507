"""Stores the stated hierarchy with the run, and gives the knowledge states that it permits."""

from pathlib import Path
from typing import Annotated

import polars as pl

from cdm_engine.arrays import BoolArray
from cdm_engine.hierarchy import Hierarchy
from tasks.intake.qmatrix import GivenQMatrix, refusing
from tasks.intake.scores import AnalysedQMatrix
from tasks.runtime.steps import Outputs, WholeStudy, step
from warehouse.errors import Refusal
from warehouse.readers.tables.hierarchy import read_hierarchy
from warehouse.schema.hierarchy import HIERARCHY_EDGES


@step("Reading the hierarchy", HIERARCHY_EDGES, when=lambda study: study.hierarchy or study.ahm.form)
def stage_hierarchy(study: WholeStudy, qmatrix: GivenQMatrix) -> Outputs:
    if study.hierarchy and study.ahm.form:
        raise Refusal("Give either a hierarchy file or `form` under [ahm], not both.")
    source = study.hierarchy or str(study.ahm.form)
    hierarchy = load_hierarchy(source, qmatrix.attributes, study.responses.tables_encoding)
    yield HIERARCHY_EDGES, [{"prerequisite": first, "attribute": then} for first, then in hierarchy.edges]


def load_hierarchy(source: Path | str, attributes: tuple[str, ...], encoding: str | None = None) -> Hierarchy:
    """Reads a hierarchy from a file, or builds the ready-made form of that name."""
    if not isinstance(source, Path):
        ready_made: Hierarchy = getattr(Hierarchy, source)(attributes)
        return ready_made
    with refusing(source.name):
        return Hierarchy.from_edges(attributes, read_hierarchy(source, attributes, encoding).edges)


def stated_hierarchy(edges: Annotated[pl.DataFrame, HIERARCHY_EDGES], qmatrix: AnalysedQMatrix) -> Hierarchy:
    """The hierarchy over the analysed attributes. A prerequisite holds through a dropped attribute too."""
    named = dict.fromkeys([*qmatrix.attributes, *(name for edge in edges.rows() for name in edge)])
    return Hierarchy.from_edges(list(named), edges.rows()).select(qmatrix.attributes)


StatedHierarchy = Annotated[Hierarchy, stated_hierarchy]
HierarchyIfStated = Annotated[Hierarchy | None, stated_hierarchy]


def permitted_states(hierarchy: HierarchyIfStated = None) -> BoolArray | None:
    return None if hierarchy is None else hierarchy.states


PermittedStates = Annotated[BoolArray | None, permitted_states]
