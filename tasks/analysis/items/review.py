"""The step that reviews every item's options."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import polars as pl

from cdm_engine import QMatrix
from cdm_engine.arrays import BoolArray, FloatArray, IntArray, number
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.statistics.options import FEWEST_CHOOSERS, Choices, missing_skills, score_groups
from tasks.analysis.items.options import Option, offered, option_findings, sort_answers
from tasks.analysis.verdicts import probabilities
from tasks.intake.scores import CohortMarks, Marks, analysed_qmatrix
from tasks.runtime.steps import Outputs, Scan, step
from warehouse.readers.scoring.answers import Codes, ItemAnswers
from warehouse.readers.scoring.codebooks import unpack_items
from warehouse.readers.scoring.scores import ranked
from warehouse.schema.diagnoses import ATTRIBUTE_MASTERY, PATTERN_MASTERY
from warehouse.schema.inputs import ANSWER_CODES, SCRIPTS, STUDENTS
from warehouse.schema.item_review import ITEM_OPTIONS, OPTION_CURVES


@dataclass(frozen=True, eq=False)
class Pools:
    """Students who are alike for this analysis, pooled so that it works on far fewer rows."""

    examples: IntArray  # (pools,) one student of each
    students: FloatArray  # (pools,)
    weights: FloatArray  # (pools,) the sum of their weights
    squares: FloatArray  # (pools,) that of their squared weights
    _pool: IntArray  # (students,)
    _weight: FloatArray | None  # (students,), or None if each is 1

    @classmethod
    def by(cls, numbers: IntArray, weight: FloatArray | None) -> Self:
        """Pools the students who have the same number."""
        pool, count = ranked(numbers.astype(np.int64, copy=False), int(numbers.max()) + 1)
        examples = np.empty(count, np.intp)
        examples[pool] = np.arange(len(pool))
        students = np.bincount(pool).astype(float)
        if weight is None:
            return cls(examples, students, students, students, pool, None)
        weights, squares = (np.bincount(pool, each).astype(float) for each in (weight, weight**2))
        return cls(examples, students, weights, squares, pool, weight)

    def split(self, codes: Codes) -> Self:
        """Splits the pools, so that the students of each have the same code too."""
        if (codes.take(self.examples).take(self._pool) == codes).all():
            return self
        return self.by(self._pool * (int(codes.max()) + 1) + codes, self._weight)


OptionRows = list[dict[str, Any]]
MOST_BOOKLETS = 50  # to review one by one; by judgement, since more would swamp the review
# How much more often a distractor's students must lack a skill than those who were right. It was set by
# judgement, so that a skill that most of the cohort lacks is not named for every distractor.
LEAST_EXCESS = 0.15
NO_SKILL = {"missing_attribute": None, "lacking_share": None}


@dataclass(frozen=True, eq=False)
class DeterminedSkills:
    """The determined attributes, with each pattern's probability of lacking them."""

    names: list[str]
    lacking: FloatArray  # (patterns, attributes)
    sole: dict[str, int]  # the items that require only one, and which


def determined_skills(
    qmatrix: Annotated[QMatrix, analysed_qmatrix],
    cohort: Annotated[pl.DataFrame, ATTRIBUTE_MASTERY],
    mastery: Annotated[pl.DataFrame, PATTERN_MASTERY],
) -> DeterminedSkills:
    names = cohort.filter("is_determined")["attribute"].to_list()
    lacking = 1 - probabilities(mastery)[:, [qmatrix.attributes.index(name) for name in names]]
    needs = {
        item: np.array(qmatrix.attributes)[row]
        for item, row in zip(qmatrix.items, qmatrix.entries, strict=True)
    }
    sole = {item: names.index(own[0]) for item, own in needs.items() if len(own) == 1 and own[0] in names}
    return DeterminedSkills(names, lacking, sole)


@step("Reviewing the items' options", ITEM_OPTIONS, OPTION_CURVES)
def review_items(
    scripts: Annotated[pl.LazyFrame, Scan(SCRIPTS)],
    codes: Annotated[pl.DataFrame, ANSWER_CODES],
    students: Annotated[pl.LazyFrame, Scan(STUDENTS)],
    marks: CohortMarks,
    skills: Annotated[DeterminedSkills | None, determined_skills] = None,
) -> Outputs:
    """Describes each item's options. It relies on `scripts` and `students` both being in order of id."""
    shared = dict(codes.group_by("item").agg(pl.col("answer").drop_nulls()).rows())
    with single_threaded_blas():
        cohort, answers = _Cohort(scripts, students, marks, skills), unpack_items(scripts, codes)
        reviews = [
            review
            for item in marks.symbols
            for review in cohort.reviews(item, answers.pop(item), shared[item])
        ]
    usual = offered([Option(row["kind"], row["option"]) for row in rows] for rows in reviews)
    reviews = [_with_unchosen(rows, usual) for rows in reviews]
    options = [row for rows in reviews for row in rows]
    yield ITEM_OPTIONS, [{name: value for name, value in row.items() if name != "curve"} for row in options]
    yield OPTION_CURVES, [point for row in options for point in _curve(row)]
    yield from (finding for rows in reviews for finding in option_findings(rows))


class _Takers(NamedTuple):
    """Arrays with an entry for each pool of students who share a pattern, a booklet and an answer."""

    codes: IntArray
    patterns: IntArray
    marks: FloatArray
    students: FloatArray
    weights: FloatArray
    squares: FloatArray

    def where(self, is_kept: BoolArray) -> "_Takers":
        return self if is_kept.all() else _Takers._make(np.asarray(each)[is_kept] for each in self)


