"""Reviews the Q-matrix against the answers, and tells the board which cells the diagnosis does not follow."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from cdm_engine import QMatrix
from cdm_engine.arrays import number
from cdm_engine.data.states import state_labels
from cdm_engine.findings import Finding, reason, warning
from cdm_engine.inference.review import FEWEST_STUDENTS, MOST_SKILLS, Change, Review, review_qmatrix
from cdm_engine.storage import qmatrix_arrays, qmatrix_from
from tasks.intake.sample import Students
from tasks.intake.scores import AnalysedQMatrix
from tasks.runtime.steps import Outputs, archive, step
from warehouse.schema.item_tests import QMATRIX_SUGGESTIONS

REVIEWED = archive("reviewed", qmatrix_arrays, qmatrix_from)  # the stated matrix, with its mended rows
ReviewedQMatrix = Annotated[QMatrix, REVIEWED]
UNREVIEWED = reason("qmatrix.unreviewed", fewest=FEWEST_STUDENTS, most=MOST_SKILLS)


@step("Validating the Q-matrix", REVIEWED, QMATRIX_SUGGESTIONS)
def validate_qmatrix(students: Students, qmatrix: AnalysedQMatrix) -> Outputs:
    review = review_qmatrix(students, qmatrix)
    yield REVIEWED, review.qmatrix
    yield QMATRIX_SUGGESTIONS, list(_suggestions(review))
    if changes := [_worded(each) for each in review.changes()]:
        yield warning("qmatrix.mended", "Q-matrix", changes=changes)


def _suggestions(review: Review) -> Iterator[dict[str, object]]:
    changes = list(review.changes())
    stated = state_labels(review.stated.rows)
    suggested = state_labels(review.rows)
    kept = (1 - np.abs(review.probabilities - review.stated.rows)).min(axis=1)
    for row, (item, item_step) in enumerate(review.stated.labels):
        own = [each for each in changes if (each.item, each.step) == (item, item_step)]
        yield {
            "item": item,
            "step": item_step,
            "stated": stated[row],
            "suggested": suggested[row],
            "is_changed": bool(own),
            "is_material": bool(own),
            "added": ", ".join(each.attribute for each in own if each.is_added) or None,
            "removed": ", ".join(each.attribute for each in own if not each.is_added) or None,
            "certainty": min((each.certainty for each in own), default=number(kept[row])),
            "stated_pvaf": None,
            "suggested_pvaf": None,
            "reason": UNREVIEWED if np.isnan(kept[row]) else None,
        }


def _worded(change: Change) -> Finding:
    item = reason("qmatrix.step", item=change.item, step=change.step) if change.step else change.item
    sure = min(change.certainty, 0.99)  # no model warrants "100%"
    if change.is_added:
        return reason("qmatrix.needs", item=item, attribute=change.attribute, sure=sure)
    return reason("qmatrix.needless", item=item, attribute=change.attribute, sure=sure)
