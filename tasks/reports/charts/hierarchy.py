"""A hierarchy as arcs from each prerequisite down to the attributes that need it."""

from graphlib import TopologicalSorter

from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas, Pen, wrapped
from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow
from warehouse.schema.hierarchy import HIERARCHY_EDGES, PREREQUISITES

WIDTH, LEFT, ROW = 380, 110, 44
ARROW = Pen(ink.BLUE, 1.5)


def hierarchy_links(results: Results) -> list[StoredRow]:
    """The stated hierarchy, or else the one that the data propose."""
    return results.tables[HIERARCHY_EDGES] or [
        row for row in results.tables[PREREQUISITES] if row.is_proposed
    ]


def hierarchy_chart(results: Results) -> Markup | None:
    links = hierarchy_links(results)
    if not links:
        return None
    sorter = TopologicalSorter[str]()
    for link in links:
        sorter.add(link.attribute, link.prerequisite)
    heights = {name: (row + 0.5) * ROW for row, name in enumerate(sorter.static_order())}
    canvas = Canvas(WIDTH, len(heights) * ROW)
    for name, y in heights.items():
        canvas.box((LEFT, y - 16), (WIDTH - LEFT - 2, 32), ink.WASH, Pen())
        canvas.text((LEFT + 10, y), wrapped(results.attributes[name].name, 13, WIDTH - LEFT - 22)[0], 13)
    for link in links:
        start, end = heights[link.prerequisite] + 7, heights[link.attribute] - 7
        bulge = LEFT - 30 - 100 * (end - start) / canvas.height
        canvas.curve([(LEFT, start), (bulge, start), (bulge, end), (LEFT - 2, end)], ARROW)
        canvas.line([(LEFT - 8, end - 4), (LEFT - 1, end), (LEFT - 8, end + 4)], ARROW)
    return canvas.svg(results.words("hierarchy.chart"))
