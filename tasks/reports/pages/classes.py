"""The report for the teachers of a school or a class. It names their students, and nobody else."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tasks.reports.charts.radar import short_name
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


@dataclass(frozen=True)
class Lesson:
    attribute: str
    students: list[Student]  # for whom it comes next


class ClassPages:
    def __init__(self, results: Results) -> None:
        self.results, self.cohort = results, by("attribute", results.tables[ATTRIBUTE_MASTERY])
        self.trends = GroupTrends(results, results.comparison)
        self.headings = {
            name: short_name(skill, HEADING_ROOM, 1)[0] for name, skill in results.attributes.items()
        }

    def page(self, group: GroupValues, students: list[Student]) -> str:
        results, estimates = self.results, self._estimates(group)
        students = sorted(students, key=lambda student: naturally(student.student_id.casefold()))
        needs = grouped(students, lambda student: student.next_attribute)
        order = [row.attribute for row in results.profiles.order]
        lessons = [Lesson(name, needs[name]) for name in order if name in needs]
        return render(
            "class.html",
            results,
            group=group,
            students=students,
            parts=[students[first : first + PART] for first in range(0, len(students), PART)],
            headings=self.headings,
            headlines=[
                *self._largest(lessons, len(students)),
                *self._gaps(estimates),
                *cautions(results, "class"),
            ],
            lessons=lessons,
            finished=[each for each in needs.get(None, []) if each.is_judged],
            misfits=[each for each in students if each.is_misfit and results.determined],
            columns=[results.attributes[name] for name in (*order, *results.undetermined)],
            on_path={each.student_id for each in students if is_on_path(results, each.verdicts)},
            steps=grouped((each for each in students if each.is_judged), lambda each: each.n_mastered),
            estimates=estimates,
            cohort=self.cohort,
            trend=self.trends.of(group),
        )

    def _estimates(self, group: GroupValues) -> dict[str, StoredRow]:
        """The group's stored mastery.

        A hidden group has none, and nor has one that is defined by several columns.
        """
        if len(group) != 1:
            return {}
        [(column, name)] = group.items()
        return by("attribute", self.results.group_mastery.get((column, name or None), []))

    def _largest(self, lessons: list[Lesson], size: int) -> Iterator[Headline]:
        t, attributes = self.results.words, self.results.attributes
        if lessons:
            largest = max(lessons, key=lambda lesson: len(lesson.students))
            name, count = attributes[largest.attribute].name, len(largest.students)
            yield Headline(t("class.largest", name=name, n=count, all=size), t("class.largest_detail"))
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
