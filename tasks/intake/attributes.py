"""Describes the attributes, and says before any fit what the Q-matrix cannot determine."""

from cdm_engine.design import AttributeDesign, check_design
from tasks.design.qmatrix import given_qmatrix
from tasks.design.settings import AttributeSettings
from tasks.hierarchy.staging import permitted_states
from tasks.inputs import qmatrix
from tasks.run import Run
from tasks.steps import step
from warehouse.errors import Refusal
from warehouse.readers.names import fold, listing
from warehouse.schema.design import ATTRIBUTES


@step("Checking what the Q-matrix can determine")
def check_attributes(run: Run) -> None:
    _check_descriptions(run)
    described = {fold(name): settings for name, settings in run.study.attributes.items()}
    designs = check_design(qmatrix(run), permitted_states(run))
    rows = [
        _row(design, described.get(fold(design.attribute), AttributeSettings())) | {"position": position}
        for position, design in enumerate(designs, 1)
    ]
    run.write(ATTRIBUTES, rows)
    run.note("design", [finding for design in designs for finding in design.findings])


def _check_descriptions(run: Run) -> None:
    known, n_levels = given_qmatrix(run.study).attributes, run.study.levels.n_levels
    for name, settings in run.study.attributes.items():
        if fold(name) not in map(fold, known):
            raise Refusal(f"The study file describes {name}, but the attributes are {listing(known, 20)}.")
        if (settings.standard_level or 0) > n_levels:
            raise Refusal(
                f"The study file puts {name} at level {settings.standard_level}, but there are {n_levels} "
                "levels. Correct it, or set `count` under [levels]."
            )


def _row(design: AttributeDesign, settings: AttributeSettings) -> dict[str, object]:
    return settings.model_dump() | {
        "attribute": design.attribute,
        "name": settings.name or design.attribute,
        "items": design.items,
        "items_alone": design.items_alone,
        "never_without": ", ".join(design.never_without) or None,
        "is_determined": design.is_determined,
        "limitation": " ".join(finding.message for finding in design.findings) or None,
    }
