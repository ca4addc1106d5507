"""A drawing measured in pixels from its top left corner, which becomes SVG whose labels are real text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal
from unicodedata import east_asian_width

from markupsafe import Markup

Position = tuple[float, float]
Dashes = Literal["solid", "dashed", "dotted"]

# Blue against orange, and dark against light, which colour-blind readers can tell apart.
INK, MUTED, RULE, WASH = "#1c2733", "#566372", "#c3ccd6", "#f2f5f9"
BLUE, PALE_BLUE, ORANGE, PALE_ORANGE = "#1d5c96", "#a9c7e4", "#b8480a", "#fdf1e7"
SANS = "Helvetica, Arial, sans-serif"
FIXED = "Menlo, Consolas, 'DejaVu Sans Mono', monospace"
DIGIT = 0.61  # a fixed-width digit, in units of the font's size
# A word, up to any hyphen, underscore or slash, or one character of a script that is written without spaces.
UNBROKEN = re.compile(r"\s*(?:[^\s\-_/\u2e80-\uffef]+[-_/]*|\S)\s*")
DASHES = {"solid": (), "dashed": (3.7, 1.6), "dotted": (1, 1)}  # ink and gap, in units of the line's width


@dataclass(frozen=True)
class Pen:
    color: str = RULE
    width: float = 1
    dashes: Dashes = "solid"

    @property
    def attributes(self) -> dict[str, str | float | None]:
        pattern = " ".join(_figure(self.width * length) for length in DASHES[self.dashes])
        return {"stroke": self.color, "stroke_width": self.width, "stroke_dasharray": pattern or None}


@dataclass
class Canvas:
    """Whatever the order of drawing, lines lie over areas, discs over lines, and labels over all."""

    width: float
    height: float
    _areas: list[Markup] = field(default_factory=list)
    _lines: list[Markup] = field(default_factory=list)
    _discs: list[Markup] = field(default_factory=list)
    _labels: list[Markup] = field(default_factory=list)

    def text(
        self,
        at: Position,
        text: str,
        size: float = 12,
        color: str = INK,
        *,
        anchor: Literal["middle", "end"] | None = None,
        bold: bool = False,
        font: str | None = None,
    ) -> None:
        """Draws one line of text, centred vertically on the point."""
        style = {"text_anchor": anchor, "font_weight": "bold" if bold else None, "font_family": font}
        place = {"x": at[0], "y": at[1] + 0.35 * size}
        self._labels.append(element("text", _printable(text), **place, font_size=size, fill=color, **style))

    def line(self, points: Sequence[Position], pen: Pen) -> None:
        self._lines.append(element("polyline", points=_points(points), fill="none", **pen.attributes))

    def curve(self, controls: Sequence[Position], pen: Pen) -> None:
        """A cubic Bézier curve."""
        path = f"M{_points(controls[:1])}C{_points(controls[1:])}"
        self._lines.append(element("path", d=path, fill="none", **pen.attributes))

    def box(self, corner: Position, size: Position, fill: str, edge: Pen | None = None) -> None:
        place = {"x": corner[0], "y": corner[1], "width": size[0], "height": size[1]}
        self._areas.append(element("rect", "", **place, rx=6, fill=fill, **(edge.attributes if edge else {})))

    def disc(self, centre: Position, radius: float, color: str) -> None:
        self._discs.append(element("circle", cx=centre[0], cy=centre[1], r=radius, fill=color))

    def svg(self, description: str) -> Markup:
        """An element that can stand in a page beside others, or be a file of its own."""
        paper = element("rect", width=self.width, height=self.height, fill="white")
        return element(
            "svg",
            Markup("\n").join([paper, *self._areas, *self._lines, *self._discs, *self._labels]),
            xmlns="http://www.w3.org/2000/svg",
            role="img",
            direction="ltr",
            aria_label=_printable(description),
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {_figure(self.width)} {_figure(self.height)}",
            font_family=SANS,
            stroke_linejoin="round",
        )


def element(name: str, content: str = "", /, **attributes: str | float | None) -> Markup:
    """Escapes the attributes, and the content unless it is `Markup`. An underscore stands for a hyphen."""
    written = Markup().join(
        Markup(' {}="{}"').format(key.replace("_", "-"), value if isinstance(value, str) else _figure(value))
        for key, value in attributes.items()
        if value is not None
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, content)


def _figure(value: float) -> str:
    return f"{round(value, 2):g}"


def _points(points: Sequence[Position]) -> str:
    return " ".join(f"{_figure(x)},{_figure(y)}" for x, y in points)


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(each if each.isprintable() else " " for each in text)


def text_width(text: str, size: float) -> float:
    """An upper estimate of the text's width in any common font."""
    return size * sum(
        1.05 if east_asian_width(each) in "WF" or each in "MWmw@%" else 0.76 if each.isupper() else 0.59
        for each in text
    )


def words_of(text: str) -> list[str]:
    """The parts of a text between which a line may break, each with the space after it."""
    return UNBROKEN.findall(text)


def wrapped(text: str, size: float, room: float, lines: int = 1) -> list[str]:
    """The text in lines no wider than `room`, cut short with an ellipsis if it needs more of them.

    No word runs on to the next line. One that is too wide for a line of its own ends the text.
    """
    if text_width(text, size) <= room:
        return [text]
    ending = "…" if lines == 1 else ""
    starts = accumulate(words_of(text))
    fitting = [start for start in starts if text_width(start.rstrip() + ending, size) <= room]
    if not fitting:
        letters = (start for start in accumulate(text) if text_width(start + "…", size) <= room)
        return [max(letters, key=len, default="") + "…"]
    first, rest = fitting[-1].rstrip(), text[len(fitting[-1]) :].lstrip()
    return [first + ending, *(wrapped(rest, size, room, lines - 1) if lines > 1 else [])]
