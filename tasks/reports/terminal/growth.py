"""Growth, for the terminal."""

from textwrap import fill

from tasks.reports.contents.growth import GrowthResults
from tasks.wording.sentences import Words
from warehouse.schema.growth import GROWTH
from warehouse.store import Warehouse

WIDTH = 100


def describe_growth(warehouse: Warehouse, exam: str) -> str:
    if not warehouse.snapshot().current_product(GROWTH, exam):
        return Words()("terminal.growth_awaited")
    growth = GrowthResults.of(warehouse, exam, "en")
    paragraphs = [
        f"{each.lead}\n{fill(each.detail, WIDTH, initial_indent='  ', subsequent_indent='  ')}"
        for each in growth.headlines()
    ]
    return "\n".join([*paragraphs, growth.words("terminal.growth_next", exam=growth.name)])
