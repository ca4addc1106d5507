import click


@click.command()
def dictionary() -> None:
    """Print every view and column, as Markdown."""
    from warehouse.dictionary import dictionary

    click.echo(dictionary(), nl=False)
