"""Options that several commands share."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import click

from warehouse.sittings import at_sitting

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DEFAULT_WAREHOUSE = "cogpath-warehouse"
WAREHOUSE_SETTING = "COGPATH_WAREHOUSE"


warehouse_option = click.option(
    "--warehouse",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_WAREHOUSE,
    envvar=WAREHOUSE_SETTING,
    show_default=True,
    show_envvar=True,
    help="The warehouse's folder.",
)

SITTING = "cogpath.sitting"


def _note_sitting(context: click.Context, _option: click.Parameter, sitting: str | None) -> None:
    context.meta[SITTING] = sitting


def with_sitting(context: click.Context, _option: click.Parameter, exam: str | None) -> str | None:
    """Joins `--sitting` to the exam's name. It is the callback of an `--exam` beside `sitting_option`."""
    if exam is None and context.meta[SITTING] is not None:
        raise click.UsageError("--sitting goes with --exam.")
    return exam and at_sitting(exam, context.meta[SITTING])


sitting_option = click.option(
    "--sitting",
    metavar="LABEL",
    is_eager=True,
    expose_value=False,
    callback=_note_sitting,
    help="One of several in a year. Short for --exam NAME@LABEL.",
)


def exam_option(command: F) -> F:
    meaning = "The exam's name, the same every year."
    exam = click.option("--exam", required=True, metavar="NAME", callback=with_sitting, help=meaning)
    return exam(sitting_option(command))


year_option = click.option("--year", required=True, type=int, metavar="YEAR", help="The year it was sat.")
key_option = click.option(
    "--key", type=FILE, help="Only for a run of 0.1.0: the key that its cohort was marked with."
)
format_option = click.option(
    "--format", "style", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace files that exist already.")
seed_option = click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="The same seed gives the same result.  [default: 0]",
)


def progress_printer() -> Callable[[str], None]:
    """Shows each line of progress once, on standard error, however often it is given."""
    return cache(lambda line: click.echo(line, err=True))
