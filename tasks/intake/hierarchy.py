"""The stated hierarchy: from its file into the run, and back out as the states that models may use."""

from pathlib import Path

from cdm_engine.arrays import BoolArray
from cdm_engine.hierarchy import Hierarchy
from cdm_engine.qmatrix import QMatrix
from tasks.design.qmatrix import given_qmatrix, refusing
from tasks.run import Run
from warehouse.errors import Refusal
from warehouse.readers.hierarchy import read_hierarchy
from warehouse.schema.hierarchy import HIERARCHY_EDGES
from warehouse.schema.inputs import QMATRIX


def load_hierarchy(source: Path | str, attributes: tuple[str, ...], encoding: str | None = None) -> Hierarchy:
    """From a file, or ready-made."""
    if not isinstance(source, Path):
        ready_made: Hierarchy = getattr(Hierarchy, source)(attributes)
        return ready_made
    with refusing(source.name):
        return Hierarchy.from_edges(attributes, read_hierarchy(source, attributes, encoding).edges)


def stage_hierarchy(run: Run, qmatrix: QMatrix) -> BoolArray | None:
    """Stores the study's hierarchy, if it has one, and gives the states that it permits."""
    study = run.study
    if study.hierarchy and study.ahm.form:
        raise Refusal("Give either a hierarchy file or `form` under [ahm], not both.")
    if (source := study.hierarchy or study.ahm.form) is None:
        return None
    hierarchy = load_hierarchy(source, given_qmatrix(study).attributes, study.responses.tables_encoding)
    run.write(
        HIERARCHY_EDGES, [{"prerequisite": first, "attribute": then} for first, then in hierarchy.edges]
    )
    with refusing("The hierarchy"):
        return hierarchy.select(qmatrix.attributes).states


def stated_hierarchy(run: Run) -> Hierarchy | None:
    """Over the attributes that the run analyses."""
    if not run.folder.has(HIERARCHY_EDGES):
        return None
    edges = run.read(HIERARCHY_EDGES).rows()
    attributes = run.read(QMATRIX)["attribute"].unique(maintain_order=True).to_list()
    named = dict.fromkeys([*attributes, *(name for edge in edges for name in edge)])
    return Hierarchy.from_edges(list(named), edges).select(attributes)


def permitted_states(run: Run) -> BoolArray | None:
    hierarchy = stated_hierarchy(run)
    return None if hierarchy is None else hierarchy.states
