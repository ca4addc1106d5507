"""`cogpath rollback`, `approve` and `discard`"""

import sys
from pathlib import Path

import click

from flows.options import sitting_option, warehouse_option, with_sitting


def _filled_in(_context: click.Context, option: click.Parameter, given: str) -> str:
    """Asks a person who has pasted a printed command for what its NAME or TEXT stands for."""
    return str(click.prompt(f"--{option.name}")) if given == option.metavar and sys.stdin.isatty() else given


@click.command()
@click.option(
    "--exam", metavar="NAME", callback=with_sitting, help="Needed if the warehouse holds several exams."
)
@sitting_option
@click.option("--year", type=int, metavar="YEAR", help="Needed if it holds several years of the exam.")
@click.option("--to", metavar="RUN", help="The run to restore.  [default: the one before the current one]")
@click.option("--withdraw", is_flag=True, help="Leave the year with no current run.")
@click.option("--by", metavar="NAME", help="Who rolls it back.  [default: your account]")
@click.option("--reason", help="Kept in the `events` view.")
@warehouse_option
def rollback(
    exam: str | None,
    year: int | None,
    to: str | None,
    withdraw: bool,
    by: str | None,
    reason: str | None,
    warehouse: Path,
) -> None:
    """Make an earlier run of a cohort current again.

    Each rollback undoes one change: if A, B, C and B were current in turn, three give C, B and A. --to undoes
    all since that run was last current.
    """
    from tasks.release import deciding
    from warehouse.store import Warehouse

    click.echo(deciding.roll_back(Warehouse.open(warehouse), exam, year, to, withdraw, by, reason))


@click.command()
@click.argument("run")
@click.option("--by", required=True, metavar="NAME", callback=_filled_in, help="Who approves it.")
@click.option("--reason", required=True, metavar="TEXT", callback=_filled_in, help="Why.")
@warehouse_option
def approve(run: str, by: str, reason: str, warehouse: Path) -> None:
    """Publish a held run, and record who approved it and why.

    The name is taken as typed: whoever may write to the warehouse may approve.

    It refuses a run that would undo an amendment approved since the run was held. Add those scripts to its
    file, or roll the amendment back. To drop them on purpose, ingest the same file again and then approve it.
    """
    from tasks.release import deciding
    from warehouse.store import Warehouse

    click.echo(deciding.approve(Warehouse.open(warehouse), run, by, reason))


@click.command()
@click.argument("run")
@click.option("--by", metavar="NAME", help="Who turns it down.  [default: your account]")
@click.option("--reason", help="Kept in the `events` view.")
@warehouse_option
def discard(run: str, by: str | None, reason: str | None, warehouse: Path) -> None:
    """Turn down a held run, and delete it."""
    from tasks.release import deciding
    from warehouse.store import Warehouse

    click.echo(deciding.discard(Warehouse.open(warehouse), run, by, reason))
