"""An item may span several columns. Of these, one holds the answer and at most one the mark."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from warehouse.errors import Refusal
from warehouse.readers.formats.grids import Grid
from warehouse.readers.layout.samples import Sample
from warehouse.readers.names import fold, listing

MARK_WORD = re.compile(r"\b(score|mark|point|pt|grade|credit)s?\b|得分|分数|小分|^分$|^/$")
ANSWER_WORD = re.compile(r"\b(answer|response|resp|option|choice)s?\b|答|选")
OWN_WORTH = re.compile(r"\([\d.]+ ?(pt|point|mark)s?\)")  # such a column is an item of its own
TOP_WORD = re.compile(r"\b(max|maximum|possible|total)\b|满|总|分值")


class Span(NamedTuple):
    """Places in the header."""

    answer: int  # or the mark, if that is all there is
    mark: int | None
    all: list[int]


class Member(NamedTuple):
    place: int
    role: str  # the heading without the item's name or any number: `score` for `Q1 [Score]`
    bears_name: bool


class Pair(NamedTuple):
    answers: Sample
    marks: Sample  # perhaps
    bears_name: bool


def find_spans(
    grid: Grid, samples: Sequence[Sample], items: Sequence[str], taken: set[int]
) -> dict[str, Span]:
    """In the order of the columns. Those `taken` have another use."""
    members = _members(grid, items, taken)
    firsts = {item: first for item, own in members.items() if (first := _first(item, own, grid, samples))}
    others = {item: [each for each in members[item] if each != first] for item, first in firsts.items()}
    by_role = defaultdict(list)
    for item in others:
        for each in others[item]:
            by_role[each.role].append(Pair(samples[firsts[item].place], samples[each.place], each.bears_name))
    roles = [role for role, pairs in by_role.items() if _are_marks(role, pairs, len(firsts))]
    roles = [role for role in roles if names_marks(role)] or roles[:1]
    recurring = {role for role, pairs in by_role.items() if len(pairs) > 1 and role}
    spans = {}
    for item, first in firsts.items():
        marks = [each.place for each in others[item] if each.role in roles]
        _refuse_rivals(grid, item, first, [each for each in others[item] if each.role not in roles], marks)
        own = [each.place for each in members[item] if each.bears_name or each.role in {*roles, *recurring}]
        if marks and samples[marks[0]].variety and not samples[first.place].variety:
            spans[item] = Span(marks[0], None, own)
        else:
            spans[item] = Span(first.place, next(iter(marks), None), own)
    return spans


def names_marks(heading: str) -> bool:
    return bool(MARK_WORD.search(heading) and not TOP_WORD.search(heading))


def plainest(names: Sequence[str]) -> list[str]:
    """Without those that are another's name and a remark."""
    folded = set(map(fold, names))
    return [name for name in names if not any(rest and own in folded for own, rest in _partings(fold(name)))]


def _members(grid: Grid, items: Sequence[str], taken: set[int]) -> dict[str, list[Member]]:
    """A column is of the item whose name it bears, or else of the item before it."""
    spelling, members, last = {fold(item): item for item in items}, defaultdict(list), None
    for place, heading in enumerate(map(fold, grid.header)):
        if place in taken:
            continue
        name, rest = next((each for each in _partings(heading) if each[0] in spelling), (None, heading))
        last = spelling[name] if name else last
        if last and (name or not OWN_WORTH.search(heading)):
            role = " ".join(re.findall(r"[^\W\d]+|/", f"{rest} {fold(grid.subheadings[place])}"))
            members[last].append(Member(place, role, name is not None))
    return members


def _partings(heading: str) -> Iterator[tuple[str, str]]:
    """The heading as a name and a remark before or after it. `q1.2` and `q1 b` are not of `q1`."""
    yield heading, ""
    edges = [each.start() for each in re.finditer(r"(?<=[!-~])[^!-~]|[\s(\[:]|\.(?=[a-z])", heading)]
    partings = [(heading[:at], heading[at:]) for at in reversed(edges)] + [
        (heading[at:], heading[:at]) for at in edges
    ]
    for name, rest in partings:
        if re.search(r"[a-z]{2}|[^ -~]|/", rest):
            yield name.strip(" :"), rest


def _first(item: str, members: Sequence[Member], grid: Grid, samples: Sequence[Sample]) -> Member | None:
    """The column that holds the answers, or else the marks."""
    exact = [each for each in members if fold(grid.header[each.place]) == fold(item)]
    named = [each for each in members if each.bears_name]
    worded = [each for each in named if ANSWER_WORD.search(each.role) or names_marks(each.role)]
    is_pair = len(named) == 2 and sum(samples[each.place].holds_marks for each in named) == 1

    def rank(member: Member) -> tuple[bool, bool, bool]:
        sample = samples[member.place]
        return names_marks(member.role), sample.variety < 2, sample.holds_marks

    return min(exact or worded or named * is_pair, key=rank, default=None)


def _refuse_rivals(
    grid: Grid, item: str, first: Member, others: Sequence[Member], marks: Sequence[int]
) -> None:
    """Another column may have the very name only if its subheading tells it from the answer."""
    name = grid.header[first.place]
    twins = [each for each in others if fold(grid.header[each.place]) == fold(name)]
    if twins and (first.role in [each.role for each in twins] or not ANSWER_WORD.search(first.role)):
        twin = grid.header[twins[0].place]
        raise Refusal(
            f"{grid.name} has more than one column named {twin}. Keep one, or give each its own name."
        )
    if len(marks) > 1:
        headings = listing(f"{grid.header[place]} {grid.subheadings[place]}".strip() for place in marks)
        raise Refusal(f"{grid.name} has more than one column of marks for {item}: {headings}. Keep one.")


def _are_marks(role: str, pairs: Sequence[Pair], items: int) -> bool:
    """Numbers that are headed as marks throughout the paper, or that follow from the answers as marks do."""
    filled = [each for each in pairs if each.marks.variety]
    are_numbers = 2 * sum(each.marks.holds_marks for each in filled) > len(filled)
    if not are_numbers or TOP_WORD.search(role) or not any(each.marks.may_vary for each in filled):
        return False
    if names_marks(role) and 2 * len(pairs) > items:
        return True
    if role and not names_marks(role) and 2 * sum(each.answers.holds_marks for each in filled) > len(filled):
        return False  # such as the marks cut to right and wrong
    alone = sum(_exceptions(Counter(("", mark) for mark in each.marks.texts)) for each in filled)
    given = sum(
        _exceptions(Counter(zip(each.answers.texts, each.marks.texts, strict=True))) for each in filled
    )
    is_theirs = len(pairs) > 1 or (pairs[0].bears_name and names_marks(role))
    return (
        is_theirs
        and 5 * given <= alone
        and (names_marks(role) or any(0 in each.marks.marks for each in filled))
    )


def _exceptions(counts: Mapping[tuple[str, str], int]) -> int:
    """Students whose mark is not the usual one for their answer."""
    usual: dict[str, int] = defaultdict(int)
    for (answer, _), count in counts.items():
        usual[answer] = max(usual[answer], count)
    return sum(counts.values()) - sum(usual.values())
