"""Student reports. Each distinct part of the page is rendered once, so a student costs only a join."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any
from uuid import uuid4

from markupsafe import Markup, escape

from tasks.reports.charts.radar import radar_frame, spokes
from tasks.reports.contents.evidence import Evidence, conflict
from tasks.reports.contents.headlines import cautions
from tasks.reports.contents.results import Results
from tasks.reports.contents.roster import Student, is_on_path
from tasks.reports.pages.rendering import render, template
from tasks.wording.sentences import hundredths

LEAST_RADAR_AXES = 3
REMEMBERED = 20_000  # rows of answers, at 5 kB each; the common ones come early
SLOTS = ("id", "remarks", "misfit", "score", "level", "next", "radar", "bars", "place")


class StudentPages:
    def __init__(self, results: Results, reader: str = "student") -> None:
        """The reader is the `student`, or their `teacher`."""
        self.results, self.attributes, self.evidence = results, list(results.attributes), Evidence(results)
        context = {"results": results, "is_on_path": is_on_path, "reader": reader, "radar_frame": radar_frame}
        self._module = template("student_parts.html", results.words).make_module(context)
        self._part: Callable[..., Markup] = cache(self._render_part)
        self._row, self._lesson = cache(self._render_row), lru_cache(REMEMBERED)(self._render_lesson)
        border = uuid4().hex
        slots = {name: f"{border}{name}{border}" for name in SLOTS}
        page = render("student.html", results, slots=slots, cautions=list(cautions(results, "student")))
        self._pieces = page.split(border)  # fixed text and the names of slots, in turn
        self._by_answers: dict[str, dict[str, str]] = {}  # the answers settle all but the id and remarks

    def page(self, student: Student, remarks: tuple[str, ...] = ()) -> str:
        """`remarks` are cautions about this student's row in a class list."""
        if (filled := self._by_answers.get(student.answers)) is None:
            filled = self.slots(student)
            if len(self._by_answers) < REMEMBERED:
                self._by_answers[student.answers] = filled
        filled["id"], filled["remarks"] = _heading(student), self._part("remarks", remarks)
        pieces = self._pieces.copy()
        pieces[1::2] = map(filled.__getitem__, pieces[1::2])
        return "".join(pieces)

    def _render_part(self, name: str, *arguments: Any) -> Markup:
        with self.results.words.numerals():
            part: Markup = getattr(self._module, name)(*arguments)
        return part

    def slots(self, student: Student) -> dict[str, str]:
        """HTML for each slot that the student's answers settle."""
        part, verdicts = self._part, tuple(student.verdicts)
        chances = [None if p is None else hundredths(p) for p in student.probabilities]
        chance = None if student.is_misfit or self.results.boundaries else student.ability_level_probability
        is_judged = student.is_judged
        return {
            "misfit": part("misfit", student.is_misfit),
            "score": part("score", student.total_score, student.max_score),
            "level": part("level", student.ability_level, None if chance is None else hundredths(chance)),
            "next": self._next(student) if is_judged else "",
            "radar": self._radar(chances),
            "bars": self._bars(student, chances),
            "place": part("place", verdicts, tuple(student.to_learn)) if is_judged else "",
        }

    def _bars(self, student: Student, chances: Sequence[int | None]) -> str:
        rows = map(self._row, self.attributes, student.verdicts, chances, student.earned, student.possible)
        return "".join(
            [
                html if is_whole else "".join([html, self._part("why", self.evidence.reasons(student, k))])
                for k, (html, is_whole) in enumerate(rows)
            ]
        )

    def _render_row(
        self, name: str, verdict: str, chance: int | None, earned: float, possible: float
    ) -> tuple[str, bool]:
        """A skill's row, and whether it is whole. If its marks and verdict conflict, a reason must end it."""
        is_whole = not conflict(verdict, earned, possible)
        bar = self._part("bar", name, verdict, chance)
        marks = self._part("skill_marks", name, verdict, earned, possible)
        return "".join([bar, marks, "</div>" * is_whole]), is_whole

    def _next(self, student: Student) -> str:
        if not (names := student.to_learn):
            return self._part("finished", None not in student.probabilities)
        verdict = student.verdicts[k := self.attributes.index(names[0])]
        if len(names) > 1:
            return self._part("choice", tuple(names), verdict)
        return self._lesson(
            k, verdict, "".join([student.answers[each.place] for each in self.evidence.questions[k]])
        )

    def _render_lesson(self, k: int, verdict: str, answers: str) -> str:
        chips = [
            self._part("item", question.item, question.marks[symbol], question.worth)
            for question, symbol in zip(self.evidence.questions[k], answers, strict=True)
            if symbol in question.marks
        ]
        return "".join(
            [self._part("next", self.attributes[k], verdict), '<ul class="chips">', *chips, "</ul></div>"]
        )

    def _radar(self, chances: Sequence[int | None]) -> str:
        """The radar chart, over the attributes that have a probability.

        A corner for any other would look like a verdict.
        """
        known = {name: own for name, own in zip(self.attributes, chances, strict=True) if own is not None}
        if len(known) < LEAST_RADAR_AXES:
            return ""
        corners = " ".join(map(list.__getitem__, _corners(len(known)), known.values()))
        shape, is_partial = f'<polygon class="shape" points="{corners}"/>', len(known) < len(chances)
        return "".join([self._part("radar", tuple(known)), shape, self._part("radar_end", is_partial)])


@cache
def _corners(axes: int) -> list[list[str]]:
    """The point on each axis of a radar chart for each whole percentage."""
    return [[f"{n * x / 100:.0f},{n * y / 100:.0f}" for n in range(101)] for x, y in spokes(axes)]


def _heading(student: Student) -> Markup:
    return escape(
        student.name if student.student_id in student.name else f"{student.name} · {student.student_id}"
    )


def bound(pages: Iterable[str]) -> Iterator[str]:
    """Joins students' pages into one document, in which each starts a new sheet."""
    for number, page in enumerate(pages):
        head, _, body = page.rpartition("</body>")[0].partition("<body>")
        if not number:
            yield f"{head}<body><main>"
        yield f"<article>{body.replace('<main>', '').replace('</main>', '')}</article>"
    yield "</main></body></html>"


def side_by_side(results: Results, students: Sequence[Student]) -> str:
    pages = StudentPages(results, "teacher")
    return render(
        "side_by_side.html",
        results,
        columns=[
            {name: Markup(html) for name, html in pages.slots(each).items()} | {"id": each.name}
            for each in students
        ],
        scores={(each.total_score, each.max_score) for each in students},
        cautions=list(cautions(results, "class")),
    )
