"""Options that several commands share."""

from pathlib import Path

import click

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
exam_option = click.option(
    "--exam", required=True, metavar="NAME", help="The exam's name, the same every year."
)
year_option = click.option("--year", required=True, type=int, metavar="YEAR", help="The year it was sat.")
key_option = click.option(
    "--key", type=FILE, help="Only for a run of 0.1.0: the key that its cohort was marked with."
)
format_option = click.option(
    "--format", "style", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True
)
