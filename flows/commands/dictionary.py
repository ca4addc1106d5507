"""`cogpath dictionary`"""

import click

from tasks.wording.catalogues import as_toml, languages


@click.command()
@click.option(
    "--phrases", type=click.Choice(languages()), help="Print the reports' phrases instead, to translate."
)
def dictionary(phrases: str | None) -> None:
    """Print every view and column, as Markdown."""
    from warehouse.dictionary import dictionary

    click.echo(as_toml(phrases) if phrases else dictionary(), nl=False)
