"""The frame of a student's radar chart. The skills' names stand in a column on each side of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil, cos, sin, tau

from tasks.reports.charts.canvas import Position, text_width, words_of, wrapped
from tasks.reports.contents.results import Skill

RADIUS, GAP = 100, 14
NARROWEST, WIDEST = 126, 200  # a column of names, which widens to hold their longest word
FONT, LINE = 16, 19
MOST_LINES = 3


@dataclass(frozen=True)
class Label:
    anchor: str
    lines: list[tuple[int, int, str]]  # x, y and text
    leader: tuple[int, int]  # where the axis is carried on to


@dataclass(frozen=True)
class Frame:
    axes: list[tuple[int, int]]
    labels: list[Label]
    box: tuple[int, int, int, int]


@cache
def spokes(count: int) -> tuple[Position, ...]:
    """The ends of the axes, clockwise from the top."""
    return tuple((RADIUS * sin(tau * k / count), -RADIUS * cos(tau * k / count)) for k in range(count))


def short_name(skill: Skill, room: float, lines: int) -> list[str]:
    """A skill's name in lines of width `room`, in units of the font's size.

    If it is cut short, it starts with its tag.
    """
    whole = wrapped(skill.name, 1, room, lines)
    if not whole[-1].endswith("…"):
        return whole
    return (
        [skill.tag, *wrapped(skill.name, 1, room, lines - 1)]
        if lines > 1
        else wrapped(f"{skill.tag} {skill.name}", 1, room)
    )


def radar_frame(skills: Sequence[Skill]) -> Frame:
    ends = [(round(x), round(y)) for x, y in spokes(len(skills))]
    beside = (len(skills) - 1) // 2
    lines = MOST_LINES if beside <= 6 else 2
    pitch = lines * LINE + 4
    words = (word.strip() for skill in skills for word in words_of(skill.name))
    longest = max((text_width(word, FONT) for word in words), default=0)
    column = min(max(ceil(longest) + 1, NARROWEST), WIDEST)
    reach, wide = max(RADIUS + 4, beside * pitch // 2), RADIUS + GAP + column
    pitch = 2 * reach // beside

    def labels() -> Iterator[Label]:
        for k, (skill, (x, y)) in enumerate(zip(skills, ends, strict=True)):
            side, place = (1, k) if x > 0 else (-1, len(skills) - k)
            if x == 0:
                edge = reach if y > 0 else -reach
                [name] = short_name(skill, 2 * wide / FONT, 1)
                yield Label("middle", [(0, edge + (FONT if y > 0 else -6), name)], (0, edge))
            else:
                middle = y if beside == 1 else round((place - 0.5) * pitch - reach)
                own = short_name(skill, column / FONT, lines)
                top = middle - (len(own) - 1) * LINE // 2 + FONT // 3
                texts = [(side * (RADIUS + GAP), top + n * LINE, line) for n, line in enumerate(own)]
                yield Label("start" if side > 0 else "end", texts, (side * (RADIUS + GAP - 4), middle))

    height = 2 * reach + (LINE + 6) * (2 - len(skills) % 2)
    return Frame(ends, list(labels()), (-wide, -reach - LINE - 6, 2 * wide, height))
