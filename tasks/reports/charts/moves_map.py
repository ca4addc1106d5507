"""The first sitting's pathway map, with the gains that its students were seen to make."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas, Pen
from tasks.reports.charts.pathway_map import CARD_HEIGHT, DOMINANT, GAP, PathwayMap
from tasks.reports.contents.growth import GrowthResults, is_gain
from tasks.reports.contents.results import Results
from warehouse.schema.growth import STATE_MOVES

MOST_MOVES, THICKEST = 8, 7
ASIDE = 16  # from the middle of a card, where the inferred path runs


def moves_map(growth: GrowthResults) -> Markup | None:
    """The map, or None unless growth is measured in every attribute of it."""
    first, names = growth.runs[0], growth.attributes
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for row in growth.tables[STATE_MOVES]:
        a, b = (
            "".join(state[names.index(each)] for each in first.determined)
            for state in (row.from_state, row.to_state)
        )
        if "-" not in a and is_gain(a, b):
            shares[a, b] += row.share
    return MovesMap(first, shares).svg() if shares and len(first.determined) > 1 else None


class MovesMap(PathwayMap):
    def __init__(self, results: Results, shares: Mapping[tuple[str, str], float]) -> None:
        super().__init__(results)
        self.runner_up = []
        drawn = [move for move in shares if set(move) <= self.columns.keys()]
        self.moves = {move: shares[move] for move in sorted(drawn, key=shares.__getitem__)[-MOST_MOVES:]}

    def _keys(self) -> Iterator[tuple[str, Pen]]:
        yield "growth.map_inferred", DOMINANT
        yield "growth.map_observed", Pen(ink.BLUE, 4)

    def _edges(self, canvas: Canvas) -> None:
        super()._edges(canvas)
        for (upper, lower), share in self.moves.items():
            pen = Pen(ink.BLUE, max(1, THICKEST * share / max(self.moves.values())))
            if lower.count("1") == upper.count("1") + 1:
                canvas.curve([(x + ASIDE, y) for x, y in self._between(upper, lower)], pen)
            else:  # it passes a layer, so it keeps to the gutters
                (x0, y0), (x1, y1) = self._corner(upper), self._corner(lower)
                start, gutter, turn = y0 + CARD_HEIGHT / 2, x0 - GAP / 2, y1 - GAP
                route = [(x0, start), (gutter, start), (gutter, turn), (x1 + ASIDE, turn), (x1 + ASIDE, y1)]
                canvas.line(route, pen)
