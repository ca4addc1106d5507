"""Puts an inferred order of learning to the test of what students went on to gain.

Of each attribute and the next, it asks whether those who hold the earlier gain the later more often, and
whether most who lack both and gain one gain the earlier. Quicker learners both hold and gain more, so the
first alone does not show a prerequisite. With graded skills it says only that they are nearer the later cut,
and the second depends on where the cuts lie.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from cdm_engine.arrays import BoolArray, ratio
from cdm_engine.inference.intervals import CredibleInterval, Marginals
from cdm_engine.transitions.growth import Growth

Verdict = Literal["confirmed", "contradicted", "unclear", "assumed"]


@dataclass(frozen=True)
class StepTest:
    earlier: int  # the attribute that the path has first
    later: int
    gain_with: float  # the chance of gaining the later one, for those who hold the earlier
    gain_without: float
    advantage: CredibleInterval  # their difference
    in_order: CredibleInterval  # of those who lacked both and gained one, the share who gained the earlier
    helps: Verdict  # on the advantage
    comes_first: Verdict  # on the order


def path_steps(growth: Growth, order: Sequence[int], is_measured: BoolArray) -> list[StepTest]:
    """Tests each attribute with the next, over the intervals in which both are measured, if there are any.

    A path has several steps, and one that is contradicted counts against it. So that verdict needs an
    interval at the level 1 - 0.05 / steps (Bonferroni).
    """
    figures, states, steps = growth.figures, growth.panel.states, []
    strict = 1 - 0.05 / max(len(order) - 1, 1)
    for a, b in pairwise(order):
        if not (when := is_measured[:, a] & is_measured[:, b]).any():
            continue
        gaining, lacking = (
            each[..., a, b][:, when].sum(axis=1) for each in (figures.gaining, figures.lacking)
        )
        (without, holding), first = ratio(gaining, lacking, 0).T, figures.first[:, when].sum(axis=1)
        in_order = ratio(first[:, a, b], first[:, a, b] + first[:, b, a], 0.5)
        is_assumed = not (states[:, b] & ~states[:, a]).any() or not (states[:, a] & ~states[:, b]).any()
        inflation, intervals = float(growth.inflation[[a, b]].max()), []
        verdicts: list[Verdict] = []
        for draws, even in ((holding - without, 0), (in_order, 0.5)):
            marginals = Marginals(draws.mean(axis=0), draws, inflation, is_share=bool(even))
            intervals.append(usual := marginals.interval())
            is_against = marginals.interval(strict).high < even
            found: Verdict = "confirmed" if usual.low > even else "contradicted" if is_against else "unclear"
            verdicts.append("assumed" if is_assumed else found)
        chances = float(holding.mean()), float(without.mean())
        steps.append(StepTest(a, b, *chances, intervals[0], intervals[1], verdicts[0], verdicts[1]))
    return steps
