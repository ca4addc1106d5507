"""A hierarchy as arcs from each prerequisite down to the attributes that need it."""

from graphlib import TopologicalSorter

from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas, fitted
from tasks.reports.results import Results

WIDTH, LEFT, ROW = 380, 110, 44


def hierarchy_chart(results: Results) -> Markup | None:
    """The stated hierarchy, or else the one that the data propose."""
    links = results.tables.hierarchy_edges or [row for row in results.tables.prerequisites if row.is_proposed]
    if not links:
        return None
    sorter = TopologicalSorter[str]()
    for link in links:
        sorter.add(link.attribute, link.prerequisite)
    heights = {name: (row + 0.5) * ROW for row, name in enumerate(sorter.static_order())}
    canvas = Canvas(WIDTH, len(heights) * ROW)
    for name, y in heights.items():
        canvas.box((LEFT, y - 16), (WIDTH - LEFT - 2, 32), ink.WASH, ink.RULE)
        canvas.text(LEFT + 10, y, fitted(results.attributes[name].name, 13, WIDTH - LEFT - 22)[0], 13)
    for link in links:
        start, end = heights[link.prerequisite] + 7, heights[link.attribute] - 7
        bend = LEFT - 30 - 100 * (end - start) / canvas.height
        canvas.curve([(LEFT, start), (bend, start), (bend, end), (LEFT - 2, end)], ink.BLUE, 1.5)
        for side in (-4, 4):
            canvas.line((LEFT - 8, end + side), (LEFT - 1, end), ink.BLUE, 1.5)
    return canvas.svg(results.words("hierarchy.chart"))
