"""A figure measured in pixels from its top left corner, which becomes SVG whose labels are real text."""

import re
import warnings
from collections.abc import Sequence
from io import StringIO
from typing import Any
from unicodedata import east_asian_width

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

Point = tuple[float, float]

# Blue against orange, and dark against light, which colour-blind readers can tell apart.
INK, MUTED, RULE, WASH = "#1c2733", "#566372", "#c3ccd6", "#f2f5f9"
BLUE, PALE_BLUE, ORANGE, PALE_ORANGE = "#1d5c96", "#a9c7e4", "#b8480a", "#fdf1e7"
SANS = ["Helvetica", "Arial", "sans-serif"]
PIXELS_PER_INCH = 72  # as the SVG backend has it
DIGIT = 0.61  # a fixed-width digit, in units of the font's size


class Canvas:
    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height
        self.figure = Figure((width / PIXELS_PER_INCH, height / PIXELS_PER_INCH), PIXELS_PER_INCH)
        self.pixels = Affine2D().scale(1, -1).translate(0, height)

    def text(self, x: float, y: float, text: str, size: float = 12, color: str = INK, **style: Any) -> None:
        """One line, centred on `y`. A dollar sign in it starts no mathematics."""
        printable = "".join(each if each.isprintable() else " " for each in text)
        label = Text(x, y + 0.35 * size, printable, color=color, size=size, parse_math=False, **style)
        self._add(label, 4)

    def line(self, start: Point, end: Point, color: str = RULE, width: float = 1, **style: Any) -> None:
        self._add(Line2D(*zip(start, end, strict=True), color=color, linewidth=width, **style), 1)

    def curve(self, controls: Sequence[Point], color: str, width: float, **style: Any) -> None:
        """A cubic Bézier curve."""
        path = Path(controls, [Path.MOVETO, *[Path.CURVE4] * 3])
        self._add(PathPatch(path, fill=False, edgecolor=color, linewidth=width, **style), 1)

    def box(self, corner: Point, size: Point, fill: str, edge: str = "none", **style: Any) -> None:
        shape = FancyBboxPatch(corner, *size, "round,pad=0,rounding_size=6", fc=fill, ec=edge, **style)
        self._add(shape, 0)

    def disc(self, centre: Point, radius: float, color: str) -> None:
        self._add(Circle(centre, radius, facecolor=color, linewidth=0), 3)

    def axes(self, left: float, top: float, right: float, bottom: float) -> Axes:
        """A plot with these margins."""
        width, height = self.width - left - right, self.height - top - bottom
        place = (left / self.width, bottom / self.height, width / self.width, height / self.height)
        axes = self.figure.add_axes(place, axisbelow=True)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color(RULE)
        axes.tick_params(length=0, pad=6, labelsize=12, labelcolor=MUTED)
        axes.grid(axis="y", color=WASH, linewidth=1.5)
        return axes

    def _add(self, artist: Artist, layer: int) -> None:
        artist.set_transform(self.pixels)
        artist.set_zorder(layer)
        self.figure.add_artist(artist)

    def svg(self, description: str) -> Markup:
        """An element that can stand in a page beside others, or be a file of its own."""
        out = StringIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": description}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's browser has the fonts
            self.figure.savefig(
                out, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        drawing = re.sub(r'<g id="\w+">', "<g>", out.getvalue().partition("</defs>")[2])
        drawing = re.sub(r'(<text style="[^"]*?)\'DejaVu Sans\',[^;"]*', rf"\1{', '.join(SANS)}", drawing)
        return Markup(
            '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{0}" '
            'width="{1:g}" height="{2:g}" viewBox="0 0 {1:g} {2:g}" stroke-linejoin="round">{3}'
        ).format(description, self.width, self.height, Markup(drawing))


def text_width(text: str, size: float) -> float:
    """On the generous side, for any common font."""
    return size * sum(
        1.05 if east_asian_width(each) in "WF" or each in "MWmw@%" else 0.76 if each.isupper() else 0.59
        for each in text
    )


def fitted(text: str, size: float, room: float, lines: int = 1) -> list[str]:
    """The text in lines no wider than `room`, cut short with an ellipsis if it needs more of them."""
    if text_width(text, size) <= room:
        return [text]
    end = next(end for end in range(len(text) + 1) if text_width(text[: end + 1] + "…", size) > room)
    if lines == 1:
        return [text[:end] + "…"]
    end = space if (space := text.rfind(" ", 0, end + 1)) > end / 3 else end
    return [text[:end], *fitted(text[end:].lstrip(), size, room, lines - 1)]
