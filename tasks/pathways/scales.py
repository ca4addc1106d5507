"""Fits a 2PL to each major pathway, on request."""

import polars as pl

from cdm_engine.findings import Finding
from cdm_engine.pathways import pathway_scale
from tasks.fits import stored_fit
from tasks.inputs import patterns
from tasks.pathways.network import stored_network
from tasks.run import Run
from tasks.steps import step
from warehouse.schema.pathways import PATHWAY_ABILITIES, PATHWAY_ITEMS

FEWEST_STUDENTS = 200


@step("Fitting a 2PL per pathway")
def fit_pathway_scales(run: Run) -> None:
    fit, network, findings = stored_fit(run), stored_network(run), []
    for number, route in enumerate(network.major_pathways, 1):
        if network.students[route].sum() < FEWEST_STUDENTS:
            message = f"Pathway {number} holds fewer than {FEWEST_STUDENTS} students, too few for a 2PL."
            findings.append(Finding("warning", f"pathway {number}", message))
            continue
        scale = pathway_scale(patterns(run), fit, route, run.checkpoint)
        irt = scale.irt
        items = pl.DataFrame(
            {"item": irt.items, "discrimination": irt.discrimination, "difficulty": irt.difficulty}
        )
        run.write(
            PATHWAY_ITEMS, items.with_columns(pathway=number, converged=irt.converged), part=str(number)
        )
        states = pl.DataFrame({"state": network.labels(route), "theta": scale.theta}, nan_to_null=True)
        run.write(
            PATHWAY_ABILITIES, states.with_row_index("step").with_columns(pathway=number), part=str(number)
        )
    run.note("pathway scales", findings)
