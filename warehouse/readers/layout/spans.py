"""An item may span several columns. Of these, one holds the answer and at most one the mark.

A column belongs to the item whose name it bears, or else to the item before it. It holds the marks if such
columns are headed as marks for most items, or if its numbers follow from the answers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from warehouse.errors import Refusal
from warehouse.readers.layout.samples import ColumnSample, ResponseTable
from warehouse.readers.names import fold, listing

MARK_WORD = re.compile(r"\b(score|mark|point|pt|grade|credit)s?\b|得分|分数|小分|^分$|^/$")
ANSWER_WORD = re.compile(r"\b(answer|response|resp|option|choice)s?\b|答|选")
OWN_WORTH = re.compile(r"\([\d.]+ ?(pt|point|mark)s?\)")  # such a column is an item of its own
TOP_WORD = re.compile(r"\b(max|maximum|possible|total)\b|满|总|分值")


class Span(NamedTuple):
    """The places of one item's columns in the header."""

    answer: int  # or the mark, if that is all there is
    mark: int | None
    all: list[int]


class _Member(NamedTuple):
    """A column that belongs to an item."""

    place: int
    role: str  # the heading without the item's name or any number: `score` for `Q1 [Score]`
    bears_name: bool


class _MarkCandidate(NamedTuple):
    """An item's answers, beside a column that may hold their marks."""

    answers: ColumnSample
    marks: ColumnSample  # perhaps
    bears_name: bool


def find_spans(table: ResponseTable, items: Sequence[str], taken: set[int]) -> dict[str, Span]:
    """Finds each item's columns, in the order of the header. The places `taken` have another use."""
    members, samples = _members(table, items, taken), table.samples
    firsts = {item: first for item, own in members.items() if (first := _first(item, own, table))}
    others = {item: [each for each in members[item] if each != first] for item, first in firsts.items()}
    by_role = defaultdict(list)
    for item in others:
        for each in others[item]:
            by_role[each.role].append(
                _MarkCandidate(samples[firsts[item].place], samples[each.place], each.bears_name)
            )
    roles = [role for role, pairs in by_role.items() if _are_marks(role, pairs, len(firsts))]
    roles = [role for role in roles if names_marks(role)] or roles[:1]
    recurring = {role for role, pairs in by_role.items() if len(pairs) > 1 and role}
    spans = {}
    for item, first in firsts.items():
        marks = [each.place for each in others[item] if each.role in roles]
        _refuse_ambiguity(
            table, item, first, [each for each in others[item] if each.role not in roles], marks
        )
        own = [each.place for each in members[item] if each.bears_name or each.role in {*roles, *recurring}]
        if marks and samples[marks[0]].variety and not samples[first.place].variety:
            spans[item] = Span(marks[0], None, own)
        else:
            spans[item] = Span(first.place, next(iter(marks), None), own)
    return spans


def names_marks(heading: str) -> bool:
    return bool(MARK_WORD.search(heading) and not TOP_WORD.search(heading))


def plainest(names: Sequence[str]) -> list[str]:
    """Drops the names that are another name with a remark, as `Q1 [Score]` is."""
    folded = set(map(fold, names))
    return [name for name in names if not any(rest and own in folded for own, rest in _splits(fold(name)))]


def _members(table: ResponseTable, items: Sequence[str], taken: set[int]) -> dict[str, list[_Member]]:
    """A column belongs to the item whose name it bears, or else to the item before it."""
    spelling, members, last = {fold(item): item for item in items}, defaultdict(list), None
    for place, heading in enumerate(map(fold, table.header)):
        if place in taken:
            continue
        name, rest = next((each for each in _splits(heading) if each[0] in spelling), (None, heading))
        last = spelling[name] if name else last
        if last and (name or not OWN_WORTH.search(heading)):
            role = " ".join(re.findall(r"[^\W\d]+|/", f"{rest} {fold(table.subheadings[place])}"))
            members[last].append(_Member(place, role, name is not None))
    return members


def _splits(heading: str) -> Iterator[tuple[str, str]]:
    """Splits a heading into a name and a remark, in every way. `q1.2` and `q1 b` do not belong to `q1`."""
    yield heading, ""
    edges = [each.start() for each in re.finditer(r"(?<=[!-~])[^!-~]|[\s(\[:]|\.(?=[a-z])", heading)]
    splits = [(heading[:at], heading[at:]) for at in reversed(edges)]
    splits += [(heading[at:], heading[:at]) for at in edges]
    for name, rest in splits:
        if re.search(r"[a-z]{2}|[^ -~]|/", rest):
            yield name.strip(" :"), rest


def _first(item: str, members: Sequence[_Member], table: ResponseTable) -> _Member | None:
    """Picks the item's column of answers, or else its column of marks."""
    exact = [each for each in members if fold(table.header[each.place]) == fold(item)]
    named = [each for each in members if each.bears_name]
    worded = [each for each in named if ANSWER_WORD.search(each.role) or names_marks(each.role)]
    is_pair = len(named) == 2 and sum(table.samples[each.place].holds_marks for each in named) == 1

    def rank(member: _Member) -> tuple[bool, bool, bool]:
        sample = table.samples[member.place]
        return names_marks(member.role), sample.variety < 2, sample.holds_marks

    return min(exact or worded or named * is_pair, key=rank, default=None)


def _refuse_ambiguity(
    table: ResponseTable, item: str, first: _Member, others: Sequence[_Member], marks: Sequence[int]
) -> None:
    """Refuses two columns of marks, or two of one name unless a subheading tells which is the answer."""
    name = table.header[first.place]
    namesakes = [each for each in others if fold(table.header[each.place]) == fold(name)]
    if namesakes and (first.role in [each.role for each in namesakes] or not ANSWER_WORD.search(first.role)):
        other = table.header[namesakes[0].place]
        raise Refusal(
            f"{table.name} has more than one column named {other}. Keep one, or give each its own name."
        )
    if len(marks) > 1:
        headings = listing(f"{table.header[place]} {table.subheadings[place]}".strip() for place in marks)
        raise Refusal(f"{table.name} has more than one column of marks for {item}: {headings}. Keep one.")


def _are_marks(role: str, pairs: Sequence[_MarkCandidate], items: int) -> bool:
    """Marks are numbers that are headed so for most items, or that follow from the answers."""
    filled = [each for each in pairs if each.marks.variety]
    are_numbers = 2 * sum(each.marks.holds_marks for each in filled) > len(filled)
    if not are_numbers or TOP_WORD.search(role) or not any(each.marks.may_vary for each in filled):
        return False
    if names_marks(role) and 2 * len(pairs) > items:
        return True
    if role and not names_marks(role) and 2 * sum(each.answers.holds_marks for each in filled) > len(filled):
        return False  # such as the marks cut to right and wrong
    alone = sum(_exceptions(repeat(""), each.marks.texts) for each in filled)
    given = sum(_exceptions(each.answers.texts, each.marks.texts) for each in filled)
    is_theirs = len(pairs) > 1 or (pairs[0].bears_name and names_marks(role))
    are_like_marks = names_marks(role) or any(0 in each.marks.marks for each in filled)
    return is_theirs and are_like_marks and 5 * given <= alone


def _exceptions(answers: Iterable[str], marks: Sequence[str]) -> int:
    """Counts the students whose mark is not the commonest one for their answer."""
    rising = reversed(Counter(zip(answers, marks, strict=False)).most_common())
    return len(marks) - sum({answer: count for (answer, _), count in rising}.values())
