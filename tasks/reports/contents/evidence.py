"""A student's marks on a skill's questions, and why their verdict differs from what those marks suggest.

A verdict weighs the whole paper, so it can be "mastered" on few marks, or "not yet mastered" on many. A
reason sets some of the skill's questions aside, and is given only if the marks on the rest agree with the
verdict. It states facts of their script and of the paper, so it is true under either model.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import Student
from tasks.runtime.stored import by, grouped
from warehouse.schema.inputs import INTAKE, ITEM_MARKS, ITEM_RESPONSES, ITEMS

# By judgement: a share under LOW reads as failing, and one from HIGH as passing. They serve for a student's
# share of a skill's marks, and for the share of the cohort who have full marks on a question.
LOW, HIGH = 0.5, 0.6
FEW, MANY = "few", "many"


class Question(NamedTuple):
    """A question that needs a skill."""

    item: str
    place: int  # in a student's `answers`
    worth: float
    marks: Mapping[str, float]  # by symbol
    other_skills: tuple[int, ...]  # that it needs too, by place among the attributes
    cohort_scored: str | None  # whether FEW or MANY have full marks on it


class Reason(NamedTuple):
    """The name of a sentence under `why` in the catalogue, with its values."""

    kind: str
    skills: tuple[str, ...] = ()
    earned: float = 0
    possible: float = 0


def tally(earned: float, possible: float) -> str | None:
    """Says whether these are FEW or MANY of those possible, or neither."""
    if earned < LOW * possible:
        return FEW if possible else None
    return MANY if possible and earned >= HIGH * possible else None


def conflict(verdict: str, earned: float, possible: float) -> str | None:
    """Says whether the marks are too FEW or too MANY for the verdict. If it is unclear: none, or all."""
    if verdict == "mastery":
        return FEW if earned < LOW * possible else None
    if verdict == "non-mastery":
        return MANY if earned >= HIGH * possible else None
    return tally(earned, possible) if verdict == "partial" and not 0 < earned < possible else None


class Evidence:
    def __init__(self, results: Results) -> None:
        self.attributes, self.borderline = list(results.attributes), results.borderline_marks
        self.questions = [_questions(results, name) for name in self.attributes]

    def reasons(self, student: Student, k: int) -> tuple[Reason, ...]:
        """Why the verdict on the k-th skill stands against its marks, or nothing if the two agree."""
        verdict, earned, possible = student.verdicts[k], student.earned[k], student.possible[k]
        if not (side := conflict(verdict, earned, possible)):
            return ()
        if (
            self.borderline
            and verdict != "partial"
            and (earned >= self.borderline * possible) == (side == FEW)
        ):
            return (Reason("standard"),)
        others = student.total_score - earned, student.max_score - possible
        elsewhere = (Reason("elsewhere", (), *others),) if tally(*others) not in (side, None) else ()
        if not (reason := self._in_the_questions(student, k, side)):
            return elsewhere or (Reason(f"alike_{verdict}"),)
        return (reason,) if reason.possible else (reason, *elsewhere)

    def _in_the_questions(self, student: Student, k: int, side: str) -> Reason | None:
        """Sets aside the questions that need certain other skills, or those that are hard, or easy."""
        telling = "non-mastery" if side == FEW else "mastery"
        skills, by_skill, by_facility = set(), [0.0, 0.0], [0.0, 0.0]  # earned and possible on the rest
        for _, place, worth, marks, other_skills, cohort_scored in self.questions[k]:
            if (mark := marks.get(student.answers[place])) is None:
                continue
            if shared := [each for each in other_skills if student.verdicts[each] == telling]:
                skills.update(shared)
            else:
                by_skill = [by_skill[0] + mark, by_skill[1] + worth]
            if cohort_scored != side:
                by_facility = [by_facility[0] + mark, by_facility[1] + worth]
        names = tuple(self.attributes[each] for each in sorted(skills))
        if side == FEW:
            if tally(*by_skill) != FEW:
                return Reason("blocked" if by_skill[1] else "blocked_all", names, *by_skill)
            if tally(*by_facility) != FEW:
                return Reason("hard" if by_facility[1] else "hard_all", (), *by_facility)
        elif tally(*by_facility) != MANY:
            return Reason("easy" if by_facility[1] else "easy_all", (), *by_facility)
        elif by_skill[1] and tally(*by_skill) != MANY:  # the rest must show that it is lacking
            return Reason("helped", names, *by_skill)
        return None


def _questions(results: Results, attribute: str) -> list[Question]:
    """The questions that need the skill. Those that need the fewest others come first."""
    tables, needs = results.tables, list(results.items_of.items())
    items, legends = by("item", tables[ITEMS]), grouped(tables[ITEM_MARKS], lambda row: row.item)
    are_blanks_wrong = tables[INTAKE][0].blanks_are == "wrong"
    scored = {
        row.item: tally(
            row.correct,
            row.correct + row.incorrect + row.omitted + row.double_marked + row.blank * are_blanks_wrong,
        )
        for row in tables[ITEM_RESPONSES]
    }
    questions = (
        Question(
            item,
            items[item].position - 1,
            items[item].max_score,
            {row.symbol: row.mark for row in legends[item]},
            tuple(k for k, (name, own) in enumerate(needs) if name != attribute and item in own),
            scored.get(item),
        )
        for item in results.items_of[attribute]
    )
    return sorted(questions, key=lambda question: len(question.other_skills))
