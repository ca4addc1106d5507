"""Decides whose growth can be measured between sittings, the ability's or an attribute's, and fits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from cdm_engine.arrays import BoolArray
from cdm_engine.findings import Finding, reason
from cdm_engine.linking.link import NO_SCALE, NOT_CONVERGED
from cdm_engine.linking.results import Anchor, Link
from cdm_engine.transitions import (
    AbilityGrowth,
    Growth,
    Panel,
    Sitting,
    fit_ability_growth,
    fit_graded_growth,
    fit_growth,
    graded_throughout,
    link_sittings,
    one_ability,
)
from cdm_engine.transitions.panel import MOST_STATES, Asked, joint_states
from tasks.analysis.models.linked_runs import CURRENT_METHOD, shared_anchors
from tasks.products.growth.groups import Group, groups
from tasks.products.growth.roster import Roster, SittingRun

NO_QMATRIX = reason("linking.growth_no_qmatrix")
NO_ANCHORS = reason("linking.growth_no_anchors")
NO_STABLE_ANCHORS = reason("linking.growth_drifted")
NOBODY = reason("linking.growth_nobody")
TOO_MANY_STATES = reason("linking.growth_states", most=MOST_STATES)


class ScreenedAnchor(NamedTuple):
    earlier: int
    later: int
    anchor: Anchor
    is_used: bool


class LinkedAbilities(NamedTuple):
    """Some sittings that anchors put on one ability scale, which is that of the first of them."""

    sittings: list[int]
    growth: AbilityGrowth


def _link(before: SittingRun, after: SittingRun, anchors: Mapping[str, str]) -> Link:
    """Links two sittings. One that was published on the other's standard keeps that link."""
    if (
        after.method == CURRENT_METHOD
        and after.is_on_standard_of(before)
        and after.link
        and after.link.determined
    ):
        return after.link
    return link_sittings(before.calibration, after.calibration, anchors, after.study.linking.drift)


