"""Describes the attributes, and says before any fit what the Q-matrix cannot determine."""

from typing import Annotated

from cdm_engine.design import AttributeDesign, check_design
from tasks.intake.hierarchy import PermittedStates
from tasks.intake.qmatrix import GivenQMatrix
from tasks.intake.scores import AnalysedQMatrix
from tasks.intake.settings import AttributeSettings
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from warehouse.errors import Refusal
from warehouse.readers.names import fold, listing
from warehouse.schema.design import ATTRIBUTES


@step("Checking what the Q-matrix can determine", ATTRIBUTES)
def check_attributes(
    qmatrix: AnalysedQMatrix,
    given: GivenQMatrix,
    states: PermittedStates,
    descriptions: Annotated[dict[str, AttributeSettings], Setting("attributes")],
    n_levels: Annotated[int, Setting("levels.n_levels")],
) -> Outputs:
    _check_descriptions(descriptions, given.attributes, n_levels)
    described = {fold(name): settings for name, settings in descriptions.items()}
    designs = check_design(qmatrix, states)
    rows = [
        _row(design, described.get(fold(design.attribute), AttributeSettings())) | {"position": position}
        for position, design in enumerate(designs, 1)
    ]
    yield ATTRIBUTES, rows


def _check_descriptions(
    descriptions: dict[str, AttributeSettings], known: tuple[str, ...], n_levels: int
) -> None:
    for name, settings in descriptions.items():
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
        "limitation": design.findings,
    }
