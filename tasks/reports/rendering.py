"""The template engine. Everything that it is given is text, unless it is `Markup`."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import missing

from tasks.reports.notes import notes, reasons
from tasks.reports.results import Results
from tasks.reports.settings import Language
from tasks.reports.wording import Words, chance, hundredths, marks, number, p_value, percent, points
from warehouse.version import VERSION


class _Undefined(StrictUndefined):
    """Fails as soon as a member is missed. Otherwise `row.misspelt is none` would simply be false."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        if self._undefined_obj is not missing:
            self._fail_with_undefined_error()


@cache
def environment(language: Language) -> Environment:
    engine = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=_Undefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # folding constants costs more than it saves
    )
    engine.globals.update(t=Words(language), version=VERSION, zip=zip)
    filters = (chance, hundredths, marks, notes, number, p_value, percent, points, reasons)
    engine.filters.update({each.__name__: each for each in filters})
    return engine


def render(template: str, results: Results, **context: Any) -> str:
    return environment(results.settings.language).get_template(template).render(context, results=results)
