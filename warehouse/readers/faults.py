"""Faults in a file, each with its place."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

# Set by judgement: enough faults to show a pattern, and few enough to store and to read.
LISTED_PER_COLUMN = 100
LISTED_PER_RULE = 2_000
SHOWN_PER_RULE = 20
SHOWN_PER_COLUMN = 5  # once a rule has too many to show
LONGEST_VALUE = 40


@dataclass(frozen=True)
class FileFault:
    rule: str
    file: str
    row: int  # as a spreadsheet numbers it
    column: str | None
    problem: str  # holds no student data
    value: str | None = None  # may hold an id, so it is printed and never stored

    def __str__(self) -> str:
        place = ", ".join(filter(None, (self.file, f"row {self.row}", self.column)))
        value = "" if self.value is None else f"{self.value[:LONGEST_VALUE]!r} "
        return f"{place}: {value}{self.problem}."


@dataclass
class Faults:
    """Counts every fault, and lists the first ones in each column."""

    counts: Counter[str] = field(default_factory=Counter)
    listed: list[FileFault] = field(default_factory=list)
    _taken: Counter[object] = field(default_factory=Counter)

    def add(
        self, rule: str, file: str, rows: Any, column: str | None, problem: str, *cells: Iterable[Any]
    ) -> None:
        """Records a fault in each row. `cells` give its value, and then whatever `problem` has braces for."""
        self.counts += Counter({rule: len(rows)})
        for row, *own in zip(rows, *cells, strict=False):
            if self._taken[rule, file, column] >= LISTED_PER_COLUMN or self._taken[rule] >= LISTED_PER_RULE:
                return
            self._taken.update([(rule, file, column), rule])
            text = problem.format(*own[1:]) if own[1:] else problem
            self.listed.append(FileFault(rule, file, int(row), column, text, *own[:1]))


def describe(faults: Sequence[FileFault]) -> Iterator[str]:
    """Words every fault if there are few, and otherwise some of each rule and column."""
    totals, shown, hidden = Counter(fault.rule for fault in faults), Counter[object](), 0
    for fault in sorted(faults, key=lambda fault: (fault.file, fault.row)):
        column = (fault.rule, fault.column)
        is_crowded = totals[fault.rule] > SHOWN_PER_RULE and shown[column] >= SHOWN_PER_COLUMN
        if is_crowded or shown[fault.rule] >= SHOWN_PER_RULE:
            hidden += 1
        else:
            shown.update((fault.rule, column))
            yield str(fault)
    if hidden:
        yield "There are more."
