"""States in layers by their number of attributes, sized by students, beside the dominant path."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import sqrt
from statistics import fmean

from markupsafe import Markup

from tasks.analysis.pathways.profiles import PathStep, Profile
from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas, Pen, Position, wrapped
from tasks.reports.contents.results import Results
from tasks.wording.sentences import ABSENT, percent

NARROWEST, WIDEST = 480, 900
LABELS = 190  # the width of the column that names each step
CARD_HEIGHT, LAYER_HEIGHT, GAP, MARGIN, LEGEND = 42, 78, 12, 8, 34
LARGEST_RADIUS = 17
DOMINANT, DOUBTFUL, RUNNER_UP = Pen(ink.ORANGE, 3.5), Pen(ink.ORANGE, 3.5, "dotted"), Pen(ink.BLUE, 1.8)


class PathwayMap:
    def __init__(self, results: Results) -> None:
        self.results, self.path, self.profiles = results, results.profiles.path, results.profiles.by_state
        self.runner_up = [step.profile.state for route in results.profiles.alternatives[:1] for step in route]
        self.doubtful = {step.profile.state for step in self.path[1:] if not step.is_firm}
        self.path_name = "paths.dominant" if results.order_is_clear else "paths.one_of_many"
        self.card_width = 52 + max(12 * ink.DIGIT * len(results.determined), 46)
        self.nodes = [row for row in self.profiles.values() if row.is_frequent or row.is_dominant]
        self.columns: dict[str, int] = {}  # of the states that are drawn
        for step in self.path:
            self._arrange(step.profile)

    @property
    def left_out(self) -> list[Profile]:
        return [row for row in self.nodes if row.state not in self.columns]

    @property
    def drawn(self) -> list[Profile]:
        return [self.profiles[state] for state in self.columns]

    def share(self, profiles: Iterable[Profile]) -> float:
        return sum(each.students for each in profiles) / self.results.n_students

    def role(self, profile: Profile) -> str:
        """What the map's colours and lines say of a profile, for its table."""
        t = self.results.words
        roles = {
            self.path_name: profile.is_dominant,
            "paths.doubtful": profile.state in self.doubtful,
            "paths.runner_up": profile.state in self.runner_up and not profile.is_dominant,
        }
        return t.listing(t(key) for key, holds in roles.items() if holds) or ABSENT

    def _arrange(self, dominant: Profile) -> None:
        """Lays out a layer: its dominant state, then its largest others, each near its predecessors."""
        room = max(int((WIDEST - LABELS) // (self.card_width + GAP)) - 1, 1)
        others = [row for row in self.nodes if row.step == dominant.step and not row.is_dominant]
        others.sort(key=lambda row: (row.state not in self.runner_up, -row.students))
        kept = sorted((row.state for row in others[:room]), key=self._mean_parent_column)
        self.columns |= {state: column for column, state in enumerate([dominant.state, *kept])}

    def _mean_parent_column(self, state: str) -> float:
        parents = (state[:k] + "0" + state[k + 1 :] for k, held in enumerate(state) if held == "1")
        return fmean([self.columns[each] for each in parents if each in self.columns] or [WIDEST])

    def _corner(self, state: str) -> Position:
        left = LABELS + self.columns[state] * (self.card_width + GAP)
        return left, MARGIN + LEGEND + state.count("1") * LAYER_HEIGHT

    def picture(self) -> Markup:
        """The map with a caption that names its exam and year, so that it can be shown alone."""
        results, t = self.results, self.results.words
        with t.numerals():
            return self.svg(
                t("paths.source", title=results.title, year=results.run.year, n=results.n_students)
            )

    def svg(self, note: str = "") -> Markup:
        width = max(LABELS + (max(self.columns.values()) + 1) * (self.card_width + GAP), NARROWEST)
        bottom = self._corner(self.path[-1].profile.state)[1] + CARD_HEIGHT + MARGIN
        canvas = Canvas(round(width), bottom + 24 * bool(note))
        self._legend(canvas)
        self._edges(canvas)
        largest = max(row.students for row in self.nodes)
        for state in self.columns:
            self._card(canvas, self.profiles[state], largest)
        for step in self.path:
            self._label(canvas, step)
        if note:
            canvas.text((MARGIN, bottom + 10), wrapped(note, 12, width - 2 * MARGIN)[0], color=ink.MUTED)
        return canvas.svg(self.results.words("paths.map"))

    def _keys(self) -> Iterator[tuple[str, Pen]]:
        """The legend's phrases, each with its line."""
        yield self.path_name, DOMINANT
        if self.doubtful:
            yield "paths.doubtful", DOUBTFUL
        if any(self.columns.get(state) for state in self.runner_up):
            yield "paths.runner_up", RUNNER_UP

    def _legend(self, canvas: Canvas) -> None:
        left: float = MARGIN
        for key, pen in self._keys():
            label = self.results.words(key)
            canvas.line([(left, 16), (left + 24, 16)], pen)
            canvas.text((left + 32, 16), label, color=ink.MUTED)
            left += 46 + ink.text_width(label, 12)

    def _edges(self, canvas: Canvas) -> None:
        pens = {edge: Pen() for edge in self.results.profiles.edges}
        for route, pen in (
            (self.runner_up, RUNNER_UP),
            ([step.profile.state for step in self.path], DOMINANT),
        ):
            for edge in filter(pens.__contains__, pairwise(route)):
                del pens[edge]  # so that it is drawn over the others
                pens[edge] = DOUBTFUL if pen is DOMINANT and edge[1] in self.doubtful else pen
        for (upper, lower), pen in pens.items():
            if upper in self.columns and lower in self.columns:
                canvas.curve(self._between(upper, lower), pen)

    def _between(self, upper: str, lower: str) -> list[Position]:
        (x0, y0), (x1, y1) = self._corner(upper), self._corner(lower)
        x0, x1, y0 = x0 + self.card_width / 2, x1 + self.card_width / 2, y0 + CARD_HEIGHT
        return [(x0, y0), (x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)]

    def _card(self, canvas: Canvas, node: Profile, largest: float) -> None:
        x, y = self._corner(node.state)
        fill, edge = (ink.PALE_ORANGE, ink.ORANGE) if node.is_dominant else ("white", ink.RULE)
        outline = Pen(edge, 1, "solid" if node.is_frequent else "dashed")
        canvas.box((x, y), (self.card_width, CARD_HEIGHT), fill, outline)
        radius = max(LARGEST_RADIUS * sqrt(node.students / largest), 1)
        canvas.disc((x + 22, y + CARD_HEIGHT / 2), radius, ink.ORANGE if node.is_dominant else ink.BLUE)
        canvas.text((x + 45, y + 13), node.state, font=ink.FIXED)
        canvas.text((x + 45, y + 29), percent(node.students / self.results.n_students, 1), color=ink.MUTED)

    def _label(self, canvas: Canvas, step: PathStep) -> None:
        t, lines = self.results.words, []
        if step.attribute:
            gained = self.results.attributes[step.attribute]
            lines = wrapped(f"+ {gained.name}", 13, LABELS - 2 * MARGIN, lines=2)
        top = self._corner(step.profile.state)[1] + CARD_HEIGHT / 2 - 8.5 * len(lines)
        canvas.text((MARGIN, top), t("paths.layer", n=step.profile.step), 11, ink.MUTED)
        for place, line in enumerate(lines, 1):
            canvas.text((MARGIN, top + 17 * place), line, 13, bold=True)
