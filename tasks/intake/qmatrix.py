"""Settles the Q-matrix, from a file or the raters' majority, and checks it against the study and limits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from math import log2
from pathlib import Path
from typing import Annotated

import numpy as np

from cdm_engine.arrays import BoolArray, IntArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import MAX_STATES
from cdm_engine.design import RaterPanel, convene, drop_thin_attributes, fleiss_kappa, kendall_w
from cdm_engine.estimation.fitting import MAX_GROUPS
from cdm_engine.findings import reason
from cdm_engine.storage import qmatrix_arrays, qmatrix_from
from tasks.intake.calibration import calibrated_qmatrix
from tasks.runtime.steps import Outputs, Setting, WholeStudy, archive, step
from tasks.study import Study
from tasks.study.sections import AttributeSettings
from warehouse.errors import Refusal
from warehouse.readers.names import fold, listing, respell
from warehouse.readers.tables import qmatrix as sheets
from warehouse.schema.design import RATER_AGREEMENT, RATER_VOTES
from warehouse.schema.inputs import QMATRIX, QMATRIX_STEPS

GIVEN_QMATRIX = archive("given-qmatrix", qmatrix_arrays, qmatrix_from)
FINAL_QMATRIX = archive("final-qmatrix", qmatrix_arrays, qmatrix_from)

GivenQMatrix = Annotated[QMatrix, GIVEN_QMATRIX]
FinalQMatrix = Annotated[QMatrix, FINAL_QMATRIX]


def has_qmatrix(study: Study) -> bool:
    return bool(study.qmatrix or study.design.raters or calibrated_qmatrix(study.calibration))


@step("Checking that no setting needs a Q-matrix", when=lambda study: not has_qmatrix(study))
def do_without_qmatrix(study: WholeStudy) -> Outputs:
    stated = {"A hierarchy": study.hierarchy or study.ahm.form, "[attributes]": study.attributes}
    if needing := [name for name, value in stated.items() if value]:
        raise Refusal(f"{needing[0]} is about skills, so it needs a Q-matrix. Give one with --qmatrix.")
    yield from ()


@step("Reading the Q-matrix", GIVEN_QMATRIX, FINAL_QMATRIX, when=has_qmatrix)
def settle_qmatrix(study: WholeStudy) -> Outputs:
    qmatrix, design = given_qmatrix(study), study.design
    yield GIVEN_QMATRIX, qmatrix
    if design.drop_thin_attributes or (design.drop_thin_attributes is None and design.raters):
        with refusing("The Q-matrix"):
            qmatrix, findings = drop_thin_attributes(qmatrix, design.min_items)
        yield from findings
    yield FINAL_QMATRIX, qmatrix


@step("Counting the raters' votes", RATER_VOTES, RATER_AGREEMENT, when=lambda study: study.design.raters)
def count_votes(study: WholeStudy) -> Outputs:
    panel = _panel(study)
    cells = {
        "item": np.repeat(panel.items, len(panel.attributes)),
        "attribute": np.tile(panel.attributes, len(panel.items)),
        "votes": panel.votes.ravel(),
        "raters": np.full(panel.votes.size, panel.n_raters),
        "is_required": panel.majority.entries.ravel(),
        "is_disputed": panel.is_disputed.ravel(),
        "is_close": panel.is_close.ravel(),
    }
    yield RATER_VOTES, cells
    yield RATER_AGREEMENT, [_agreement(panel, attribute) for attribute in (None, *panel.attributes)]
    yield from panel.findings()


@contextmanager
def refusing(source: str) -> Iterator[None]:
    """Turns the engine's objection to a Q-matrix or a hierarchy into a refusal that names its source."""
    try:
        yield
    except ValueError as objection:
        raise Refusal(f"{source}: {objection}") from None


def given_qmatrix(study: Study) -> QMatrix:
    """The Q-matrix before any attribute is dropped. The study file and the hierarchy may name them all."""
    if not (study.qmatrix or study.design.raters) and (calibrated := calibrated_qmatrix(study.calibration)):
        return calibrated
    if bool(study.qmatrix) == bool(study.design.raters):
        raise Refusal("Give either a Q-matrix (--qmatrix) or `raters` under [design] in the study file.")
    return read_qmatrix(study.qmatrix, study) if study.qmatrix else _panel(study).majority


def read_qmatrix(path: Path, study: Study) -> QMatrix:
    sheet = sheets.read_qmatrix(path, study.responses.tables_encoding)
    return QMatrix.of_steps(sheet.items, sheet.steps, sheet.attributes, sheet.entries)


