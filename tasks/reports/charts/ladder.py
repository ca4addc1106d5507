"""The progression ladder: one rung per frequent state, placed on the ability scale among the cuts."""

from math import sqrt

from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.axes import Scale
from tasks.reports.charts.canvas import Canvas, Pen, fitted
from tasks.reports.results import Results
from tasks.reports.rows import Row
from tasks.reports.wording import number
from warehouse.schema.levels import PROGRESSION_LEVELS

MOST_RUNGS = 26
PLOT_WIDTH, RUNG, HEADING, GAP, AXIS = 290, 21, 28, 8, 46


def ladder(results: Results) -> Markup:
    rungs = _rungs(results)
    left = 26 + 12 * ink.DIGIT * len(results.attributes)
    bottom = len(rungs) * RUNG + len(results.levels) * (HEADING + GAP + 4)
    canvas = Canvas(round(left + PLOT_WIDTH + 64), bottom + AXIS)
    cuts = [level.theta_from for level in results.levels.values() if level.theta_from is not None]
    thetas: list[float] = [row.theta for row in rungs] + cuts
    place = Scale((min(thetas) - 0.15, max(thetas) + 0.15), (left, left + PLOT_WIDTH))
    top = 0.0
    for level in reversed(results.levels.values()):
        own = [row for row in rungs if row.level == level.level]
        _level(canvas, level, top, len(own), place)
        for count, row in enumerate(own):
            _rung(canvas, results, row, top + HEADING + (count + 0.5) * RUNG, place(row.theta))
        top += HEADING + len(own) * RUNG + GAP + 4
    _axis(canvas, place, bottom, results.words("levels.axis"))
    return canvas.svg(results.words("levels.ladder"))


def _axis(canvas: Canvas, place: Scale, y: float, title: str) -> None:
    low, high = place.values
    canvas.line([(end, y) for end in place.pixels], Pen(ink.MUTED))
    for tick in place.ticks(6):
        canvas.line([(place(tick), y), (place(tick), y + 4)], Pen(ink.MUTED))
        canvas.text(
            (place(tick), y + 14), number(tick, 1 + (high - low < 0.6)), 11, ink.MUTED, anchor="middle"
        )
    canvas.text((place((low + high) / 2), y + 34), title, color=ink.MUTED, anchor="middle")


def _rungs(results: Results) -> list[Row]:
    """The dominant path's states and the largest others, from the most able down."""
    rows = results.tables[PROGRESSION_LEVELS]
    kept = sorted(rows, key=lambda row: (not results.states[row.state].is_dominant, -row.students))
    return sorted(kept[:MOST_RUNGS], key=lambda row: -row.theta)


def _level(canvas: Canvas, level: Row, top: float, rungs: int, place: Scale) -> None:
    """A panel, on which the level's stretch of the scale is shaded between its cuts."""
    height = HEADING + rungs * RUNG + 4
    canvas.box((0, top), (canvas.width, height), ink.WASH)
    canvas.text((10, top + 15), fitted(level.name, 13, canvas.width - 140)[0], 13, bold=True)
    cuts = (level.theta_from, level.theta_to)
    start, end = (edge if cut is None else place(cut) for cut, edge in zip(cuts, place.pixels, strict=True))
    if level.theta_from is not None:
        label = f"θ ≥ {number(level.theta_from, 2)}"
        canvas.text((canvas.width - 10, top + 15), label, 12, ink.MUTED, anchor="end")
    if rungs:
        canvas.box((start, top + HEADING), (max(end - start, 12), rungs * RUNG), "#d9e6f3")
    for cut in cuts:
        if cut is not None:
            canvas.line([(place(cut), top + HEADING), (place(cut), top + height)], Pen(ink.BLUE, 1, "dashed"))


def _rung(canvas: Canvas, results: Results, row: Row, y: float, x: float) -> None:
    largest = max(each.students for each in results.tables[PROGRESSION_LEVELS])
    is_dominant = results.states[row.state].is_dominant
    canvas.text(
        (10, y), row.state, color=ink.ORANGE if is_dominant else ink.INK, bold=is_dominant, font=ink.FIXED
    )
    canvas.disc((x, y), max(9.5 * sqrt(row.students / largest), 2), ink.ORANGE if is_dominant else ink.BLUE)
    canvas.text((canvas.width - 10, y), number(row.theta, 2), color=ink.MUTED, anchor="end")
