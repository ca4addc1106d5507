"""Proposed Q-matrices and planned papers. `python -m benchmarks.planning PART ...` runs some parts."""

from collections.abc import Iterator

from benchmarks.harness import Measurement
from benchmarks.planning import papers, proposals

PARTS = {
    part.__name__: part
    for part in (
        proposals.textbook,
        proposals.simulated,
        proposals.graded,
        proposals.planted,
        proposals.real,
        proposals.no_skills,
        proposals.commands,
        papers.forecasts,
        papers.graded_forecasts,
        papers.passage_forecasts,
        papers.additions,
        papers.choices,
        papers.choosing_command,
    )
}


def measure() -> Iterator[Measurement]:
    for part in PARTS.values():
        yield from part()
