"""A planned paper and its forecast, as text for test developers."""

from collections.abc import Iterator, Sequence
from itertools import compress
from unicodedata import east_asian_width

from cdm_engine.planning import Forecast
from tasks.planning.papers import Plan
from tasks.wording.sentences import Words, marks, number

t = Words("en")


def describe(plan: Plan) -> str:
    sections = (_paper(plan), _added(plan), _forecast(plan))
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _paper(plan: Plan) -> Iterator[str]:
    item_pool, items = plan.item_pool, [item for item in plan.paper.items if item not in plan.added]
    if plan.request.choose:
        total = sum(item_pool.marks[item] for item in items)
        yield t(
            "terminal.plan.chosen",
            n=len(items),
            of=len(item_pool.places),
            marks=total,
            anchors=len(plan.anchors),
        )
        rows = [
            (
                item,
                str(item_pool.places[item][0][0]),
                marks(item_pool.marks[item]),
                _yes(item in plan.anchors),
                _skills(plan, item),
                plan.passages.get(item, ""),
            )
            for item in items
        ]
        yield from _table("chosen_columns", rows)
    else:
        yield t("terminal.plan.known", n=len(items), known=len(items) - len(plan.unseen))
    if plan.unseen:
        yield t("terminal.plan.unseen", items=plan.unseen)
    if plan.passages:
        yield t("terminal.plan.passages", n=len(set(plan.passages.values())), items=len(plan.passages))
    if plan.sitting.booklets:
        yield t("terminal.plan.booklets")


def _added(plan: Plan) -> Iterator[str]:
    if plan.added:
        yield t("terminal.plan.added")
        yield from _table("added_columns", [(item, _skills(plan, item)) for item in plan.added])


def _forecast(plan: Plan) -> Iterator[str]:
    forecasts = (plan.before, plan.after) if plan.added else (plan.after,)
    sizes = plan.paper.entries.sum(axis=0)
    rows = [
        (skill, str(sizes[k]), *(cell for each in forecasts for cell in _cells(each, k)))
        for k, skill in enumerate(_names(plan))
    ]
    yield t("terminal.plan.forecast", students=plan.sitting.students, n=len(plan.after.is_determined))
    yield from _table("both_columns" if plan.added else "forecast_columns", rows)
    if not all(each.is_always_determined.all() for each in forecasts):
        yield t("terminal.plan.undetermined")


def _cells(forecast: Forecast, k: int) -> tuple[str, str]:
    """The accuracy of an undetermined skill is in brackets, since no student would be given a verdict."""
    accuracy, times = number(forecast.accuracy[k], 2), forecast.is_determined[:, k]
    if times.all():
        return accuracy, _yes(True)
    sometimes = t("terminal.plan.sometimes", times=times.sum(), of=len(times))
    return f"({accuracy})", sometimes if times.any() else _yes(False)


def _names(plan: Plan) -> list[str]:
    return [plan.item_pool.skills.get(attribute, attribute) for attribute in plan.paper.attributes]


def _skills(plan: Plan, item: str) -> str:
    return " + ".join(compress(_names(plan), plan.paper.entries[plan.paper.items.index(item)]))


def _yes(is_so: bool) -> str:
    return t("page.yes" if is_so else "page.no")


def _table(headings: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A column with nothing under its heading is left out."""
    columns = zip(t(f"terminal.plan.{headings}").split("|"), *rows, strict=True)
    padded = [_padded(column) for column in columns if any(column[1:])]
    return ("  " + "  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _padded(cells: Sequence[str]) -> list[str]:
    """A Chinese character takes two places in a terminal."""
    widths = [len(cell) + sum(east_asian_width(each) in "WF" for each in cell) for cell in cells]
    return [cell + " " * (max(widths) - width) for cell, width in zip(cells, widths, strict=True)]
