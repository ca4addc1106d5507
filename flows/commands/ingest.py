from pathlib import Path
from typing import Any

import click

from flows.options import FILE, exam_option, warehouse_option, year_option


@click.command()
@click.argument("responses", type=FILE)
@exam_option
@year_option
@click.option("--qmatrix", type=FILE, help="Which attributes each item requires.")
@click.option("--study", type=FILE, help="A TOML file of further settings.")
@click.option("--key", type=FILE, help="The answer key, if the responses are letters.")
@click.option("--hierarchy", type=FILE, help="Prerequisites among the attributes.")
@click.option("--anchors", type=FILE, help="The items that are the same question in other years.")
@click.option("--hold", is_flag=True, help="Store the run for approval, without making it current.")
@warehouse_option
def ingest(
    responses: Path, exam: str, year: int, study: Path | None, hold: bool, warehouse: Path, **files: Any
) -> None:
    """Analyse one year's responses and publish the results."""
    from flows.service.runtime import prefect_runtime
    from tasks.opening import name_run
    from tasks.study import Study
    from tasks.summary import summary
    from warehouse import catalog
    from warehouse.store import Warehouse

    run_id, _ = name_run(exam, year, responses, Study.load(study, **files))
    store = Warehouse.create(warehouse)
    stored = store.snapshot().accepted_run(run_id)
    if stored and (hold or stored.is_current or stored.status == "held"):
        catalog.refresh(store)
        click.echo("These files and settings were ingested before, so nothing has changed.")
    else:
        with prefect_runtime():
            from flows.ingest import ingest_year

            run_id = ingest_year(responses, exam, year, study=study, hold=hold, warehouse=store.root, **files)
    click.echo(summary(store, run_id))
