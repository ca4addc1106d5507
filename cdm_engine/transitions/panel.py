"""The same students' answers at each sitting. An anchor is one question, with one set of parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from cdm_engine.arrays import BoolArray, FloatArray, IntArray
from cdm_engine.data.categories import Categories
from cdm_engine.data.coding import MISSING
from cdm_engine.data.passages import INDEPENDENT, Passages, Testlets
from cdm_engine.data.patterns import Patterns
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.data.states import all_states
from cdm_engine.data.steps import ItemSteps
from cdm_engine.model.items import ItemModel

MISSED = -1
MOST_STATES = 1024  # the work grows with their square
BATCH_CELLS = 2**16  # students x states held at a time, per sitting and thread

Asked = tuple[int, str]  # a sitting, and an item's name there


class Sitting(NamedTuple):
    patterns: Patterns
    qmatrix: QMatrix  # with the same attributes at every sitting
    rows: IntArray | None = None  # (students,) each one's row in the table that was pooled, or MISSED
    passages: Passages = Passages()  # with the effects that the sitting's own model found


class SittingAnswers(NamedTuple):
    item_steps: ItemSteps
    rows: IntArray  # (its steps,) their places among the panel's steps
    answers: NDArray[np.int8]  # (students, items)
    testlets: Testlets = INDEPENDENT


class PanelBatch(NamedTuple):
    weights: FloatArray  # (students,)
    outcomes: list[BoolArray]  # per sitting (2, steps, students): passed, and then failed


@dataclass(frozen=True, eq=False)
class Panel:
    states: BoolArray
    required: BoolArray  # (steps, attributes)
    papers: list[SittingAnswers]
    weights: FloatArray  # (students,), with a mean of 1
    clusters: IntArray | None = None

    @classmethod
    def of(
        cls,
        sittings: Sequence[Sitting],
        anchors: Mapping[Asked, Asked],
        states: BoolArray | None = None,
        weights: FloatArray | None = None,
        clusters: IntArray | None = None,
    ) -> Self:
        """Joins sittings by `anchors`, which say where a question was asked before. Names tie nothing.

        An anchor whose row was mended differently requires all that any of its working rows does.
        """
        if len(sittings) < 2 or len({each.qmatrix.attributes for each in sittings}) > 1:
            raise ValueError("A panel needs two or more sittings with the same attributes.")
        states = all_states(len(sittings[0].qmatrix.attributes)) if states is None else states
        if len(states) > MOST_STATES:
            raise ValueError(f"At most {MOST_STATES:,} states can be followed. Restrict them by a hierarchy.")
        required: list[BoolArray] = []
        categories: list[dict[str, Categories]] = [{} for _ in sittings]
        rows: dict[Asked, range] = {}
        for question in _questions(sittings, anchors):
            known: dict[tuple[bytes, Categories | None], range] = {}
            for (t, item), common in zip(question, _common_categories(sittings, question), strict=True):
                own = categories[t][item] = common or sittings[t].patterns.categories[item]
                qmatrix = sittings[t].qmatrix.select([item])
                stated, needs = (each.step_rows({item: own}) for each in (qmatrix.stated, qmatrix))
                key = stated.tobytes(), None if common else own
                if key not in known:
                    known[key] = range(len(required), len(required) + len(needs))
                    required += list(needs)
                rows[t, item] = known[key]
                for row, each in zip(known[key], needs, strict=True):
                    required[row] = required[row] | each
        papers = [
            _paper(each, categories[t], [row for item in each.patterns.items for row in rows[t, item]])
            for t, each in enumerate(sittings)
        ]
        if len({len(each.answers) for each in papers}) > 1:
            raise ValueError("Every sitting needs a row, or MISSED, for each student.")
        weights = np.ones(len(papers[0].answers)) if weights is None else weights / weights.mean()
        return cls(states, np.array(required), papers, weights, clusters)

    def __len__(self) -> int:
        return len(self.weights)

    def of_students(self, students: IntArray) -> Self:
        weights = self.weights[students]
        return replace(
            self,
            papers=[each._replace(answers=each.answers[students]) for each in self.papers],
            weights=weights / weights.mean(),
            clusters=None if self.clusters is None else self.clusters[students],
        )

    @cached_property
    def effective_students(self) -> float:
        """Kish's effective number of students."""
        return float(len(self) / np.mean(self.weights**2))

    @cached_property
    def item_models(self) -> list[ItemModel]:
        return ItemModel.of_steps(["GDINA"] * len(self.required), self.required, self.states)

    @cached_property
    def batches(self) -> list[PanelBatch]:
        size = max(256, BATCH_CELLS // len(self.states))
        return [self._batch(slice(start, start + size)) for start in range(0, len(self), size)]

    @cached_property
    def is_tested(self) -> BoolArray:
        """(sittings, students, attributes): answered an item that requires it."""
        return np.array(
            [
                (each.answers != MISSING)[:, each.item_steps.owners] @ self.required[each.rows]
                for each in self.papers
            ]
        )

    @cached_property
    def is_anchored(self) -> BoolArray:
        """(sittings - 1, attributes): a chain of anchors that require it joins a sitting to the next."""
        is_asked = np.zeros((len(self.papers), len(self.required)), bool)
        for asked, paper in zip(is_asked, self.papers, strict=True):
            asked[paper.rows] = (paper.answers != MISSING).any(axis=0)[paper.item_steps.owners]
        parts = [connected_components((is_asked & needs) @ is_asked.T)[1] for needs in self.required.T]
        return np.asarray(np.diff(parts).T == 0)

    def _batch(self, students: slice) -> PanelBatch:
        outcomes = (each.item_steps.outcomes(each.answers[students]).T for each in self.papers)
        return PanelBatch(self.weights[students], [np.array([each == 1, each == 0]) for each in outcomes])


def joint_states(papers: Sequence[tuple[Sequence[str], BoolArray]]) -> BoolArray | None:
    """The states that every paper permits, given each one's attributes and states; None if too many.

    The attributes are in the order in which they first occur.
    """
    names, states = list[str](), np.zeros((1, 0), bool)
    for attributes, own in papers:
        is_known = np.isin(attributes, names)
        known = [names.index(name) for name in attributes if name in names]
        ours, theirs = np.nonzero((states[:, None, known] == own[:, is_known]).all(axis=2))
        if len(ours) > MOST_STATES:
            return None
        states = np.hstack([states[ours], own[theirs][:, ~is_known]])
        names += [name for name in attributes if name not in names]
    return states


def _questions(sittings: Sequence[Sitting], anchors: Mapping[Asked, Asked]) -> list[list[Asked]]:
    """Each question, as the places where it was asked."""
    first: dict[Asked, Asked] = {}
    places: dict[Asked, list[Asked]] = {}
    for asked in ((t, item) for t, each in enumerate(sittings) for item in each.patterns.items):
        if asked in anchors and not (anchors[asked] in first and anchors[asked][0] < asked[0]):
            raise ValueError(f"The anchor {asked[1]} is not an item of an earlier sitting.")
        first[asked] = first[anchors[asked]] if asked in anchors else asked
        places.setdefault(first[asked], []).append(asked)
    return list(places.values())


def _common_categories(sittings: Sequence[Sitting], question: Sequence[Asked]) -> Sequence[Categories | None]:
    """Each sitting's own categories if they differ only by a factor, or else the steps that all have."""
    own = [sittings[t].patterns.categories[item] for t, item in question]
    if len({tuple(np.round(np.divide(each.cuts, each.marks[-1] or 1), 3)) for each in own}) == 1:
        return own
    return [Categories.shared(own)] * len(own)


def _paper(sitting: Sitting, categories: Mapping[str, Categories], rows: Sequence[int]) -> SittingAnswers:
    patterns = sitting.patterns.recoded(categories)
    taken = np.arange(len(patterns.index)) if sitting.rows is None else sitting.rows
    answers = patterns.answers[patterns.index[taken]]
    answers[taken == MISSED] = MISSING
    return SittingAnswers(patterns.item_steps, np.array(rows), answers, sitting.passages.on(patterns.items))
