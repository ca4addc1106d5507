"""The template engine. Everything that it is given is text, unless it is `Markup`."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tasks.reports.settings import Language
from tasks.reports.wording import Words, chance, hundredths, number, p_value, percent, points
from warehouse.version import VERSION


@cache
def environment(language: Language) -> Environment:
    engine = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # folding constants costs more than it saves
    )
    engine.globals.update(t=Words(language), version=VERSION, zip=zip)
    engine.filters.update(
        {each.__name__: each for each in (chance, hundredths, number, p_value, percent, points)}
    )
    return engine


def render(template: str, language: Language, **context: Any) -> str:
    return environment(language).get_template(template).render(context)
