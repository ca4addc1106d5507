"""`cogpath dictionary`"""

import click

from tasks.wording.catalogues import as_toml, languages


@click.command()
@click.option(
    "--phrases", type=click.Choice(languages()), help="Print the reports' phrases instead, to translate."
)
def dictionary(phrases: str | None) -> None:
    """Print every view and column, as Markdown.

    A translated phrase must keep the English one's braces, and its | signs, which separate a table's
    headings. A catalogue for en or zh replaces just the phrases that it has.

    \b
    {item}, {n}        Text as it is; a number with the language's separators
    {items}            A list, which is cut short if it is long
    {earlier:sitting}  A sitting's label, with a word before a bare number
    {attribute:skill}  The board's name for an attribute, or for each of a list
    {share:0%}         A number by that CLDR pattern, such as 0.00 or +0.0;-0.0

    A phrase whose name ends in _zero, _one, _two, _few or _many is used when n has that plural form. In every
    language, 0 takes _zero and 1 takes _one.
    """
    from warehouse.dictionary import dictionary

    click.echo(as_toml(phrases) if phrases else dictionary(), nl=False)