def _panel(study: Study) -> RaterPanel:
    rated = {str(path): read_qmatrix(path, study) for path in study.design.raters}
    if by_step := [rater for rater, sheet in rated.items() if sheet.by_step]:
        raise Refusal(f"{by_step[0]} has a row for each step. A rater's sheet has one for each item.")
    first = next(iter(rated.values()))
    with refusing("The raters' sheets"):
        return convene({rater: _spelt_like(first, sheet) for rater, sheet in rated.items()})


def _spelt_like(first: QMatrix, sheet: QMatrix) -> QMatrix:
    items, attributes = respell(sheet.items, first.items), respell(sheet.attributes, first.attributes)
    return QMatrix(items, attributes, sheet.entries)


def _agreement(panel: RaterPanel, attribute: str | None) -> dict[str, object]:
    columns = slice(None) if attribute is None else panel.attributes.index(attribute)
    concordance = kendall_w(panel.marks[..., columns])
    return {
        "attribute": attribute,
        "raters": panel.n_raters,
        "kendall_w": concordance,
        "fleiss_kappa": fleiss_kappa(panel.marks[..., columns]),
        "disputed_cells": int(panel.is_disputed[:, columns].sum()),
        "reason": reason("statistics.uniform_raters") if concordance is None else None,
    }


def restrict(qmatrix: QMatrix, items: Sequence[str]) -> QMatrix:
    """The Q-matrix of these items, without the attributes that none of them requires."""
    selected = qmatrix.select(items)
    is_measured = np.ravel(selected.entries.any(axis=0))
    kept = np.eye(len(is_measured), dtype=bool)[:, is_measured]
    return selected.mapped(tuple(compress(qmatrix.attributes, is_measured)), kept)


def qmatrix_tables(qmatrix: QMatrix) -> Outputs:
    n_items, n_attributes = qmatrix.entries.shape
    cells = {
        "item": np.repeat(qmatrix.items, n_attributes),
        "attribute": qmatrix.attributes * n_items,
        "position": np.tile(np.arange(n_attributes) + 1, n_items),
        "is_required": qmatrix.entries.ravel(),
    }
    yield QMATRIX, cells
    steps = [
        {"item": item, "step": step, "attribute": attribute, "is_required": is_required}
        for item, rows in qmatrix.by_step.items()
        for step, row in enumerate(rows.tolist(), 1)
        for attribute, is_required in zip(qmatrix.attributes, row, strict=True)
    ]
    yield QMATRIX_STEPS, steps


Descriptions = Annotated[dict[str, AttributeSettings], Setting("attributes")]


@step("Checking the attributes' descriptions")
def check_attributes(
    given: GivenQMatrix, descriptions: Descriptions, n_levels: Annotated[int, Setting("levels.n_levels")]
) -> Outputs:
    known = given.attributes
    for name, settings in descriptions.items():
        if fold(name) not in map(fold, known):
            raise Refusal(f"The study file describes {name}, but the attributes are {listing(known, 20)}.")
        if (settings.standard_level or 0) > n_levels:
            raise Refusal(
                f"The study file puts {name} at level {settings.standard_level}, but there are {n_levels} "
                "levels. Correct it, or set `count` under [levels]."
            )
    yield from ()


def count_states(qmatrix: QMatrix, permitted: BoolArray | None) -> int:
    """The number of knowledge states. A model past the engine's limits is refused.

    `permitted` are the states that a hierarchy allows.
    """
    n_items, n_attributes = qmatrix.entries.shape
    states: int = 2**n_attributes if permitted is None else len(permitted)
    advice = "Merge attributes, or restrict the states with a hierarchy."
    advice += f" {sheets.TRANSPOSED}" if n_attributes > n_items else ""
    if states > MAX_STATES:
        raise Refusal(
            f"The Q-matrix has {n_attributes} free attributes, which give {states:,} knowledge states. "
            f"The limit is {MAX_STATES:,} states, or {log2(MAX_STATES):.0f} free attributes. {advice}"
        )
    if heavy := list(compress(qmatrix.items, _groups(qmatrix, states) > MAX_GROUPS)):
        raise Refusal(
            f"Items that require more than {log2(MAX_GROUPS):.0f} attributes: {listing(heavy)}. {advice}"
        )
    return states


def count_parameters(qmatrix: QMatrix, states: int) -> int:
    """An upper bound on the saturated model's number of parameters."""
    return int(_groups(qmatrix, states).sum()) + states - 1


def _groups(qmatrix: QMatrix, states: int) -> IntArray:
    groups: IntArray = np.minimum(2 ** qmatrix.entries.sum(axis=1), states)
    return groups
