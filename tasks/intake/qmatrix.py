"""The final Q-matrix: the one given, or the raters' majority."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from cdm_engine.design import Panel, convene, drop_thin_attributes, fleiss_kappa, kendall_w
from cdm_engine.qmatrix import QMatrix
from tasks.intake_qmatrix import read_qmatrix
from tasks.run import Run
from warehouse.errors import Refusal
from warehouse.readers.names import respell
from warehouse.schema.design import RATER_AGREEMENT, RATER_VOTES

if TYPE_CHECKING:
    from tasks.study import Study


@contextmanager
def refusing(source: str) -> Iterator[None]:
    """The engine's objection to a Q-matrix or a hierarchy, as a refusal that says where it came from."""
    try:
        yield
    except ValueError as objection:
        raise Refusal(f"{source}: {objection}") from None


def given_qmatrix(study: "Study") -> QMatrix:
    """Before any attribute is dropped: the study file and the hierarchy may name them all."""
    if bool(study.qmatrix) == bool(study.design.raters):
        raise Refusal("Give either a Q-matrix (--qmatrix) or `raters` under [design] in the study file.")
    return read_qmatrix(study.qmatrix, study) if study.qmatrix else _panel(study).majority


def final_qmatrix(run: Run) -> QMatrix:
    qmatrix, design = given_qmatrix(run.study), run.study.design
    if design.raters:
        _write_votes(run, _panel(run.study))
    if design.drop_thin_attributes or (design.drop_thin_attributes is None and design.raters):
        with refusing("The Q-matrix"):
            qmatrix, findings = drop_thin_attributes(qmatrix, design.min_items)
        run.note("thin attributes", findings)
    return qmatrix


def _panel(study: "Study") -> Panel:
    sheets = {str(path): read_qmatrix(path, study) for path in study.design.raters}
    first = next(iter(sheets.values()))
    with refusing("The raters' sheets"):
        return convene({rater: _spelt_like(first, sheet) for rater, sheet in sheets.items()})


def _spelt_like(first: QMatrix, sheet: QMatrix) -> QMatrix:
    items, attributes = respell(sheet.items, first.items), respell(sheet.attributes, first.attributes)
    return QMatrix(items, attributes, sheet.entries)


def _write_votes(run: Run, panel: Panel) -> None:
    cells = {
        "item": np.repeat(panel.items, len(panel.attributes)),
        "attribute": np.tile(panel.attributes, len(panel.items)),
        "votes": panel.votes.ravel(),
        "raters": np.full(panel.votes.size, panel.n_raters),
        "is_required": panel.majority.entries.ravel(),
        "is_disputed": panel.is_disputed.ravel(),
        "is_close": panel.is_close.ravel(),
    }
    run.write(RATER_VOTES, cells)
    run.write(RATER_AGREEMENT, [_agreement(panel, attribute) for attribute in (None, *panel.attributes)])
    run.note("raters", panel.findings())


def _agreement(panel: Panel, attribute: str | None) -> dict[str, object]:
    columns = slice(None) if attribute is None else panel.attributes.index(attribute)
    concordance = kendall_w(panel.marks[..., columns])
    return {
        "attribute": attribute,
        "raters": panel.n_raters,
        "kendall_w": concordance,
        "fleiss_kappa": fleiss_kappa(panel.marks[..., columns]),
        "disputed_cells": int(panel.is_disputed[:, columns].sum()),
        "reason": "Each rater gave every cell the same mark." if concordance is None else None,
    }
