"""The students of a run, each with their own results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from tasks.analysis.verdicts import pattern_results
from tasks.reports.contents.results import Results
from warehouse.errors import Refusal
from warehouse.readers.names import listing
from warehouse.schema.inputs import STUDENTS

SIDE_BY_SIDE = 3


class Student(NamedTuple):
    """One student's results. The last four lists have an entry per attribute, if there are any."""

    student_id: str
    name: str  # their id, unless a class list names them
    answers: str
    total_score: float
    max_score: float
    ability_level: int
    ability_level_probability: float | None  # None for a grade on totals
    is_misfit: bool
    to_learn: list[str]  # the attribute that comes next or, with no clear order, any number
    verdicts: list[str]
    probabilities: list[float | None]  # None where there is no verdict
    earned: list[float]  # marks on the items that need it
    possible: list[float]

    @property
    def is_judged(self) -> bool:
        return any(each is not None for each in self.probabilities)

    @property
    def n_mastered(self) -> int:
        return self.verdicts.count("mastery")


def is_on_path(results: Results, verdicts: Sequence[str]) -> bool:
    """Whether the skills marked as mastered are the first ones in the commonest order."""
    order = [verdicts[results.attributes[row.attribute].position - 1] for row in results.profiles.order]
    return all(verdict == "mastery" for verdict in order[: order.count("mastery")])


def _group_columns(results: Results) -> list[str]:
    return list(results.study["responses"]["groups"])


def group_value(results: Results, column: str) -> pl.Expr:
    columns = _group_columns(results)
    if column not in columns:
        known = f"Its groups are {listing(columns)}." if columns else "It has none."
        raise Refusal(
            f"This run has no group named {column}. {known} "
            "`groups` under [responses] in the study file names them."
        )
    return pl.col("groups").struct.field(str(columns.index(column)))


def roster(
    results: Results, ids: Sequence[str] = (), groups: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """A row for each student who has one of the ids, if any are given, and is in all of the groups.

    Its columns are those of `Student`, and `groups`.
    """
    everyone = results.tables.folder.read(STUDENTS)
    values = [everyone[column].alias(str(place)) for place, column in enumerate(_group_columns(results))]
    chosen = everyone.select(
        "student_id", "pattern", name="student_id", groups=pl.struct(values) if values else None
    )
    for column, value in (groups or {}).items():
        chosen = chosen.filter(group_value(results, column).fill_null("") == value)
        if chosen.is_empty():
            raise Refusal(f"No student has that {column}. Give it as in the `students` view.", value)
    if ids:
        chosen = chosen.filter(pl.col("student_id").is_in(list(ids)))
        if unknown := [each for each in ids if each not in chosen["student_id"]]:
            raise Refusal(
                "There is no such student here. Give the id as in the response file.", listing(unknown)
            )
    order = [row.attribute for row in results.profiles.order]
    by_pattern = pattern_results(
        results.tables.folder,
        chosen["pattern"].unique().sort(),
        results.items_of,
        order,
        results.order_is_clear,
    )
    return chosen.join(by_pattern, "pattern").sort("student_id")


def students(rows: pl.DataFrame) -> Iterator[Student]:
    return map(Student, *(rows[field].to_list() for field in Student._fields))


def contrasting(rows: pl.DataFrame, score: float) -> list[Student]:
    """Students who have this total but different skills.

    From each of the commonest sets of mastered attributes, it takes the most certain case.
    """
    scorers = list(students(rows.filter((pl.col("total_score") - score).abs() < 1e-6)))
    if len(scorers) < 2:
        raise Refusal(
            f"Fewer than two students here scored {score:g}. The `knowledge_states` view lists the scores."
        )
    alike: dict[tuple[bool, ...], list[Student]] = {}
    for student in sorted(scorers, key=_doubt):
        alike.setdefault(tuple(each == "mastery" for each in student.verdicts), []).append(student)
    ranked = [
        (turn, -len(own), each) for own in alike.values() for turn, each in enumerate(own[:SIDE_BY_SIDE])
    ]
    return [student for *_, student in sorted(ranked, key=lambda entry: entry[:2])[:SIDE_BY_SIDE]]


def _doubt(student: Student) -> float:
    return sum(0.5 if each is None else min(each, 1 - each) for each in student.probabilities)
