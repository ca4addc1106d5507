"""The rows that one pair of years adds to a comparison."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from cdm_engine.findings import Finding, note, warning
from cdm_engine.linking import Change
from tasks.analysis.models.linked_runs import LinkableRun
from tasks.products.comparison.pairs import LinkedPair
from tasks.runtime.rows import Row, finding_row
from tasks.wording.findings import in_order
from tasks.wording.sentences import Words
from warehouse.schema.pathways import LEARNING_ORDER


def link_rows(pair: LinkedPair) -> Iterator[Row]:
    link = pair.link
    ability = (link.scale.mean, *link.scale.mean_interval) if link.scale else [None] * 3
    yield {
        "from_run_id": pair.before.run_id,
        "to_run_id": pair.after.run_id,
        "link": link.kind,
        "anchors": min(len(each.link.anchors) for each in pair.via or [pair]),
        "drifted_anchors": sum(
            bool(anchor.has_drifted) for each in pair.via or [pair] for anchor in each.link.anchors
        ),
        **dict(zip(("ability_change", "ability_change_low", "ability_change_high"), ability, strict=True)),
        "from_order": ", ".join(_order(pair.before, pair.after)),
        "to_order": ", ".join(_order(pair.after, pair.before)),
        "reason": link.reason,
    }


def attribute_rows(pair: LinkedPair) -> Iterator[Row]:
    for each in pair.link.attributes:
        row = figures(pair, each.estimate, "mastery")
        row |= {} if each.is_determined else dict.fromkeys(("change", "from_mastery", "to_mastery"))
        yield row | {
            "attribute": each.attribute,
            "linking_error": each.estimate and each.estimate.linking_error,
            "anchors": each.anchors,
            "is_determined": bool(each.estimate) and each.is_determined,
            "reason": each.reason,
        }


def anchor_rows(pair: LinkedPair) -> Iterator[Row]:
    return map(vars, pair.link.anchors)


def state_rows(pair: LinkedPair) -> Iterator[Row]:
    return (figures(pair, change) | {"state": state} for state, change in pair.link.states.items())


def order_rows(pair: LinkedPair) -> Iterator[Row]:
    earlier, later = _order(pair.before, pair.after), _order(pair.after, pair.before)
    for name in later:
        yield {
            "attribute": name,
            "from_step": list(earlier).index(name) + 1,
            "to_step": list(later).index(name) + 1,
            "from_support": earlier[name],
            "to_support": later[name],
            "is_determined": True,
        }


def finding_rows(pair: LinkedPair, words: Words) -> Iterator[Row]:
    return (
        finding_row(finding, words)
        for finding in in_order([*_of_chain(pair)] if pair.via else [*_findings(pair)])
    )


def figures(pair: LinkedPair, change: Change | None, quantity: str = "share") -> Row:
    return {
        "link": pair.link.kind if change else "unlinked",
        **interval(change),
        f"from_{quantity}": change and min(max(change.before, 0), 1),
        f"to_{quantity}": change and min(max(change.after, 0), 1),
    }


def interval(change: Change | None, most: float = 1) -> Row:
    ends = (
        [min(max(each, -most), most) for each in (change.change, change.low, change.high)]
        if change
        else [None] * 3
    )
    return dict(zip(("change", "change_low", "change_high"), ends, strict=True))


def _order(cohort: LinkableRun, other: LinkableRun) -> dict[str, float]:
    """The attributes that both years determine, in the first one's order of learning, with their support."""
    rows = cohort.read(LEARNING_ORDER).drop_nulls("place").sort("place").select("attribute", "support").rows()
    return {name: support for name, support in rows if name in other.mastery}


def _findings(pair: LinkedPair) -> Iterator[Finding]:
    link = pair.link
    if link.reason:
        yield _as_warning(link.reason, "link")
    if link.kind != "unlinked" and not pair.after.is_on_standard_of(pair.before):
        yield warning("linking.other_standard", "standard", earlier=pair.before.year, later=pair.after.year)
    for anchor in link.anchors:
        item, earlier, later = anchor.item, pair.before.year, pair.after.year
        if anchor.has_drifted and anchor.step:
            yield warning(
                "linking.step_drifted", item, item=item, earlier=earlier, later=later, step=anchor.step
            )
        elif anchor.has_drifted:
            yield warning(
                "linking.anchor_drifted",
                item,
                item=item,
                earlier=earlier,
                later=later,
                size=anchor.drift_size,
                drift=anchor.drift,
            )
        elif anchor.reason:
            yield _as_warning(anchor.reason, anchor.item)
    for each in link.attributes:
        if each.reason and each.reason != link.reason:
            yield _as_warning(each.reason, each.attribute)
    for cohort, other in permutations((pair.before, pair.after)):
        if alone := [name for name in cohort.attributes if name not in other.attributes]:
            yield note("linking.not_compared", "attributes", year=cohort.year, attributes=alone)


def _of_chain(pair: LinkedPair) -> Iterator[Finding]:
    yield note("linking.chained", "link", years=[each.before.year for each in pair.via[1:]])
    if pair.link.reason:
        yield _as_warning(pair.link.reason, "link")
    yield from {repr(finding): finding for each in pair.via for finding in _findings(each)}.values()


def _as_warning(reason: Finding, subject: str) -> Finding:
    return replace(reason, severity="warning", subject=subject)
