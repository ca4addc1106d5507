"""The progression ladder: one rung per frequent state, placed on the ability scale among the cuts."""

from bisect import bisect
from math import sqrt

from markupsafe import Markup

from tasks.analysis.pathways.profiles import Profile
from tasks.reports.charts import canvas as ink
from tasks.reports.charts.axes import AxisScale
from tasks.reports.charts.canvas import Canvas, Pen, Position, wrapped
from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow
from tasks.wording.sentences import number

MOST_RUNGS = 26  # by judgement: more would not fit a page
LARGEST_RADIUS = 9.5
PLOT_WIDTH, RUNG, HEADING, GAP, AXIS = 290, 21, 28, 8, 46


class Ladder:
    """The dominant path's frequent profiles and the largest others, from the most able down."""

    def __init__(self, results: Results) -> None:
        frequent = [each for each in results.profiles.by_state.values() if each.is_frequent]
        kept = sorted(frequent, key=lambda each: (not each.is_dominant, -each.students))[:MOST_RUNGS]
        thetas = {each: each.theta for each in kept if each.theta is not None}
        self.results, self.left_out = results, len(frequent) - len(kept)
        self.rungs = dict(sorted(thetas.items(), key=lambda entry: -entry[1]))
        self.cuts = [level.theta_from for level in results.levels.values() if level.theta_from is not None]

    def level_of(self, profile: Profile) -> StoredRow:
        return self.results.levels[bisect(self.cuts, self.rungs[profile]) + 1]

    def is_marked(self, profile: Profile) -> bool:
        """The dominant path is marked only if its order can be concluded."""
        return profile.is_dominant and self.results.order_is_clear

    def svg(self) -> Markup:
        results, thetas = self.results, [*self.rungs.values(), *self.cuts]
        left = 26 + 12 * ink.DIGIT * len(results.determined)
        bottom = len(self.rungs) * RUNG + len(results.levels) * (HEADING + GAP + 4)
        canvas = Canvas(round(left + PLOT_WIDTH + 64), bottom + AXIS)
        place, top = AxisScale((min(thetas) - 0.15, max(thetas) + 0.15), (left, left + PLOT_WIDTH)), 0.0
        for level in reversed(results.levels.values()):
            own = [profile for profile in self.rungs if self.level_of(profile) is level]
            _level(canvas, level, top, len(own), place)
            for count, profile in enumerate(own):
                self._rung(
                    canvas, profile, (place(self.rungs[profile]), top + HEADING + (count + 0.5) * RUNG)
                )
            top += HEADING + len(own) * RUNG + GAP + 4
        _axis(canvas, place, bottom, results.words("levels.axis"))
        return canvas.svg(results.words("levels.ladder"))

    def _rung(self, canvas: Canvas, profile: Profile, centre: Position) -> None:
        is_marked, y = self.is_marked(profile), centre[1]
        size = sqrt(profile.students / max(each.students for each in self.rungs))
        canvas.text(
            (10, y), profile.state, color=ink.ORANGE if is_marked else ink.INK, bold=is_marked, font=ink.FIXED
        )
        canvas.disc(centre, max(LARGEST_RADIUS * size, 2), ink.ORANGE if is_marked else ink.BLUE)
        canvas.text((canvas.width - 10, y), number(profile.theta, 2), color=ink.MUTED, anchor="end")


def _axis(canvas: Canvas, place: AxisScale, y: float, title: str) -> None:
    low, high = place.values
    canvas.line([(end, y) for end in place.pixels], Pen(ink.MUTED))
    for tick in place.ticks(6):
        canvas.line([(place(tick), y), (place(tick), y + 4)], Pen(ink.MUTED))
        canvas.text(
            (place(tick), y + 14), number(tick, 1 + (high - low < 0.6)), 11, ink.MUTED, anchor="middle"
        )
    canvas.text((place((low + high) / 2), y + 34), title, color=ink.MUTED, anchor="middle")


def _level(canvas: Canvas, level: StoredRow, top: float, rungs: int, place: AxisScale) -> None:
    """Draws a level's panel, with its part of the ability scale shaded."""
    height = HEADING + rungs * RUNG + 4
    canvas.box((0, top), (canvas.width, height), ink.WASH)
    canvas.text((10, top + 15), wrapped(level.name, 13, canvas.width - 140)[0], 13, bold=True)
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
