"""The pathway network as reports show it: over the determined skills alone.

States that differ only in the others are one profile, since the answers cannot split its students among them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from cdm_engine.pathways import frequent_states
from tasks.runtime.stored import StoredRow, Tables, by, grouped
from tasks.study.sections import FIRM_SUPPORT
from warehouse.schema.pathways import LEARNING_ORDER, PATHWAY_ROUTES, PATHWAY_STATES


@dataclass(frozen=True)
class Profile:
    state: str  # a digit for each determined skill
    students: float
    theta: float | None
    is_frequent: bool
    is_dominant: bool

    @property
    def step(self) -> int:
        return self.state.count("1")


@dataclass(frozen=True)
class PathStep:
    """A profile on a pathway. The first gains no attribute. Only the dominant path's steps have support."""

    profile: Profile
    attribute: str | None
    support: float | None

    @property
    def is_firm(self) -> bool:
        return is_firm(self.support)


@dataclass(frozen=True)
class Profiles:
    tables: Tables
    attributes: Sequence[str]  # in a stored state's order
    determined: Sequence[str]
    coverage: float

    @cached_property
    def order(self) -> list[StoredRow]:
        """The rows of `learning_order` that have a place."""
        return sorted((row for row in self.tables[LEARNING_ORDER] if row.place), key=lambda row: row.place)

    @cached_property
    def by_state(self) -> dict[str, Profile]:
        merged = grouped(self.tables[PATHWAY_STATES], lambda row: self._label(row.state))
        students = np.array([sum(row.students for row in rows) for rows in merged.values()])
        dominant = self._states(row.attribute for row in self.order)
        return {
            state: Profile(state, float(size), _mean_theta(rows), bool(is_frequent), state in dominant)
            for (state, rows), size, is_frequent in zip(
                merged.items(), students, frequent_states(students, self.coverage), strict=True
            )
        }

    @cached_property
    def path(self) -> list[PathStep]:
        steps = self.along(row.attribute for row in self.order)
        support = by("attribute", self.order)
        return [
            steps[0],
            *(PathStep(each.profile, each.attribute, support[each.attribute].support) for each in steps[1:]),
        ]

    @cached_property
    def alternatives(self) -> list[list[PathStep]]:
        """The major pathways that gain the determined skills in another order, the most populous first."""
        routes = grouped(self.tables[PATHWAY_ROUTES], lambda row: row.pathway).values()
        orders = (
            tuple(row.attribute for row in route if row.attribute in self.determined) for route in routes
        )
        dominant = tuple(row.attribute for row in self.order)
        others = [self.along(order) for order in dict.fromkeys(orders) if order != dominant]
        return sorted(others, key=students_on, reverse=True)

    @cached_property
    def edges(self) -> list[tuple[str, str]]:
        """The pairs of profiles that differ by one skill, where both are frequent or on the dominant path."""
        frequent = {state for state, profile in self.by_state.items() if profile.is_frequent}
        gains = (
            (state, f"{state[:k]}1{state[k + 1 :]}")
            for state in sorted(frequent)
            for k, digit in enumerate(state)
            if digit == "0"
        )
        dominant = pairwise(step.profile.state for step in self.path)
        return list(dict.fromkeys([*(edge for edge in gains if edge[1] in frequent), *dominant]))

    def along(self, attributes: Iterable[str | None]) -> list[PathStep]:
        gained = [name for name in attributes if name in self.determined]
        profiles = (self.by_state[state] for state in self._states(gained))
        return [
            PathStep(profile, name, None) for profile, name in zip(profiles, [None, *gained], strict=True)
        ]

    def held(self, profile: Profile) -> list[str]:
        return [name for name, digit in zip(self.determined, profile.state, strict=True) if digit == "1"]

    def in_full(self, profile: Profile) -> str:
        """The profile written as a full state, with `-` for each undetermined skill."""
        digits = dict(zip(self.determined, profile.state, strict=True))
        return "".join(digits.get(name, "-") for name in self.attributes)

    def _states(self, gained: Iterable[str | None]) -> list[str]:
        names = list(gained)
        return [
            "".join("01"[each in names[:count]] for each in self.determined)
            for count in range(len(names) + 1)
        ]

    def _label(self, state: str) -> str:
        return "".join(
            digit for digit, name in zip(state, self.attributes, strict=True) if name in self.determined
        )


def is_firm(support: float | None) -> bool:
    return (support or 0) >= FIRM_SUPPORT


def is_clear_order(supports: Sequence[float | None]) -> bool:
    """An order is concluded if at least half of its steps are firm, which is set by judgement.

    A lone skill is trivially in order, and without any there is no order.
    """
    return bool(supports) and 2 * sum(map(is_firm, supports)) >= len(supports)


def students_on(pathway: Iterable[PathStep]) -> float:
    return sum(step.profile.students for step in pathway)


def _mean_theta(states: Sequence[StoredRow]) -> float | None:
    known = [row for row in states if row.theta is not None and row.students > 0]
    return (
        sum(row.theta * row.students for row in known) / sum(row.students for row in known) if known else None
    )
