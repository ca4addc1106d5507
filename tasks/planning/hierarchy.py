"""The hierarchy that test developers are planning a paper for, and its matrices."""

from cdm_engine import QMatrix
from cdm_engine.data.states import state_labels
from cdm_engine.hierarchy import Hierarchy
from tasks.intake.hierarchy import load_hierarchy
from tasks.intake.qmatrix import given_qmatrix
from tasks.planning.files import as_csv
from tasks.study import Study
from warehouse.errors import Refusal
from warehouse.readers.names import naturally
from warehouse.readers.tables.hierarchy import read_hierarchy


def load_design(study: Study, form: str | None) -> tuple[Hierarchy, QMatrix | None]:
    """Without a Q-matrix, the attributes are those of the hierarchy's file, in order: A2 before A10."""
    source, encoding = form or study.hierarchy or study.ahm.form, study.responses.tables_encoding
    if source is None or (form and study.hierarchy):
        raise Refusal("Give either --hierarchy FILE or --form.")
    if study.qmatrix or study.design.raters:
        qmatrix = given_qmatrix(study)
        return load_hierarchy(source, qmatrix.attributes, encoding), qmatrix
    if isinstance(source, str):
        raise Refusal("A ready-made hierarchy takes its attributes from a Q-matrix: add --qmatrix FILE.")
    names = read_hierarchy(source, encoding=encoding).attributes
    return load_hierarchy(source, tuple(sorted(names, key=naturally)), encoding), None


def matrix_csv(name: str, hierarchy: Hierarchy, qmatrix: QMatrix | None) -> str:
    """One of the hierarchy's matrices as CSV.

    An incidence matrix has a row per potential item, as a Q-matrix file does.
    """
    corner, rows, columns = "prerequisite", list(hierarchy.attributes), hierarchy.attributes
    if name == "expected":
        corner, rows, entries = "state", state_labels(hierarchy.states), hierarchy.expected_responses(qmatrix)
        columns = qmatrix.items if qmatrix else columns
    elif name in ("incidence", "reduced"):
        entries = (hierarchy.incidence if name == "incidence" else hierarchy.reduced_incidence).T
        corner, rows = "item", [f"item{number}" for number in range(1, len(entries) + 1)]
    else:
        entries = getattr(hierarchy, name)
    return as_csv([(corner, *columns), *zip(rows, *entries.T.astype(int).tolist(), strict=True)]).rstrip("\n")
