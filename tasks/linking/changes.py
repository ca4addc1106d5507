"""The rows that one pair of years adds to a comparison."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cdm_engine.findings import Finding, note, warning
from cdm_engine.linking import Change
from tasks.linking.cohorts import Cohort
from tasks.linking.pairs import Compared
from tasks.reports.findings import in_order
from tasks.reports.wording import Words
from tasks.runtime.rows import finding_row
from warehouse.schema.pathways import PATHWAY_ROUTES, STEP_SUPPORT

Row = dict[str, Any]


def link_rows(pair: Compared) -> Iterator[Row]:
    link = pair.link
    ability = (link.scale.mean, *link.scale.mean_interval) if link.scale else [None] * 3
    yield {
        "from_run_id": pair.before.run_id,
        "to_run_id": pair.after.run_id,
        "link": link.kind,
        "anchors": len(link.anchors),
        "drifted_anchors": sum(bool(anchor.has_drifted) for anchor in link.anchors),
        **dict(zip(("ability_change", "ability_change_low", "ability_change_high"), ability, strict=True)),
        "from_order": ", ".join(_order(pair.before, pair.attributes)),
        "to_order": ", ".join(_order(pair.after, pair.attributes)),
        "reason": link.reason,
    }


def attribute_rows(pair: Compared) -> Iterator[Row]:
    for each in pair.link.attributes:
        yield figures(pair, each.estimate, "mastery") | {
            "attribute": each.attribute,
            "linking_error": each.estimate and each.estimate.linking_error,
            "anchors": each.anchors,
            "is_determined": bool(each.estimate) and each.is_determined,
            "reason": each.reason,
        }


def anchor_rows(pair: Compared) -> Iterator[Row]:
    return map(vars, pair.link.anchors)


def state_rows(pair: Compared) -> Iterator[Row]:
    return (figures(pair, change) | {"state": state} for state, change in pair.link.states.items())


def order_rows(pair: Compared) -> Iterator[Row]:
    earlier, later = (_order(cohort, pair.attributes) for cohort in (pair.before, pair.after))
    for name in later:
        yield {
            "attribute": name,
            "from_step": list(earlier).index(name) + 1,
            "to_step": list(later).index(name) + 1,
            "from_support": earlier[name]["support"],
            "to_support": later[name]["support"],
            "is_determined": not (earlier[name]["rests_on"] or later[name]["rests_on"]),
        }


def finding_rows(pair: Compared, words: Words) -> Iterator[Row]:
    return (finding_row(finding, words) for finding in in_order(_findings(pair)))


def figures(pair: Compared, change: Change | None, quantity: str = "share") -> Row:
    return {
        "link": pair.link.kind if change else "unlinked",
        "change": change and change.change,
        "change_low": change and change.low,
        "change_high": change and change.high,
        f"from_{quantity}": change and change.before,
        f"to_{quantity}": change and change.after,
    }


def _order(cohort: Cohort, names: list[str]) -> dict[str, Row]:
    """The steps of the dominant path that gain these attributes, in order."""
    steps = cohort.folder.read(PATHWAY_ROUTES).join(
        cohort.folder.read(STEP_SUPPORT), ["pathway", "step"], "left"
    )
    return {
        row["attribute"]: row
        for row in steps.filter(pathway=1).sort("step").to_dicts()
        if row["attribute"] in names
    }


def _findings(pair: Compared) -> Iterator[Finding]:
    link = pair.link
    if link.reason:
        yield _as_warning(link.reason, "link")
    for anchor in link.anchors:
        if anchor.has_drifted:
            yield warning(
                "linking.anchor_drifted",
                anchor.item,
                item=anchor.item,
                earlier=pair.before.year,
                later=pair.after.year,
                size=anchor.drift_size,
                drift=anchor.drift,
            )
        elif anchor.reason:
            yield _as_warning(anchor.reason, anchor.item)
    for each in link.attributes:
        if each.reason and each.reason != link.reason:
            yield _as_warning(each.reason, each.attribute)
    for cohort in (pair.before, pair.after):
        if alone := [name for name in cohort.qmatrix.attributes if name not in pair.attributes]:
            yield note("linking.not_compared", "attributes", year=cohort.year, attributes=alone)


def _as_warning(reason: Finding, subject: str) -> Finding:
    return replace(reason, severity="warning", subject=subject)
