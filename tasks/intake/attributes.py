"""Holds the study's descriptions of the attributes to the Q-matrix, before anything is fitted."""

from typing import Annotated

from tasks.intake.qmatrix import GivenQMatrix
from tasks.runtime.sources import Setting
from tasks.runtime.steps import Outputs, step
from tasks.study.intake import AttributeSettings
from warehouse.errors import Refusal
from warehouse.readers.names import fold, listing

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
