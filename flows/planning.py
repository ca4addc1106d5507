"""What the commands that plan have in common. They run no flow, and so need no Prefect server."""

from collections.abc import Callable
from functools import cache

import click

seed_option = click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="The same seed gives the same result.  [default: 0]",
)


def teller() -> Callable[[str], None]:
    """Shows each line of progress once, on standard error, however often it is given."""
    return cache(lambda line: click.echo(line, err=True))
