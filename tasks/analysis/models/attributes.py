"""Each attribute: its description, how the Q-matrix measures it, and whether the answers settle it."""

from cdm_engine.design import AttributeDesign, check_design
from tasks.analysis.models.fits import Diagnosis
from tasks.intake.attributes import Descriptions
from tasks.intake.hierarchy import PermittedStates
from tasks.intake.scores import AnalysedQMatrix
from tasks.runtime.steps import Outputs, step
from tasks.study.intake import AttributeSettings
from warehouse.readers.names import fold
from warehouse.schema.design import ATTRIBUTES


@step("Describing the attributes", ATTRIBUTES)
def describe_attributes(
    qmatrix: AnalysedQMatrix, states: PermittedStates, descriptions: Descriptions, posterior: Diagnosis
) -> Outputs:
    described = {fold(name): settings for name, settings in descriptions.items()}
    rows = [
        _row(design, described.get(fold(design.attribute), AttributeSettings()))
        | {"position": place + 1, "is_determined": bool(posterior.is_determined[place])}
        for place, design in enumerate(check_design(qmatrix, states))
    ]
    yield ATTRIBUTES, rows


def _row(design: AttributeDesign, settings: AttributeSettings) -> dict[str, object]:
    return settings.model_dump() | {
        "attribute": design.attribute,
        "name": settings.name or design.attribute,
        "items": design.items,
        "items_alone": design.items_alone,
        "never_without": ", ".join(design.never_without) or None,
        "limitation": design.findings,
    }
