"""The limits on a chosen paper, from what the user asked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cdm_engine.design.identifiability import MIN_ITEMS
from cdm_engine.linking.changes import FEW_ANCHORS
from cdm_engine.linking.link import FEWEST_ANCHORS
from cdm_engine.planning import Limit
from tasks.planning.item_pool import ItemPool
from tasks.wording.sentences import Words
from warehouse.errors import Refusal
from warehouse.readers.names import listing, respell

Span = tuple[float, float]
t = Words("en")


@dataclass(frozen=True)
class Specification:
    marks: Span | None = None
    per_skill: Sequence[tuple[str, Span]] = ()  # "" stands for every skill that is not named
    excluded: Sequence[str] = ()
    anchors: int | None = None  # per skill


def limits(item_pool: ItemPool, specification: Specification) -> Iterator[Limit]:
    """A default asks for no more than the bank has left. What the user states is held to."""
    items, q = np.array(item_pool.bank.items), item_pool.bank.qmatrix
    is_excluded, is_anchor = (
        np.isin(items, _excluded(item_pool, specification.excluded)),
        np.isin(items, item_pool.anchors),
    )
    if is_excluded.any():
        yield Limit(t("terminal.plan.excluded", items=items[is_excluded]), is_excluded, high=0)
    if specification.marks:
        marks = np.array([item_pool.marks[item] for item in items])
        yield Limit(t("terminal.plan.marks", span=_worded(specification.marks)), marks, *specification.marks)
    spans = _per_skill(specification.per_skill, q.attributes)
    for skill, has in zip(q.attributes, q.entries.T, strict=True):
        span = spans.get(skill) or spans.get("") or (min(MIN_ITEMS, (has & ~is_excluded).sum()), math.inf)
        yield Limit(t("terminal.plan.per_skill", span=_worded(span), skill=skill), has, *span)
        usual = min(FEW_ANCHORS, max(1, (has & is_anchor & ~is_excluded).sum()), span[1])
        least = usual if specification.anchors is None else specification.anchors
        yield Limit(t("terminal.plan.anchors", n=least, skill=skill), has & is_anchor, least)
    if specification.anchors != 0:
        yield Limit(t("terminal.plan.scale", n=FEWEST_ANCHORS), is_anchor, FEWEST_ANCHORS)


def _excluded(item_pool: ItemPool, names: Sequence[str]) -> list[str]:
    """A name that is not an item's may be several, with commas between."""
    parts = [part.strip() for name in names for part in ([name] if item_pool.find(name) else name.split(","))]
    if unknown := [name for name in parts if not item_pool.find(name)]:
        raise Refusal(f"--exclude: no linked year has an item named {listing(unknown)}.")
    return [item for name in parts for item in item_pool.find(name)]


def _per_skill(stated: Sequence[tuple[str, Span]], skills: Sequence[str]) -> dict[str, Span]:
    spans = {respell([skill], skills)[0]: span for skill, span in stated}
    if unknown := [skill for skill in spans if skill and skill not in skills]:
        raise Refusal(
            f"--per-skill: there is no skill named {listing(unknown)}. They are {listing(skills, 30)}."
        )
    return spans


def _worded(span: Span) -> str:
    low, high = span
    kind = "exactly" if low == high else "at_least" if high == math.inf else "between" if low else "at_most"
    return t(f"terminal.plan.{kind}", low=low, high=high)
