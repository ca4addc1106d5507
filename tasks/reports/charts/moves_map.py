"""The first sitting's pathway map, with the gains that its students went on to make."""

from collections import defaultdict
from collections.abc import Mapping

from markupsafe import Markup

from tasks.reports.charts import canvas as ink
from tasks.reports.charts.canvas import Canvas, Pen
from tasks.reports.charts.pathway_map import CARD_HEIGHT, DOMINANT, GAP, MARGIN, PathwayMap
from tasks.reports.contents.growth import GrowthResults
from tasks.reports.contents.results import Results
from warehouse.schema.growth import SITTING_MASTERY, STATE_MOVES

MOST_MOVES, THICKEST = 8, 7
ASIDE = 16  # from the middle of a card, where the inferred path runs


def moves_map(growth: GrowthResults) -> Markup | None:
    """None unless growth is measured in all that the map's states hold."""
    first, names = (
        growth.runs[0],
        list(dict.fromkeys(row.attribute for row in growth.tables[SITTING_MASTERY])),
    )
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for row in growth.tables[STATE_MOVES]:
        a, b = (
            "".join(state[names.index(each)] for each in first.determined)
            for state in (row.from_state, row.to_state)
        )
        if a != b and "-" not in a and all(map(str.__le__, a, b)):
            shares[a, b] += row.share
    return MovesMap(first, shares).svg() if shares and len(first.determined) > 1 else None


class MovesMap(PathwayMap):
    def __init__(self, results: Results, shares: Mapping[tuple[str, str], float]) -> None:
        super().__init__(results)
        self.runner_up = []
        drawn = [move for move in shares if set(move) <= self.columns.keys()]
        self.moves = {move: shares[move] for move in sorted(drawn, key=shares.__getitem__)[-MOST_MOVES:]}

    def _legend(self, canvas: Canvas) -> None:
        left: float = MARGIN
        for key, pen in (("growth.map_inferred", DOMINANT), ("growth.map_observed", Pen(ink.BLUE, 4))):
            label = self.results.words(key)
            canvas.line([(left, 16), (left + 24, 16)], pen)
            canvas.text((left + 32, 16), label, color=ink.MUTED)
            left += 46 + ink.text_width(label, 12)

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