@dataclass(frozen=True, eq=False)
class Measured:
    """The growth of a roster's students: the anchors, the fitted model, and why any figure is missing."""

    roster: Roster

    @cached_property
    def groups(self) -> list[list[Group]]:
        return list(groups(self.roster))

    @cached_property
    def links(self) -> dict[tuple[int, int], Link]:
        """The links, by earlier and later sitting. Each goes back to every sitting that adds an anchor."""
        runs, links = self.roster.runs, {}
        for later, after in enumerate(runs):
            seen = set[str]()
            for earlier, before in reversed(list(enumerate(runs[:later]))):
                if (names := shared_anchors(before.paper, after.paper)).keys() - seen:
                    links[earlier, later] = _link(before, after, names)
                    seen |= names.keys()
        return links

    @cached_property
    def anchors(self) -> list[ScreenedAnchor]:
        """Every anchor, screened for drift against the latest earlier sitting that had it."""
        screened: dict[tuple[int, str], ScreenedAnchor] = {}
        for (earlier, later), link in self.links.items():
            for each in link.anchors:
                is_used = link.kind != "unlinked" and each.has_drifted is False
                screened.setdefault((later, each.item), ScreenedAnchor(earlier, later, each, is_used))
        return list(screened.values())

    @cached_property
    def obstacle(self) -> Finding | None:
        """Why no model can be fitted, or None if one can."""
        if not all(run.attributes for run in self.roster.runs):
            return NO_QMATRIX
        if not any(each.is_used for each in self.anchors):
            return _why_unlinked(list(self.links.values()))
        return TOO_MANY_STATES if self._states is None else None

    @cached_property
    def _states(self) -> BoolArray | None:
        fits = [run.posterior.fit for run in self.roster.runs]
        return joint_states([(fit.qmatrix.attributes, fit.states) for fit in fits])

    @cached_property
    def panel(self) -> Panel:
        ties = self._ties(range(len(self.roster.runs)))
        return Panel.of(self._sittings, ties, self._states, *self.roster.design)

    def _ties(self, sittings: Sequence[int]) -> dict[Asked, Asked]:
        """The anchors that are used among these sittings, which are numbered afresh."""
        return {
            (sittings.index(t), each.item): (sittings.index(s), each.from_item)
            for s, t, each, is_used in self.anchors
            if is_used and s in sittings and t in sittings
        }

    @cached_property
    def _sittings(self) -> list[Sitting]:
        return [self._sitting(t, run) for t, run in enumerate(self.roster.runs)]

    def _sitting(self, t: int, run: SittingRun) -> Sitting:
        fit, names = run.posterior.fit, self.roster.attributes
        qmatrix = fit.qmatrix.mapped(names, np.array(fit.qmatrix.attributes)[:, None] == np.array(names))
        patterns = run.marks.pooled(fit.items, fit.categories)
        return Sitting(patterns, qmatrix, self.roster.patterns[t], fit.passages)

    @cached_property
    def growth(self) -> Growth:
        runs, seed = self.roster.runs, self.roster.runs[-1].study.models.seed
        if graded := graded_throughout([run.posterior for run in runs]):
            return fit_graded_growth(self.panel, self._sittings, graded, self.links, seed)
        return fit_growth(self.panel, seed)

    @cached_property
    def reasons(self) -> list[list[Finding | None]]:
        """Why growth is not measured, or None, by pair of consecutive sittings and then by attribute."""
        return [
            [self.obstacle or self._reason(t, k) for k in range(len(self.roster.attributes))]
            for t in range(len(self.roster.runs) - 1)
        ]

    def _reason(self, t: int, k: int) -> Finding | None:
        name, roster = self.roster.attributes[k], self.roster
        if not roster.spans[t].any():
            return NOBODY
        if not (roster.runs[t].mastery and roster.runs[t + 1].mastery):
            bare = [label for label, run in zip(roster.labels, roster.runs, strict=True) if not run.mastery]
            return reason("linking.growth_no_verdicts", sittings=bare)
        if unsure := [roster.labels[each] for each in (t, t + 1) if name not in roster.runs[each].mastery]:
            return reason("linking.growth_undetermined", attribute=name, sittings=unsure)
        return None if self.growth.is_linked[t, k] else reason("linking.growth_unanchored", attribute=name)

    @cached_property
    def is_measured(self) -> BoolArray:
        """Whether growth is measured, as (sittings - 1, attributes)."""
        return np.array([[each is None for each in row] for row in self.reasons], bool)

    @cached_property
    def abilities(self) -> list[LinkedAbilities]:
        """The growth in ability of each set of sittings that anchors join. Usually one set has them all."""
        runs = self.roster.runs
        is_joined = np.zeros((len(runs), len(runs)), bool)
        for s, t, _, is_used in self.anchors:
            if is_used and self.links[s, t].scale and not (runs[s].shows_nothing or runs[t].shows_nothing):
                is_joined[s, t] = True
        count, parts = connected_components(is_joined, directed=False)
        sets = (np.flatnonzero(parts == part).tolist() for part in range(count))
        return [LinkedAbilities(each, self._ability_growth(each)) for each in sets if len(each) > 1]

    def _ability_growth(self, sittings: list[int]) -> AbilityGrowth:
        roster, papers = self.roster, []
        for t in sittings:
            fit = roster.runs[t].ability
            patterns = roster.runs[t].marks.pooled(fit.items, fit.categories)
            papers.append(Sitting(patterns, one_ability(fit.items), roster.patterns[t], fit.passages))
        panel = Panel.of(papers, self._ties(sittings), None, *roster.design)
        drifted = sum(bool(each.has_drifted) for s, t, each, _ in self.anchors if {s, t} <= set(sittings))
        return fit_ability_growth(panel, drifted, roster.runs[-1].study.models.seed)

    def ability_reason(self, earlier: int, later: int) -> Finding | None:
        """Why the change in ability between two sittings is not measured, or None."""
        roster = self.roster
        for sittings, growth in self.abilities:
            if earlier in sittings and later in sittings:
                return None if growth.converged else NOT_CONVERGED
        if blank := [roster.labels[t] for t in (earlier, later) if roster.runs[t].shows_nothing]:
            return reason("linking.growth_no_ability", sittings=blank)
        return _why_unlinked([link for (s, t), link in self.links.items() if s < later and earlier < t])


def _why_unlinked(links: Sequence[Link]) -> Finding:
    if any(each.has_drifted for link in links for each in link.anchors):
        return NO_STABLE_ANCHORS
    return (links[0].reason or NO_SCALE) if links else NO_ANCHORS
