"""`cogpath ingest` and `backfill`"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flows.options import FILE, exam_option, warehouse_option, year_option

if TYPE_CHECKING:
    from warehouse.store import Warehouse

INPUTS = {
    "--qmatrix": "Which attributes each item requires.",
    "--study": "A TOML file of further settings.",
    "--key": "The answer key, if the responses are letters.",
    "--hierarchy": "Prerequisites among the attributes.",
    "--anchors": "The items that are the same question in other years.",
    "--passages": "The items that share a passage or a stem.",
    "--calibration": "An exported calibration of the same paper, to publish on.",
}


def _input_options(kind: click.Path) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        hold = click.option("--hold", is_flag=True, help="Store for approval, without making it current.")
        command = hold(warehouse_option(command))
        for name, meaning in reversed(INPUTS.items()):
            command = click.option(name, type=kind, metavar="FILE", help=meaning)(command)
        return command

    return decorate


@click.command()
@click.argument("responses", type=click.Path(exists=True, path_type=Path))
@exam_option
@year_option
@_input_options(FILE)
def ingest(
    responses: Path, exam: str, year: int, study: Path | None, hold: bool, warehouse: Path, **files: Any
) -> None:
    """Analyse one year's responses and publish the results.

    With --calibration, every item is an anchor, and the ingest is refused if most have drifted. The Q-matrix
    and the key come from that file. So do the levels, the passages and the rules for marks and blanks, unless
    you give your own.
    """
    from flows.runtime import prefect_runtime
    from tasks.intake.opening import cohorts_in, name_run
    from tasks.release.products import publisher
    from tasks.study import Study
    from warehouse import catalog
    from warehouse.store import Warehouse

    cohorts = cohorts_in(responses, exam, Study.load(study, **files))
    named = [name_run(name, year, responses, own, warehouse, hold).entry for name, own in cohorts.items()]
    store, run_id = Warehouse.create(warehouse), named[-1].run_id
    if len(named) == 1 and publisher(store).is_settled(named[0], hold):
        store.sweep()
        catalog.refresh(store)
        click.echo("These files and settings were ingested before, so nothing has changed.")
    else:
        with prefect_runtime():
            from flows.ingest import ingest_year

            run_id = ingest_year(responses, exam, year, study=study, hold=hold, warehouse=store.root, **files)
    click.echo("\n\n".join(_summary(store, each) for each in (*(run.run_id for run in named[:-1]), run_id)))
    if len(named) > 1 and not hold:
        from tasks.reports.terminal.summary import describe_growth

        click.echo(f"\n{describe_growth(store, exam)}")


def _summary(store: "Warehouse", run_id: str) -> str:
    from tasks.release.standing import approval
    from tasks.reports.terminal.summary import summary

    run, lines = store.snapshot().find(run_id), [summary(store, run_id)]
    if run.hold_reason:
        lines.append(f"It was not published. {run.hold_reason}")
    if not run.is_current:
        lines.append(f"`{approval(store, run_id)}` publishes it.")
    return "\n".join(lines)


def _years(_context: click.Context, _option: click.Parameter, text: str) -> list[int]:
    spans = [re.fullmatch(r"(\d{4})(?:-(\d{4}))?", span.strip()) for span in text.split(",")]
    years = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else () for span in spans]
    if not all(years):
        raise click.BadParameter("Give years such as 2018-2021,2023.")
    return sorted({year for span in years for year in span})


@click.command()
@click.argument("responses", type=click.Path(path_type=Path))
@exam_option
@click.option("--years", required=True, callback=_years, help="Such as 2018-2021,2023.")
@_input_options(click.Path(path_type=Path))
def backfill(responses: Path, exam: str, years: list[int], warehouse: Path, **options: Any) -> None:
    """Ingest several years. In every path, {year} stands for the year.

    The years go oldest first. A refused one does not stop the others, and repeating the command computes only
    what is missing. With --hold, approve them oldest first too.
    """
    from flows.runtime import prefect_runtime
    from warehouse.store import Warehouse

    store = Warehouse.create(warehouse)
    with prefect_runtime():
        from flows.backfill import backfill_years

        run_ids = backfill_years(responses, exam, years, warehouse=store.root, **options)
    click.echo("\n\n".join(_summary(store, run_id) for run_id in run_ids))
