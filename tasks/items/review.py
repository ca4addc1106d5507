"""The step that reviews every item's options."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl

from cdm_engine import QMatrix
from cdm_engine.arrays import BoolArray, FloatArray, IntArray, number
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.statistics.options import FEWEST_CHOOSERS, Choices, missing_skills, score_groups
from tasks.intake.scores import CohortMarks, Marks, analysed_qmatrix
from tasks.items.findings import option_findings
from tasks.items.options import Option, offered, sort_answers
from tasks.runtime.steps import Outputs, step
from tasks.scoring.mastery import probabilities
from warehouse.readers.answers import Answers, ItemAnswers
from warehouse.readers.codebooks import StoredAnswers, unpack
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_MASTERY
from warehouse.schema.inputs import ANSWER_CODES, SCRIPTS, STUDENTS
from warehouse.schema.item_review import ITEM_OPTIONS, OPTION_CURVES

Rows = list[dict[str, Any]]
MOST_BOOKLETS = 50  # to review one by one
CLEARLY = 0.15
NO_SKILL = {"missing_attribute": None, "lacking_share": None}


@dataclass(frozen=True, eq=False)
class Skills:
    """The determined attributes."""

    names: list[str]
    lacking: FloatArray  # (patterns, attributes)
    sole: dict[str, int]  # the items that require only one, and which


def determined_skills(
    qmatrix: Annotated[QMatrix, analysed_qmatrix],
    cohort: Annotated[pl.DataFrame, ATTRIBUTE_MASTERY],
    mastery: Annotated[pl.DataFrame, PATTERN_MASTERY],
) -> Skills:
    names = cohort.filter("is_determined")["attribute"].to_list()
    lacking = 1 - probabilities(mastery)[:, [qmatrix.attributes.index(name) for name in names]]
    needs = {
        item: np.array(qmatrix.attributes)[row]
        for item, row in zip(qmatrix.items, qmatrix.entries, strict=True)
    }
    sole = {item: names.index(own[0]) for item, own in needs.items() if len(own) == 1 and own[0] in names}
    return Skills(names, lacking, sole)


@step("Reviewing the items' options", ITEM_OPTIONS, OPTION_CURVES)
def review_items(
    scripts: Annotated[pl.DataFrame, SCRIPTS],
    codes: Annotated[pl.DataFrame, ANSWER_CODES],
    students: Annotated[pl.DataFrame, STUDENTS],
    marks: CohortMarks,
    skills: Annotated[Skills | None, determined_skills] = None,
) -> Outputs:
    """`scripts` and `students` are both in order of id."""
    cohort = _Cohort(unpack(StoredAnswers(scripts, codes)), students["pattern"].to_numpy(), marks, skills)
    with single_threaded_blas():
        reviews = [
            review
            for item in marks.symbols
            for review in cohort.reviews(item, codes.filter(item=item)["answer"].drop_nulls().to_list())
        ]
    usual = offered([Option(row["kind"], row["option"]) for row in rows] for rows in reviews)
    reviews = [_with_unchosen(rows, usual) for rows in reviews]
    options = [row for rows in reviews for row in rows]
    yield ITEM_OPTIONS, [{name: value for name, value in row.items() if name != "curve"} for row in options]
    yield OPTION_CURVES, [point for row in options for point in _curve(row)]
    yield from (finding for rows in reviews for finding in option_findings(rows))


class _Cohort:
    """A student's standing is their mean mark, each less its item's mean, so that booklets compare."""

    def __init__(self, answers: Answers, pattern: IntArray, marks: Marks, skills: Skills | None) -> None:
        self.answers, self.pattern, self.marks, self.skills = answers, pattern, marks, skills
        self.weights = answers.students["weight"].to_numpy()
        self.total, self.answered = np.zeros((2, len(marks.students)))
        for item in marks.symbols:
            centred = self._centred(item)
            self.total += np.nan_to_num(centred)
            self.answered += ~np.isnan(centred)
        self.group = score_groups((self.total / np.maximum(self.answered, 1))[pattern], self.weights)

    def reviews(self, item: str, shared: list[str]) -> Iterator[Rows]:
        """Of all who have a mark, or by booklet if the same answer is right in one and wrong in another."""
        marks = self.marks.of(item)[self.pattern]
        takers, booklets = np.flatnonzero(~np.isnan(marks)), self.answers.students["booklet_sat"]
        parts: dict[str | None, IntArray] = {None: takers}
        if 1 < booklets.n_unique() <= MOST_BOOKLETS and _vary(
            self.answers.of(item).codes[takers], marks[takers]
        ):
            own = booklets.gather(takers)
            parts = {name: takers[own.eq_missing(name).to_numpy()] for name in own.unique().sort()}
        for booklet, students in parts.items():
            if len(students):
                rows = self._review(item, students, marks[students], shared)
                yield [{"item": item, "booklet": booklet} | row for row in rows]

    def _review(
        self, item: str, students: IntArray, marks: FloatArray, shared: list[str]
    ) -> Iterator[dict[str, Any]]:
        given, top, patterns = self.answers.of(item), self.marks.maxima[item], self.pattern[students]
        options, chosen = sort_answers(ItemAnswers(given.texts, given.codes[students]), marks, top, shared)
        choices = Choices(chosen, self.weights[students], len(options))
        rest = (self.total - self._centred(item)) / np.maximum(self.answered - 1, 1)
        is_key = (choices.means(marks >= top - 1e-9) > 0.5) & (top > 0)
        groups = choices.by_group(self.group[students], self.group.max() + 1)
        is_wrong = ~is_key & np.array([option.kind != "none" for option in options])
        skills = dict(self._missing(item, choices, is_key, is_wrong, patterns))
        figures = zip(
            options, choices.students, choices.shares, choices.correlations(rest[patterns]), strict=True
        )
        for place, (option, count, share, correlation) in enumerate(figures):
            yield {
                "option": option.name,
                "kind": option.kind,
                "is_key": bool(is_key[place]),
                "students": int(count),
                "share": min(float(share), 1),
                "correlation": number(correlation),
                "curve": {n: row[place] / row.sum() for n, row in enumerate(groups, 1) if row.any()},
                **skills.get(place, NO_SKILL),
            }

    def _missing(
        self, item: str, choices: Choices, is_key: BoolArray, is_wrong: BoolArray, patterns: IntArray
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """Failing a skill of its own, an option points to the item's only one. Its students must mostly lack
        the skill, and clearly more often than those who were right."""
        if not self.skills or not is_key.any():
            return
        lacking, sole = self.skills.lacking[patterns], self.skills.sole.get(item, -1)
        for place, own in enumerate(missing_skills(choices, is_wrong, lacking)):
            skill = own if own >= 0 else sole
            if skill >= 0 and is_wrong[place] and choices.students[place] >= FEWEST_CHOOSERS:
                shares = choices.means(lacking[:, skill]).clip(0, 1)
                if shares[place] > max(0.5, shares[is_key].max() + CLEARLY):
                    yield (
                        place,
                        {"missing_attribute": self.skills.names[skill], "lacking_share": shares[place]},
                    )

    def _centred(self, item: str) -> FloatArray:
        """(patterns,)"""
        marks = self.marks.of(item)
        return marks - np.nansum(marks * self.marks.weights) / (self.marks.weights @ ~np.isnan(marks) or 1)


def _vary(codes: IntArray, marks: FloatArray) -> bool:
    """Whether the same answer earns different marks."""
    last = np.zeros(int(codes.max(initial=0)) + 1)
    last[codes] = marks
    return bool((last[codes] != marks).any())


def _with_unchosen(rows: Rows, usual: set[Option]) -> Rows:
    """An item with under three of the usual options is taken to be of another kind, as true or false is."""
    own = {Option(row["kind"], row["option"]) for row in rows}
    if len(own & usual) < 3 or not any(
        row["is_key"] and Option("option", row["option"]) in usual for row in rows
    ):
        return rows
    nobody = {"is_key": False, "students": 0, "share": 0.0, "correlation": None, **NO_SKILL}
    curve = dict.fromkeys(rows[0]["curve"], 0.0)
    unchosen = [
        rows[0] | nobody | {"kind": "option", "option": each.name, "curve": curve} for each in usual - own
    ]
    return sorted(
        rows + unchosen, key=lambda row: (row["kind"] != "option", len(row["option"]), row["option"])
    )


def _curve(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    option = {name: row[name] for name in ("item", "booklet", "option")}
    return (option | {"score_group": group, "share": share} for group, share in row["curve"].items())
