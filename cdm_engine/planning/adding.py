"""The new questions that would help a paper most."""

from collections.abc import Iterator
from itertools import combinations, count, islice
from typing import NamedTuple

import numpy as np

from cdm_engine.arrays import BoolArray
from cdm_engine.data.qmatrix import QMatrix
from cdm_engine.kernel.threads import single_threaded_blas
from cdm_engine.planning.bank import Bank
from cdm_engine.planning.rehearsal import Forecast, Sitting, forecast
from cdm_engine.planning.worth import Pretest, merit

WIDEST = 2  # attributes of a new question, besides their prerequisites
ROOM_TO_SPARE = 0.25  # the prior's part in an attribute's variance: half of what can leave it undetermined


class Additions(NamedTuple):
    paper: Bank  # with the new questions last, the most needed first
    before: Forecast
    after: Forecast


def add_questions(paper: Bank, donors: Bank, questions: int, sitting: Sitting) -> Additions:
    """First a question on each undetermined attribute alone, until it clearly is. Then for accuracy.

    Only a rehearsal can tell what is determined. With known parameters, an attribute that goes with the
    others seems well judged, though nothing in the answers says that it does go with them.
    """
    rng, wanted = np.random.default_rng(sitting.seed), len(paper.items) + questions
    before = after = forecast(paper, sitting)
    while (left := wanted - len(paper.items)) > 0:
        is_weak = ~after.is_settled | ~before.is_settled & (after.prior_part > ROOM_TO_SPARE)
        weakest = [k for k in np.argsort(-after.prior_part, kind="stable") if is_weak[k]]
        rows = (
            paper.implied[weakest[:left]]
            if weakest
            else np.array([*_for_accuracy(paper, donors, left, sitting, rng)])
        )
        paper = paper + _new(rows, paper, donors, rng)
        after = forecast(paper, sitting)
    return Additions(paper, before, after)


def _for_accuracy(
    paper: Bank, donors: Bank, questions: int, sitting: Sitting, rng: np.random.Generator
) -> Iterator[BoolArray]:
    """One at a time, each the best given those before it."""
    implied = paper.implied
    subsets = (
        list(each) for size in range(1, WIDEST + 1) for each in combinations(range(len(implied)), size)
    )
    rows = np.unique([implied[subset].any(axis=0) for subset in subsets], axis=0)
    for _ in range(questions):
        offered = paper + _new(rows, paper, donors, rng)
        is_chosen = np.arange(len(offered.items)) < len(paper.items)
        with single_threaded_blas():
            pretest = Pretest(offered.truth(), rng, sitting.booklets)
            promised = pretest.accuracy(is_chosen) + pretest.gains(is_chosen)[~is_chosen]
        best = rows[merit(promised).argmax()]
        paper = paper + _new(best[None], paper, donors, rng)
        yield best


def _new(rows: BoolArray, paper: Bank, donors: Bank, rng: np.random.Generator) -> Bank:
    taken = {*paper.items, *donors.items}
    names = (name for number in count(1) if (name := f"new{number}") not in taken)
    return donors.imagined(QMatrix(tuple(islice(names, len(rows))), paper.qmatrix.attributes, rows), rng)
