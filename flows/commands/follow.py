"""`cogpath follow`"""

from pathlib import Path

import click

from flows.options import warehouse_option
from warehouse.errors import Refusal


@click.command()
@click.option(
    "--exam",
    "exams",
    required=True,
    multiple=True,
    metavar="NAME",
    help="With its sittings. Repeat it for more.",
)
@click.option("--year", "years", type=int, multiple=True, metavar="YEAR", help="Only these.  [default: all]")
@click.option("--order", default="", metavar="A,B", help="Of a year's sittings or exams, earliest first.")
@click.option("--name", metavar="NAME", help="The `exam` of the results.  [default: the first --exam]")
@click.option("--stop", is_flag=True, help="Follow them no longer. The results stay in `history`.")
@warehouse_option
def follow(
    exams: tuple[str, ...], years: tuple[int, ...], order: str, name: str | None, stop: bool, warehouse: Path
) -> None:
    """Follow the same students, by their ids, over stored sittings, years or exams.

    Students may miss sittings, join late or leave. Growth is computed again whenever one of its runs is
    replaced, but a new sitting joins it only when you follow again.
    """
    from tasks.intake.opening import check_name
    from tasks.products.growth.choosing import chosen_runs
    from tasks.release.products import publisher
    from tasks.reports.terminal.summary import describe_growth
    from warehouse.store import Warehouse

    store = Warehouse.open(warehouse)
    check_name(name := store.snapshot().spelling(name or exams[0]))
    if not stop:
        labels = [label.strip() for label in order.split(",") if label.strip()]
        publisher(store).follow(name, chosen_runs(store, exams, years, labels))
        click.echo(describe_growth(store, name))
    elif any(each.name == name for each in store.snapshot().followed):
        publisher(store).follow(name, [])
        click.echo(f"The students of {name} are no longer followed.")
    else:
        raise Refusal(f"No students are followed under the name {name}.")
