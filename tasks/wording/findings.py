"""Findings as they are stored, and the order in which a reader should meet them."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

from cdm_engine.findings import Finding

SEVERITIES = ("error", "warning", "info")
# By what the reader must do: a wrong key spoils every figure, and advice on the Q-matrix can wait.
TOPICS = (
    "key",
    "answers",
    "settings",
    "estimation",
    "skills",
    "fit",
    "linking",
    "groups",
    "items",
    "hierarchy",
    "pathways",
    "levels",
    "qmatrix",
    "statistics",
    "results",
)
# How bad a finding is beside others of its kind, from its parameters. Other kinds keep their order.
BADNESS: dict[str, Callable[[Mapping[str, Any]], float]] = {
    "key.distractor_beats": lambda own: own["option_r"] - (own["r"] or 0),
    **dict.fromkeys(("key.miskeyed", "key.beaten", "key.item_reversed", "items.dead"), lambda own: -own["r"]),
    "key.weak_part": lambda own: -own["score"],
    **dict.fromkeys(("skills.few_items", "linking.few_anchors"), lambda own: -own["n"]),
    "skills.unreliable": lambda own: -own["reliability"],
    "linking.anchor_drifted": lambda own: abs(own["drift"]),
    **dict.fromkeys(("qmatrix.needs", "qmatrix.needless"), lambda own: own["sure"]),
}
FIELDS = {field.name for field in fields(Finding)}


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Sorts findings by severity and then by topic. Ties keep their order."""
    return sorted(findings, key=lambda each: (SEVERITIES.index(each.severity), TOPICS.index(topic(each))))


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=badness, reverse=True)


def badness(finding: Finding) -> float:
    """It is 0 for a kind that has no measure, and where a figure is missing."""
    with suppress(KeyError, TypeError):
        return BADNESS[finding.code](finding.parameters)
    return 0


def topic(finding: Finding) -> str:
    return finding.code.partition(".")[0]


def encode(findings: Sequence[Finding]) -> str:
    return json.dumps(plain(findings), ensure_ascii=False)


def encode_parameters(finding: Finding) -> str:
    return json.dumps(plain(finding.parameters), ensure_ascii=False)


def decode(text: str) -> list[Finding]:
    return list(json.loads(text, object_hook=_revived))


def decode_parameters(text: str) -> dict[str, Any]:
    return dict(json.loads(text, object_hook=_revived))


def plain(value: Any) -> Any:
    """Converts a value to JSON's types. NaN and infinity become null."""
    if isinstance(value, Finding):
        return plain(vars(value))
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _revived(members: dict[str, Any]) -> Finding | dict[str, Any]:
    return Finding(**members) if members.keys() == FIELDS else members
