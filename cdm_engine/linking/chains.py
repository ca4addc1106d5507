"""The change over several links, each of which starts where the last one ended."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from cdm_engine.findings import reason
from cdm_engine.linking.results import AttributeChange, Change, Link, Scale

BROKEN = reason("linking.broken_chain")


def chained(links: Sequence[Link]) -> Link:
    """A cohort between two links errs in them oppositely, so most of its error cancels."""
    return reduce(_joined, links)


def chained_changes(changes: Sequence[Change]) -> Change:
    return reduce(_change, changes)


def _change(first: Change, second: Change) -> Change:
    return Change(
        first.before,
        first.after + second.change,
        max(first.sampling + second.sampling - 2 * second.shared, second.sampling - second.shared),
        first.linking + second.linking,
        first.shared,
        first.offset + second.offset,
        first.is_counted,
    )


def _joined(first: Link, second: Link) -> Link:
    earlier = {each.attribute: each for each in first.attributes}
    attributes = [
        _attribute(earlier[each.attribute], each) for each in second.attributes if each.attribute in earlier
    ]
    scale = first.scale and second.scale and _scale(first.scale, second.scale)
    if not (scale or any(each.estimate for each in attributes)):
        return Link("unlinked", attributes, reason=BROKEN)
    return Link(second.kind if first.kind == second.kind else "anchored", attributes, scale=scale)


def _attribute(first: AttributeChange, second: AttributeChange) -> AttributeChange:
    if not (first.estimate and second.estimate):
        return second if first.estimate else first
    weaker = min(first, second, key=lambda each: (each.is_determined, each.anchors))
    return replace(weaker, estimate=_change(first.estimate, second.estimate))


def _scale(first: Scale, second: Scale) -> Scale:
    """The second link's errors are in the units of the cohort between the two."""
    units = np.outer([first.deviation, 1], [first.deviation, 1])
    sampling = first.sampling + units * (np.array(second.sampling) - 2 * np.array(second.shared))
    return Scale(
        first.mean + first.deviation * second.mean,
        first.deviation * second.deviation,
        sampling.tolist(),
        (first.linking + units * second.linking).tolist(),
        first.shared,
    )
