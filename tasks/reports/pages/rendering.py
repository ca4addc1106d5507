"""The Jinja environment. It escapes every value that is not `Markup`."""

import re
from collections.abc import Callable, Iterable
from functools import cache, wraps
from itertools import cycle
from typing import Any, Concatenate, ParamSpec

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from jinja2.utils import missing
from markupsafe import Markup, escape

from tasks.reports.charts.canvas import words_of
from tasks.reports.contents.notes import notes, reasons
from tasks.reports.contents.results import Results
from tasks.reports.contents.standards import grade_note, order_note, scale_note, standard_note
from tasks.runtime.stored import by
from tasks.study.reports import Language
from tasks.wording.sentences import (
    ABSENT,
    Words,
    chance,
    cut,
    hundredths,
    marks,
    number,
    p_value,
    percent,
    points,
)
from warehouse.version import VERSION

P = ParamSpec("P")
FIRST_CELL = re.compile(r"(<tr[^>]*>\s*)<td(.*?)</td>", re.DOTALL)
ROW = re.compile(r"<tr\b.*?</tr>", re.DOTALL)
CELL = re.compile(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", re.DOTALL)


class _Undefined(StrictUndefined):
    """Fails as soon as a member is missed. Otherwise `row.misspelt is none` would simply be false.

    Jinja documents the two underscored members as the interface for subclasses.
    """

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        if self._undefined_obj is not missing:
            self._fail_with_undefined_error()


@cache
def environment(language: Language, own: frozenset[tuple[str, str]] = frozenset()) -> Environment:
    engine = Environment(
        loader=PackageLoader("tasks.reports"),
        autoescape=True,
        undefined=_Undefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # folding constants costs more than it saves
    )
    engine.globals.update(
        t=Words(language, own=dict(own)),
        version=VERSION,
        zip=zip,
        scale_note=scale_note,
        standard_note=standard_note,
        order_note=order_note,
        grade_note=grade_note,
        by=by,
        cut=cut,
    )
    filters = (
        chance,
        hundredths,
        marks,
        notes,
        number,
        p_value,
        percent,
        points,
        reasons,
        row_headers,
        least_width,
        without_empty_columns,
    )
    engine.filters.update({each.__name__: each for each in filters})
    engine.tests["starting"] = str.startswith
    return engine


def row_headers(rows: Markup) -> Markup:
    """Makes the first cell of each row its header, by which a screen reader names the others."""
    return Markup(FIRST_CELL.sub(r'\1<th scope="row"\2</th>', str(rows)))


def without_empty_columns(table: Markup) -> Markup:
    """Removes each column that has no figure in any row, with its heading."""
    _, *body = (CELL.findall(row) for row in ROW.findall(table))
    is_kept = [any(cell.strip() not in ("", ABSENT) for cell in column) for column in zip(*body, strict=True)]
    each_cell = cycle(is_kept)
    return Markup(CELL.sub(lambda cell: cell[0] if next(each_cell) else "", str(table)))


def least_width(headings: Iterable[object]) -> int:
    """The characters that a row of headings needs, if no word is broken."""
    words = (words_of(escape(each).striptags()) for each in headings)
    return sum(max([2, *(len(word.strip()) for word in own)]) + 3 for own in words)


def template(name: str, words: Words) -> Template:
    return environment(words.language, frozenset(words.own.items())).get_template(name)


def render(name: str, results: Results, /, **context: Any) -> str:
    with results.words.numerals():
        return template(name, results.words).render(
            {"t": results.words, "tables": results.tables} | context, results=results
        )


def in_its_numerals(report: Callable[Concatenate[Results, P], str]) -> Callable[Concatenate[Results, P], str]:
    """Decorates a report that formats numbers before it renders, to give them its language's separators."""

    @wraps(report)
    def written(results: Results, /, *arguments: P.args, **named: P.kwargs) -> str:
        with results.words.numerals():
            return report(results, *arguments, **named)

    return written
