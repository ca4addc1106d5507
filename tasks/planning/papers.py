"""Plans next year's paper: reads a draft or chooses items under constraints, and forecasts its accuracy."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from cdm_engine import Patterns, QMatrix, pool
from cdm_engine.data.coding import MISSING
from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.linking.changes import FEW_ANCHORS
from cdm_engine.linking.link import FEWEST_ANCHORS
from cdm_engine.planning import (
    Bank,
    Forecast,
    InfeasibleError,
    Limit,
    Sitting,
    add_questions,
    choose_items,
    forecast,
)
from tasks.intake.qmatrix import read_qmatrix, refusing
from tasks.planning.item_pool import CalibratedYear, ItemPool
from tasks.wording.sentences import Words
from warehouse.errors import Refusal
from warehouse.readers.names import listing, respell
from warehouse.readers.tables.passages import read_passages

Bounds = tuple[float, float]
t = Words("en")


@dataclass(frozen=True)
class Specification:
    marks: Bounds | None = None
    per_skill: Sequence[tuple[str, Bounds]] = ()  # "" stands for every skill that is not named
    excluded: Sequence[str] = ()
    anchors: int | None = None  # per skill


def limits(item_pool: ItemPool, specification: Specification) -> Iterator[Limit]:
    """The constraints on the choice of items.

    A default is relaxed to what the bank can give, but a stated one is not.
    """
    items, q = np.array(item_pool.bank.items), item_pool.bank.qmatrix
    t = Words("en", item_pool.skills)
    is_excluded = np.isin(items, _excluded(item_pool, specification.excluded))
    is_anchor = np.isin(items, item_pool.anchors)
    if is_excluded.any():
        yield Limit(t("terminal.plan.excluded", items=items[is_excluded]), is_excluded, high=0)
    if specification.marks:
        marks = np.array([item_pool.marks[item] for item in items])
        yield Limit(t("terminal.plan.marks", span=_worded(specification.marks)), marks, *specification.marks)
    spans = _per_skill(specification.per_skill, item_pool)
    for skill, has in zip(q.attributes, q.entries.T, strict=True):
        span = spans.get(skill) or spans.get("") or (min(MIN_ITEMS, (has & ~is_excluded).sum()), math.inf)
        yield Limit(t("terminal.plan.per_skill", span=_worded(span), skill=skill), has, *span)
        usual = min(FEW_ANCHORS, max(1, (has & is_anchor & ~is_excluded).sum()), span[1])
        least = usual if specification.anchors is None else specification.anchors
        yield Limit(t("terminal.plan.anchors", n=least, skill=skill), has & is_anchor, least)
    if specification.anchors != 0:
        yield Limit(t("terminal.plan.scale", n=FEWEST_ANCHORS), is_anchor, FEWEST_ANCHORS)


def _excluded(item_pool: ItemPool, names: Sequence[str]) -> list[str]:
    """The items to exclude, with the rest of their passages.

    A name that is no item's may be several names, parted by commas.
    """
    parts = [part.strip() for name in names for part in ([name] if item_pool.find(name) else name.split(","))]
    if unknown := [name for name in parts if not item_pool.find(name)]:
        raise Refusal(f"--exclude: no linked year has an item named {listing(unknown)}.")
    named = [item for name in parts for item in item_pool.find(name)]
    passages = item_pool.bank.passages.of_item
    lost = {passages.get(item) for item in named}
    return named + [item for item, passage in passages.items() if passage in lost]


def _per_skill(stated: Sequence[tuple[str, Bounds]], item_pool: ItemPool) -> dict[str, Bounds]:
    skills = item_pool.bank.qmatrix.attributes
    spans = {item_pool.attributes([skill])[0]: span for skill, span in stated}
    if unknown := [skill for skill in spans if skill and skill not in skills]:
        raise Refusal(
            f"--per-skill: there is no skill named {listing(unknown)}. They are {_skills(item_pool)}."
        )
    return spans


def _skills(item_pool: ItemPool) -> str:
    return listing(map(Words("en", item_pool.skills).skill, item_pool.bank.qmatrix.attributes), 30)


def _worded(span: Bounds) -> str:
    low, high = span
    kind = "exactly" if low == high else "at_least" if high == math.inf else "between" if low else "at_most"
    return t(f"terminal.plan.{kind}", low=low, high=high)


@dataclass(frozen=True)
class Request:
    draft: Path | None = None
    choose: int | None = None
    specification: Specification = field(default_factory=Specification)
    add: int | None = None
    students: int | None = None  # as many as the stored year had, by default
    seed: int = 0
    passages: Path | None = None  # of the draft


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    item_pool: ItemPool
    sitting: Sitting
    paper: QMatrix  # with any added questions last
    passages: Mapping[str, str]  # of its items that share one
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


def make_plan(
    year: CalibratedYear, item_pool: ItemPool, request: Request, say: Callable[[str], object]
) -> Plan:
    paper, unseen, rng = year.bank, list[str](), np.random.default_rng(request.seed)
    if request.choose:
        say(t("terminal.plan.choosing", n=request.choose, of=len(item_pool.bank.items)))
        paper = item_pool.bank.select(_chosen(item_pool, request.choose, request))
    elif request.draft:
        paper, unseen = _drafted(read_qmatrix(request.draft, year.study), item_pool, rng)
        if request.passages:
            encoding = year.study.responses.tables_encoding
            stated = read_passages(request.passages, paper.items, item_pool.bank.items, encoding)
            paper = paper.with_passages(stated, item_pool.bank)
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
    return Plan(request, item_pool, sitting, paper.qmatrix, paper.passages.of_item, unseen, before, after)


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
        raise Refusal("\n".join(_explained(clash))) from None


def _explained(clash: InfeasibleError) -> Iterator[str]:
    yield t("terminal.plan.split" if clash.needs_split else "terminal.plan.clash", n=len(clash.limits))
    yield from (f"  {limit.name}" for limit in clash.limits)
    if clash.counts:
        yield t("terminal.plan.nearest", n=len(clash.counts), first=clash.counts[0], last=clash.counts[-1])


def _drafted(draft: QMatrix, item_pool: ItemPool, rng: np.random.Generator) -> tuple[Bank, list[str]]:
    """The draft as a bank, with the names of its new questions.

    A question whose name and Q-matrix row are known keeps its parameters and its passage. Any other gets
    parameters like those of the exam's own.
    """
    bank = item_pool.bank
    skills, named = bank.qmatrix.attributes, item_pool.attributes(draft.attributes)
    if unknown := [name for name in named if name not in skills]:
        raise Refusal(f"The calibration has no skill named {listing(unknown)}. It has {_skills(item_pool)}.")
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
    """The year's booklet design, if the paper has more of its items than any one student was given."""
    if cohort is None or len(items & set(cohort.items)) <= (cohort.answers != MISSING).sum(axis=1).max():
        return None
    return pool(cohort, items=[item for item in cohort.items if item in items])
