"""The students of a run, each with their own results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from tasks.reports.results import Results
from warehouse import catalog
from warehouse.errors import Refusal
from warehouse.readers.names import listing

UNDETERMINED, UNTESTED = "undetermined", "untested"
SIDE_BY_SIDE = 3

# An attribute gets no band, and no probability, where the exam or the student's own booklet cannot tell.
DIAGNOSES = f"""
    with places as (
        select attribute, list(items.position) as places
        from qmatrix join items using (item) where is_required group by attribute
    ), verdicts as (
        select pattern, position, probability,
               case when list_contains($undetermined, attribute) then '{UNDETERMINED}'
                    when list_bool_and([answers[place] = '.' for place in places]) then '{UNTESTED}'
                    else band end as verdict
        from pattern_mastery join attributes using (attribute) join places using (attribute)
        join patterns using (pattern)
        where pattern in (select pattern from chosen)
    ), profiles as (
        select pattern, list(verdict order by position) as verdicts,
               list(if(verdict in ('{UNDETERMINED}', '{UNTESTED}'), null, probability) order by position)
                   as probabilities
        from verdicts group by pattern
    )
    select student_id, answers, total_score, state, state_probability, ability_level,
           ability_level_probability, next_attribute, verdicts, probabilities, groups
    from chosen join knowledge_states using (student_id) join patterns using (pattern)
    join profiles using (pattern)
    order by student_id
"""


class Student(NamedTuple):
    student_id: str
    answers: str
    total_score: int
    state: str
    state_probability: float
    ability_level: int
    ability_level_probability: float
    next_attribute: str | None
    verdicts: list[str]  # per attribute: its band, UNDETERMINED or UNTESTED
    probabilities: list[float | None]

    @property
    def answered(self) -> int:
        return len(self.answers) - self.answers.count(".")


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
    return pl.col("groups").list.get(columns.index(column))


def roster(
    results: Results, ids: Sequence[str] = (), groups: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """A `Student` and their `groups` per row: everyone, or those with one of the ids, in all the groups."""
    quoted = ['"' + column.replace('"', '""') + '"' for column in _group_columns(results)]
    with catalog.connect_draft(results.tables.folder) as connection:
        query = f"select student_id, pattern, [{', '.join(quoted)}]::varchar[] as groups from students"
        chosen = connection.sql(query).pl()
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
        connection.register("chosen", chosen)
        return pl.DataFrame(connection.sql(DIAGNOSES, params={"undetermined": results.undetermined}).pl())


def students(rows: pl.DataFrame) -> Iterator[Student]:
    return map(Student._make, rows.select(Student._fields).iter_rows())


def contrasting(rows: pl.DataFrame, score: int) -> list[Student]:
    """Students with this score, and each of its commonest sets of mastered attributes: the surest cases."""
    scorers = rows.filter(total_score=score).sort("state_probability", descending=True, maintain_order=True)
    if scorers.height < 2:
        raise Refusal(
            f"Fewer than two students here scored {score}. The `score_spread` view lists the scores."
        )
    held = pl.col("verdicts").list.eval(pl.element() == "mastery")
    ranked = scorers.with_columns(turn=pl.int_range(pl.len()).over(held), alike=pl.len().over(held))
    chosen = ranked.sort("turn", "alike", descending=[False, True], maintain_order=True).head(SIDE_BY_SIDE)
    return list(students(chosen))
