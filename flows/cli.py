"""The `cogpath` command. Each module of flows.commands adds the click commands that it defines."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import click

from expectations import validator
from flows import collect_seldom, commands
from warehouse.errors import Refusal
from warehouse.version import VERSION

VALIDATING = ("backfill", "demo", "ingest", "validate")  # the commands that always need Great Expectations


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            raise click.ClickException(refusal.in_full()) from None
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            raise click.ClickException(f"{error.strerror or error}{where}.") from None


def command_line() -> click.Group:
    group = Commands("cogpath", help="Cognitive diagnosis for exam boards: from responses to SQL tables.")
    for module in iter_modules(commands.__path__, f"{commands.__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, click.Command):
                group.add_command(value)
    return click.version_option(VERSION, prog_name="cogpath")(group)


def main() -> None:
    if any(word in VALIDATING for word in sys.argv[1:2]):
        validator.start()
    collect_seldom()
    command_line()()
