"""Student reports. Each distinct part of the page is rendered once, so a student costs only a join."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any
from uuid import uuid4

from markupsafe import Markup, escape

from tasks.reports.charts.radar import radar_frame, spokes
from tasks.reports.contents.headlines import cautions
from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import Student, is_on_path
from tasks.reports.pages.rendering import render, template
from tasks.runtime.stored import by
from tasks.wording.sentences import hundredths
from warehouse.schema.inputs import ITEM_MARKS, ITEMS

LEAST_RADAR_AXES = 3
REMEMBERED = 20_000  # rows of answers, at 5 kB each; the common ones come early
SLOTS = ("id", "misfit", "score", "level", "next", "radar", "bars", "place")


class StudentPages:
    def __init__(self, results: Results, reader: str = "student") -> None:
        """The reader is the `student`, or their `teacher`."""
        self.results, self.attributes = results, list(results.attributes)
        self.items = by("item", results.tables[ITEMS])
        self.marks = {(row.item, row.symbol): row.mark for row in results.tables[ITEM_MARKS]}
        context = {"results": results, "is_on_path": is_on_path, "reader": reader, "radar_frame": radar_frame}
        self._module = template("student_parts.html", results.words).make_module(context)
        self._part: Callable[..., Markup] = cache(self._render_part)
        border = uuid4().hex
        slots = {name: f"{border}{name}{border}" for name in SLOTS}
        page = render("student.html", results, slots=slots, cautions=list(cautions(results, "student")))
        self._pieces = page.split(border)  # fixed text and the names of slots, in turn
        self._by_answers: dict[str, dict[str, str]] = {}  # the answers settle every slot but the id

    def page(self, student: Student) -> str:
        if (filled := self._by_answers.get(student.answers)) is None:
            filled = self.slots(student)
            if len(self._by_answers) < REMEMBERED:
                self._by_answers[student.answers] = filled
        filled["id"], pieces = escape(student.student_id), self._pieces.copy()
        pieces[1::2] = [filled[name] for name in pieces[1::2]]
        return "".join(pieces)

    def _render_part(self, name: str, *arguments: Any) -> Markup:
        with self.results.words.numerals():
            part: Markup = getattr(self._module, name)(*arguments)
        return part

    def slots(self, student: Student) -> dict[str, str]:
        """HTML for each slot."""
        part, verdicts = self._part, tuple(student.verdicts)
        chances = [None if p is None else hundredths(p) for p in student.probabilities]
        chance = None if student.is_misfit or self.results.boundaries else student.ability_level_probability
        return {
            "id": escape(student.student_id),
            "misfit": part("misfit", student.is_misfit),
            "score": part("score", student.total_score, student.max_score),
            "level": part(
                "level",
                student.ability_level,
                None if chance is None else hundredths(chance),
            ),
            "next": self._next(student),
            "radar": self._radar(student),
            "bars": "".join(
                map(
                    partial(part, "bar"), self.attributes, verdicts, chances, student.earned, student.possible
                )
            ),
            "place": part("place", verdicts, student.next_attribute) if student.is_judged else "",
        }

    def _next(self, student: Student) -> str:
        if (name := student.next_attribute) is None:
            return self._part("finished", None not in student.probabilities) if student.is_judged else ""
        heading = self._part("next", name, student.verdicts[self.attributes.index(name)])
        return "".join([heading, '<ul class="chips">', *self._items(student, name), "</ul></div>"])

    def _items(self, student: Student, attribute: str) -> Iterator[str]:
        for item in map(self.items.__getitem__, self.results.items_of[attribute]):
            if (mark := self.marks.get((item.item, student.answers[item.position - 1]))) is not None:
                yield self._part("item", item.item, mark, item.max_score)

    def _radar(self, student: Student) -> str:
        """The radar chart, over the attributes that have a probability.

        A corner for any other would look like a verdict.
        """
        known = {
            name: p for name, p in zip(self.attributes, student.probabilities, strict=True) if p is not None
        }
        if len(known) < LEAST_RADAR_AXES:
            return ""
        corners = (
            f"{p * x:.0f},{p * y:.0f}" for p, (x, y) in zip(known.values(), spokes(len(known)), strict=True)
        )
        shape = f'<polygon class="shape" points="{" ".join(corners)}"/>'
        is_partial = len(known) < len(self.attributes)
        return "".join([self._part("radar", tuple(known)), shape, self._part("radar_end", is_partial)])


def side_by_side(results: Results, students: Sequence[Student]) -> str:
    pages = StudentPages(results, "teacher")
    return render(
        "side_by_side.html",
        results,
        columns=[{name: Markup(html) for name, html in pages.slots(each).items()} for each in students],
        scores={(each.total_score, each.max_score) for each in students},
        cautions=list(cautions(results, "class")),
    )
