"""Student reports. Each distinct part of the page is rendered once, so a student costs only a join."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import cos, sin, tau
from typing import Any
from uuid import uuid4

from markupsafe import Markup, escape

from tasks.reports.rendering import environment, render
from tasks.reports.results import Results
from tasks.reports.roster import Student
from tasks.reports.wording import hundredths
from warehouse.schema.inputs import ITEMS

LEAST_RADAR_AXES = 3
SLOTS = ("id", "score", "level", "next", "radar", "bars", "place")


class StudentPages:
    def __init__(self, results: Results) -> None:
        self.results, self.attributes = results, list(results.attributes)
        self.places = {row.item: row.position - 1 for row in results.tables[ITEMS]}
        macros = environment(results.settings.language).get_template("student_parts.html")
        self._module = macros.make_module({"results": results})
        self._part: Callable[..., Markup] = cache(self._render_part)
        border = uuid4().hex
        slots = {name: f"{border}{name}{border}" for name in SLOTS}
        page = render("student.html", results, slots=slots)
        self._pieces = page.split(border)  # fixed text and the names of slots, in turn

    def page(self, student: Student) -> str:
        filled, pieces = self._slots(student), self._pieces.copy()
        pieces[1::2] = [filled[name] for name in pieces[1::2]]
        return "".join(pieces)

    def side_by_side(self, students: Sequence[Student]) -> str:
        columns = [{name: Markup(html) for name, html in self._slots(each).items()} for each in students]
        scores = {(each.total_score, each.answered) for each in students}
        return render("side_by_side.html", self.results, columns=columns, scores=scores)

    def _render_part(self, name: str, *arguments: Any) -> Markup:
        part: Markup = getattr(self._module, name)(*arguments)
        return part

    def _slots(self, student: Student) -> dict[str, str]:
        """HTML for each slot."""
        part, verdicts = self._part, tuple(student.verdicts)
        chances = [None if p is None else hundredths(p) for p in student.probabilities]
        return {
            "id": escape(student.student_id),
            "score": part("score", student.total_score, student.answered),
            "level": part("level", student.ability_level, hundredths(student.ability_level_probability)),
            "next": self._next(student),
            "radar": self._radar(student),
            "bars": "".join(map(partial(part, "bar"), self.attributes, verdicts, chances)),
            "place": self._place(student),
        }

    def _next(self, student: Student) -> str:
        """The next attribute, and if the exam cannot tell whether it is lacking, the next after it."""
        state, name, parts = student.state, student.next_attribute, list[str]()
        while name:
            k = self.attributes.index(name)
            parts += [self._part("next", name, student.verdicts[k], bool(parts)), self._items(student, name)]
            if student.probabilities[k] is not None or len(parts) > 2:
                break
            state = f"{state[:k]}1{state[k + 1 :]}"
            name = self.results.states[state].next_attribute
        return "".join(parts) or self._part("finished", set(student.verdicts) == {"mastery"})

    def _items(self, student: Student, attribute: str) -> str:
        marks = [(item, student.answers[self.places[item]]) for item in self.results.items_of[attribute]]
        taken = [pair for pair in marks if pair[1] != "."] or marks
        return "".join(['<ul class="chips">', *(self._part("item", *pair) for pair in taken), "</ul>"])

    def _place(self, student: Student) -> str:
        verdicts = dict(zip(self.attributes, student.verdicts, strict=True))
        gained = [step.attribute for step in self.results.path if step.attribute]
        steps = (self._part("step", name, verdicts[name], name == student.next_attribute) for name in gained)
        is_doubtful = None in student.probabilities
        sureness = "" if is_doubtful else self._part("sureness", hundredths(student.state_probability))
        summary = self._part("place", student.state, is_doubtful)
        return "".join([summary, '<ol class="steps">', *steps, "</ol>", sureness])

    def _radar(self, student: Student) -> str:
        """Over the attributes that have a probability: a corner anywhere else would look like a verdict."""
        known = {
            name: p for name, p in zip(self.attributes, student.probabilities, strict=True) if p is not None
        }
        if len(known) < LEAST_RADAR_AXES:
            return ""
        spokes = _spokes(len(known))
        corners = (f"{p * x:.0f},{p * y:.0f}" for p, (x, y) in zip(known.values(), spokes, strict=True))
        shape = f'<polygon class="shape" points="{" ".join(corners)}"/>'
        is_partial = len(known) < len(self.attributes)
        return "".join(
            [self._part("radar", tuple(known), spokes), shape, self._part("radar_end", is_partial)]
        )


@cache
def _spokes(count: int) -> tuple[tuple[float, float], ...]:
    """The ends of the radar's axes, 100 from its centre, clockwise from the top."""
    return tuple((100 * sin(tau * k / count), -100 * cos(tau * k / count)) for k in range(count))
