"""Next year's paper: the one that was drafted or chosen, and its forecast."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from cdm_engine import Patterns, QMatrix, pool
from cdm_engine.data.coding import MISSING
from cdm_engine.planning import (
    Bank,
    Forecast,
    InfeasibleError,
    Sitting,
    add_questions,
    choose_items,
    forecast,
)
from tasks.intake.qmatrix import read_qmatrix, refusing
from tasks.planning.limits import Specification, limits
from tasks.planning.years import ItemPool, Year
from tasks.reports.wording import Words
from warehouse.errors import Refusal
from warehouse.readers.names import listing, respell

t = Words("en")


@dataclass(frozen=True)
class Request:
    draft: Path | None = None
    choose: int | None = None
    specification: Specification = field(default_factory=Specification)
    add: int | None = None
    students: int | None = None  # as many as the stored year had, by default
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    item_pool: ItemPool
    sitting: Sitting
    paper: QMatrix  # with any added questions last
    unseen: list[str]  # the draft's questions that no linked year has set with that row
    before: Forecast  # without the added questions
    after: Forecast

    @property
    def added(self) -> tuple[str, ...]:
        return self.paper.items[len(self.paper.items) - (self.request.add or 0) :]

    @property
    def anchors(self) -> list[str]:
        return [
            item for item in self.paper.items if item in self.item_pool.anchors and item not in self.unseen
        ]


def make_plan(year: Year, item_pool: ItemPool, request: Request, say: Callable[[str], object]) -> Plan:
    paper, unseen, rng = year.bank, list[str](), np.random.default_rng(request.seed)
    if request.choose:
        say(t("terminal.plan.choosing", n=request.choose, of=len(item_pool.bank.items)))
        paper = item_pool.bank.select(_chosen(item_pool, request.choose, request))
    elif request.draft:
        paper, unseen = _drafted(read_qmatrix(request.draft, year.study), item_pool.bank, rng)
    sitting = Sitting(
        request.students or year.posterior.fit.n_students,
        None if request.choose else booklets_for(year.booklets, set(paper.items) - set(unseen)),
        request.seed,
        cache(lambda items, number: say(t("terminal.plan.rehearsing", items=items, number=number))),
    )
    with refusing("The paper"):
        if request.add:
            paper, before, after = add_questions(paper, item_pool.bank, request.add, sitting)
        else:
            before = after = forecast(paper, sitting)
    return Plan(request, item_pool, sitting, paper.qmatrix, unseen, before, after)


def _chosen(item_pool: ItemPool, count: int, request: Request) -> list[str]:
    if count > len(item_pool.bank.items):
        raise Refusal(
            f"--choose {count} is more than the {len(item_pool.bank.items)} items of the linked years."
        )
    try:
        return choose_items(
            item_pool.bank, count, list(limits(item_pool, request.specification)), request.seed
        )
    except InfeasibleError as clash:
        lines = [f"  {limit.name}" for limit in clash.limits]
        raise Refusal("\n".join([t("terminal.plan.clash", n=len(lines)), *lines])) from None


def _drafted(draft: QMatrix, bank: Bank, rng: np.random.Generator) -> tuple[Bank, list[str]]:
    """A question with a known name and row is that item. Any other is like the exam's own."""
    skills, named = bank.qmatrix.attributes, respell(draft.attributes, bank.qmatrix.attributes)
    if unknown := [name for name in named if name not in skills]:
        raise Refusal(f"The calibration has no skill named {listing(unknown)}. It has {listing(skills, 30)}.")
    draft = draft.mapped(skills, (np.array(named)[:, None] == np.array(skills)) @ bank.implied)
    if empty := [item for item, row in zip(draft.items, draft.entries, strict=True) if not row.any()]:
        raise Refusal(
            f"The draft gives no skill to {listing(empty)}. Give each question one, or leave it out."
        )
    rows = dict(zip(bank.items, bank.qmatrix.entries @ bank.implied, strict=True))
    known = {
        item: name
        for item, name, row in zip(draft.items, respell(draft.items, bank.items), draft.entries, strict=True)
        if name in rows and np.array_equal(rows[name], row)
    }
    unseen = [item for item in draft.items if item not in known]
    parts = [bank.select(list(known.values()))] if known else []
    parts += [bank.hypothetical(draft.select(unseen), rng)] if unseen else []
    return sum(parts[1:], parts[0]).select([known.get(item, item) for item in draft.items]), unseen


def booklets_for(cohort: Patterns | None, items: set[str]) -> Patterns | None:
    """A paper keeps the year's booklets if it has more of its items than any one student was given."""
    if cohort is None or len(items & set(cohort.items)) <= (cohort.answers != MISSING).sum(axis=1).max():
        return None
    return pool(cohort, items=[item for item in cohort.items if item in items])
