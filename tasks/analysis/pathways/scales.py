"""Fits a 2PL to each major pathway, on request."""

import polars as pl

from cdm_engine.findings import warning
from cdm_engine.pathways import pathway_scale
from tasks.analysis.models.fits import DiagnosticFit
from tasks.analysis.pathways.network import PathwayNetwork
from tasks.intake.scores import Pooled
from tasks.runtime.sources import Progress
from tasks.runtime.steps import Outputs, step
from warehouse.schema.pathways import PATHWAY_ABILITIES, PATHWAY_ITEMS

FEWEST_STUDENTS = 200


@step(
    "Fitting a 2PL per pathway",
    PATHWAY_ITEMS,
    PATHWAY_ABILITIES,
    when=lambda study: study.pathways.irt_per_pathway,
)
def fit_pathway_scales(
    patterns: Pooled, fit: DiagnosticFit, network: PathwayNetwork, progress: Progress
) -> Outputs:
    items, abilities = [], []
    for number, route in enumerate(network.major_pathways, 1):
        if network.students[route].sum() < FEWEST_STUDENTS:
            yield warning("pathways.too_few", f"pathway {number}", pathway=number, fewest=FEWEST_STUDENTS)
            continue
        scale = pathway_scale(patterns, fit, route, progress)
        irt = scale.irt
        steps = irt.item_steps
        own = pl.DataFrame(
            {
                "item": pl.Series(irt.items).gather(steps.owners),
                "step": steps.numbers,
                "discrimination": irt.discrimination[steps.owners],
                "difficulty": irt.difficulty,
            }
        )
        items.append(own.with_columns(pathway=number, converged=irt.converged))
        states = pl.DataFrame({"state": network.labels(route), "theta": scale.theta}, nan_to_null=True)
        abilities.append(states.with_row_index("step").with_columns(pathway=number))
    yield PATHWAY_ITEMS, iter(items)
    yield PATHWAY_ABILITIES, iter(abilities)
