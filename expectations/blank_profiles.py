"""Figures that show blanks whose meaning must not be guessed."""

import json
from collections import Counter
from typing import Any

import numpy as np

from warehouse.readers.layout.account import Layout
from warehouse.readers.scoring.answers import Kind
from warehouse.readers.scoring.blanks import lacks_zeros
from warehouse.readers.scoring.outcomes import by_form
from warehouse.readers.scoring.scores import Scores

FEWEST_ITEMS, FEWEST_STOPPING = 6, 5


def blank_profile(scores: Scores, layout: Layout) -> dict[str, Any]:
    """All null once the study file says what a blank is."""
    design, settings = scores.design, scores.paper.settings
    if settings.blank != "auto" or not scores.count(Kind.BLANK):
        return {}
    is_right_wrong = all(len(each.marks) == 2 for each in scores.marked.values())
    if (is_right_wrong or not design.has_booklets) and lacks_zeros(scores.answers.items, scores.paper):
        return {"lacks_zeros": True}
    if design.has_booklets:
        has_choice = bool(design.electives and design.common_skips)  # then any skip shows that blanks differ
        return {
            "common_skips": design.common_skips,
            "has_electives": has_choice,
            "electives": _as_setting(scores),
        }
    if design.electives:
        return {"has_electives": True, "electives": _as_setting(scores)}
    return {"stopped_share": None if settings.trailing_blanks else _stopped_share(scores, layout)}


def _as_setting(scores: Scores) -> str | None:
    """The electives that the blanks suggest, in TOML."""
    tables = []
    for places, choose in scores.design.electives:
        options = [[scores.items[place] for place in option] for option in places]
        items = json.dumps([each if len(each) > 1 else each[0] for each in options], ensure_ascii=False)
        tables.append(items if choose == 1 else f"{{ items = {items}, choose = {choose} }}")
    return f"[{', '.join(tables)}]" if tables else None


def _stopped_share(scores: Scores, layout: Layout) -> float:
    """Students who left the last two items blank, beyond those who left two early ones."""
    key, students = scores.paper.key, Counter[str]()
    for booklet, holders in by_form(scores.answers.students, key):
        in_order = (
            key.booklets.get(booklet, {})
            if key.has_booklets
            else max((each.items for each in layout.tables.values()), key=len)
        )
        order = [item for item in in_order if item in scores.legends]
        if len(order) >= FEWEST_ITEMS:
            for name, pair in (("last", order[-2:]), ("early", order[1:3])):
                is_blank = [scores.marked[item].outcomes[holders] == Kind.BLANK for item in pair]
                students[name] += int(np.count_nonzero(is_blank[0] & is_blank[1]))
    excess = students["last"] - students["early"]
    return excess / scores.answers.students.height if excess >= FEWEST_STOPPING else 0.0
