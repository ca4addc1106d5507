"""The report for the teachers of a school or a class. It names their students, and nobody else."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from string import ascii_lowercase

from tasks.reports.charts.canvas import text_width, words_of
from tasks.reports.charts.radar import short_name
from tasks.reports.contents.evidence import Evidence
from tasks.reports.contents.group_trend import GroupTrends
from tasks.reports.contents.headlines import Headline, cautions
from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import Student, is_on_path
from tasks.reports.pages.rendering import render
from tasks.runtime.stored import StoredRow, by, grouped
from warehouse.readers.names import naturally
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY

GroupValues = Mapping[str, str | None]  # the value of each column that its students share
PART = 50  # students in each part of the list
HEADING_ROOM = 14  # for a skill's name over its column, in units of the font's size
# The names are set horizontally if they are few and no word of them would be broken.
MOST_HORIZONTAL, WORD_ROOM = 7, 6.2
FOOTNOTES = ("standard", "blocked", "hard", "easy", "helped", "elsewhere", "alike")  # kinds of reason


@dataclass(frozen=True)
class Lesson:
    attribute: str
    students: list[Student]  # who should learn it
    own_items: list[str]  # that need no other skill
    shared_items: list[str]


@dataclass(frozen=True)
class Classroom:
    """What only a class that its teacher scored has."""

    remarks: Sequence[str]  # on their list
    incomplete: Collection[str | None]  # the ids of those whose rows have empty cells
    links: Mapping[str, str]  # to the students' pages, by id


class ClassPages:
    def __init__(self, results: Results) -> None:
        self.results, self.cohort = results, by("attribute", results.tables[ATTRIBUTE_MASTERY])
        self.trends = GroupTrends(results, results.comparison)
        self.evidence = Evidence(results)
        self.headings = {
            name: short_name(skill, HEADING_ROOM, 1)[0] for name, skill in results.attributes.items()
        }
        words = (word.strip() for heading in self.headings.values() for word in words_of(heading))
        self.are_horizontal = len(self.headings) <= MOST_HORIZONTAL and all(
            text_width(each, 1) <= WORD_ROOM for each in words
        )

    def page(self, group: GroupValues, students: list[Student], classroom: Classroom | None = None) -> str:
        """A classroom's students keep the order of their list. Others are put in order of their ids."""
        results, estimates = self.results, self._estimates(group)
        if not classroom:
            students = sorted(students, key=lambda student: naturally(student.student_id.casefold()))
        learnt = [row.attribute for row in results.profiles.order]
        order = learnt if results.order_is_clear else results.determined
        lessons, judged = self._lessons(order, students), [each for each in students if each.is_judged]
        reasons = dict(self._reasons(judged))
        return render(
            "class.html",
            results,
            group=group,
            classroom=classroom,
            students=students,
            parts=[students[first : first + PART] for first in range(0, len(students), PART)],
            headings=self.headings,
            are_horizontal=self.are_horizontal,
            headlines=[
                *cautions(results, "class"),
                *self._largest(lessons, len(students)),
                *self._gaps(estimates),
            ],
            lessons=lessons,
            finished=[each for each in judged if not each.to_learn],
            misfits=[each for each in students if each.is_misfit and results.determined],
            columns=[results.attributes[name] for name in (*order, *results.undetermined)],
            on_path={each.student_id for each in students if is_on_path(results, each.verdicts)},
            steps=grouped(judged, lambda each: each.n_mastered),
            reasons=reasons,
            letters=dict(
                zip(sorted(set(reasons.values()), key=FOOTNOTES.index), ascii_lowercase, strict=False)
            ),
            estimates=estimates,
            cohort=self.cohort,
            trend=self.trends.of(group),
        )

    def _lessons(self, order: Sequence[str], students: list[Student]) -> list[Lesson]:
        """In the order of learning if that is clear, and otherwise from the largest."""
        lessons = []
        for name in order:
            questions = self.evidence.questions[self.results.attributes[name].position - 1]
            items = grouped(questions, lambda question: bool(question.other_skills))
            own, shared = ([each.item for each in items.get(is_shared, [])] for is_shared in (False, True))
            if members := [each for each in students if name in each.to_learn]:
                lessons.append(Lesson(name, members, own, shared))
        return (
            lessons if self.results.order_is_clear else sorted(lessons, key=lambda each: -len(each.students))
        )

    def _reasons(self, students: list[Student]) -> Iterator[tuple[tuple[str, int], str]]:
        """The footnote to each verdict that its marks would not suggest, by id and by the skill's place."""
        for student, k in product(students, range(len(self.headings))):
            if reasons := self.evidence.reasons(student, k):
                yield (student.student_id, k), reasons[0].kind.partition("_")[0]

    def _estimates(self, group: GroupValues) -> dict[str, StoredRow]:
        """The group's stored mastery.

        A hidden group has none, and nor has one that is defined by several columns.
        """
        if len(group) != 1:
            return {}
        [(column, name)] = group.items()
        return by("attribute", self.results.group_mastery.get((column, name or None), []))

    def _largest(self, lessons: list[Lesson], size: int) -> Iterator[Headline]:
        t = self.results.words
        if lessons:
            count = max(len(lesson.students) for lesson in lessons)
            names = self.results.names(each.attribute for each in lessons if len(each.students) == count)
            one = "class.largest" if self.results.order_is_clear else "class.most_needed"
            lead = t("class.equally_needed" if names[1:] else one, name=t.listing(names), n=count, all=size)
            yield Headline(lead, t("class.largest_detail"))
        elif self.results.determined:
            yield Headline(t("class.no_largest"), t("class.largest_detail"))

    def _gaps(self, estimates: dict[str, StoredRow]) -> Iterator[Headline]:
        """Names the skills on which the group's interval lies wholly above or below the cohort's."""
        t, cohort = self.results.words, self.cohort
        known = [name for name in estimates if name in self.results.determined]
        sides = {
            "below": [name for name in known if estimates[name].mastery_high < cohort[name].mastery_low],
            "above": [name for name in known if estimates[name].mastery_low > cohort[name].mastery_high],
        }
        for side, names in sides.items():
            if names:
                lead = t(f"class.{side}", names=t.listing(self.results.names(names)))
                yield Headline(lead, t("class.gap_detail"))
        if known and not any(sides.values()):
            yield Headline(t("class.level"), t("class.level_detail"))