class _Cohort:
    """The students, scored by the mean of their item-centred marks, which is comparable between booklets."""

    def __init__(
        self, scripts: pl.LazyFrame, students: pl.LazyFrame, marks: Marks, skills: DeterminedSkills | None
    ):
        self.marks, self.skills = marks, skills
        self.pattern, weight = (each.to_numpy() for each in students.select("pattern", "weight").collect())
        self.pools = Pools.by(self.pattern, None if (weight == 1).all() else weight)
        self.booklets, self.booklet = _booklets(scripts)
        self.pools = self.pools.split(self.booklet)
        self.total, self.answered = np.zeros((2, len(marks.students)))
        for item in marks.symbols:
            is_answered, centred = self._centred(item)
            self.total += centred
            self.answered += is_answered
        self.group = score_groups(self.total / np.maximum(self.answered, 1), marks.weights, len(weight))

    def reviews(self, item: str, given: ItemAnswers, shared: list[str]) -> Iterator[OptionRows]:
        """Reviews one item: once, or by booklet if the same answer earns different marks in them."""
        pools = self.pools.split(given.codes)
        codes, patterns = given.codes.take(pools.examples), self.pattern.take(pools.examples).astype(np.intp)
        takers = _Takers(
            codes, patterns, self.marks.of(item).take(patterns), pools.students, pools.weights, pools.squares
        )
        has_mark = ~np.isnan(takers.marks)
        parts: dict[str | None, BoolArray] = {None: has_mark}
        if len(self.booklets) > 1 and _vary(codes[has_mark], takers.marks[has_mark]):
            own = self.booklet.take(pools.examples)
            parts = {name: has_mark & (own == number) for number, name in enumerate(self.booklets)}
        for booklet, is_theirs in parts.items():
            if is_theirs.any():
                rows = self._review(item, given.texts, takers.where(is_theirs), shared)
                yield [{"item": item, "booklet": booklet} | row for row in rows]

    def _review(
        self, item: str, texts: tuple[str, ...], takers: _Takers, shared: list[str]
    ) -> Iterator[dict[str, Any]]:
        top, patterns, marks = self.marks.maxima[item], takers.patterns, takers.marks
        options, chosen = sort_answers(ItemAnswers(texts, takers.codes), takers.students, marks, top, shared)
        choices = Choices(chosen, takers.students, takers.weights, takers.squares, len(options))
        rest = (self.total - self._centred(item)[1]) / np.maximum(self.answered - 1, 1)
        is_key = (choices.means(marks >= top - 1e-9) > 0.5) & (top > 0)
        groups = choices.by_group(self.group.take(patterns), self.group.max() + 1)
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
        """Finds the attribute that each distractor's students lack.

        If none sets a distractor apart from the others, it is the item's attribute, where the item has only
        one. Most of its students must lack it, and more often than those who were right.
        """
        if not self.skills or not is_key.any():
            return
        lacking, sole = self.skills.lacking, self.skills.sole.get(item, -1)
        found = [-1] * choices.n_options  # no skill sets an item's only wrong option apart from others
        if is_wrong.sum() > 1:
            found = missing_skills(choices, is_wrong, lacking.take(patterns, axis=0)).tolist()
        for place, own in enumerate(found):
            skill = own if own >= 0 else sole
            if skill >= 0 and is_wrong[place] and choices.students[place] >= FEWEST_CHOOSERS:
                shares = choices.means(lacking[patterns, skill]).clip(0, 1)
                if shares[place] > max(0.5, shares[is_key].max() + LEAST_EXCESS):
                    yield (
                        place,
                        {"missing_attribute": self.skills.names[skill], "lacking_share": shares[place]},
                    )

    def _centred(self, item: str) -> tuple[BoolArray, FloatArray]:
        """For each pattern, whether it has a mark on the item, and that mark less its mean, or else 0."""
        scale, symbols = self.marks.scales[item], self.marks.symbols[item].astype(np.intp)
        has_mark, weights = ~np.isnan(scale), np.bincount(symbols, self.marks.weights, len(scale))
        mean = weights[has_mark] @ scale[has_mark] / (weights[has_mark].sum() or 1)
        return has_mark.take(symbols), np.where(has_mark, scale - mean, 0).take(symbols)


def _booklets(scripts: pl.LazyFrame) -> tuple[list[str | None], IntArray]:
    """The booklets' sorted names, and the index of each student's. Over MOST_BOOKLETS count as one."""
    booklet = pl.col("booklet_sat")
    names = scripts.select(booklet.unique().sort()).collect().to_series().to_list()
    places = dict(zip(names, range(MOST_BOOKLETS), strict=False)) if len(names) <= MOST_BOOKLETS else {}
    numbers = scripts.select(booklet.replace_strict(places, default=0, return_dtype=pl.UInt8))
    return list(places), numbers.collect().to_series().to_numpy()


def _vary(codes: IntArray, marks: FloatArray) -> bool:
    """Whether the same answer earns different marks."""
    last = np.zeros(int(codes.max(initial=0)) + 1)
    last[codes] = marks
    return bool((last[codes] != marks).any())


def _with_unchosen(rows: OptionRows, usual: set[Option]) -> OptionRows:
    """Adds the paper's usual options that nobody chose on this item.

    An item that shows fewer than three of them is taken to be of another kind, such as true or false.
    """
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
