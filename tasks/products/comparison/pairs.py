"""Chooses the pairs of years to compare, and links each once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from cdm_engine.findings import reason
from cdm_engine.linking import Link, link_cohorts, unlinked
from tasks.analysis.models.linked_runs import STORED_LINK, LinkableRun, linkable, shared_anchors
from tasks.intake.anchors import HOW_TO_LINK
from warehouse.fingerprints import fingerprint, source_fingerprint
from warehouse.schema.diagnoses import STATE_COUNTS
from warehouse.store import Warehouse


@dataclass(frozen=True)
class LinkedPair:
    """Two years, and the link between them."""

    before: LinkableRun
    after: LinkableRun
    link: Link
    via: Sequence["LinkedPair"] = ()  # the pairs that it chains, if it does

    @property
    def years(self) -> dict[str, int]:
        return {"from_year": self.before.year, "to_year": self.after.year}


def compare_years(warehouse: Warehouse, cohorts: Sequence[LinkableRun]) -> Iterator[LinkedPair]:
    """Pairs each year with the one before it, and with the latest that shares anchors, if that is another."""
    links: dict[LinkableRun, Link] = {}
    for place, after in enumerate(cohorts):
        for before in reversed(cohorts[:place]):
            if after.link and after.is_on_standard_of(before):
                links[after] = _as_published(after.link, before, after)
            elif anchors := shared_anchors(before.paper, after.paper):
                links[after] = _link(warehouse, before, after, anchors, links.get(before))
            elif before is cohorts[place - 1]:
                why = reason(
                    "linking.nothing_shared", later=after.year, earlier=before.year, advice=HOW_TO_LINK
                )
                shared = [name for name in after.attributes if name in before.attributes and before.mastery]
                yield LinkedPair(before, after, unlinked(shared, why))
            if after in links:
                yield LinkedPair(before, after, links[after])
                break


def _as_published(link: Link, before: LinkableRun, after: LinkableRun) -> Link:
    """The link restated from each year's published mastery.

    A standard that was refitted keeps its refitted figures.
    """
    starts = before.mastery if before.link and before.method >= after.method else {}
    attributes = [
        replace(each, estimate=change.as_published(starts.get(name, change.before), after.mastery[name]))
        if (change := each.estimate) and each.is_determined and (name := each.attribute)
        else each
        for each in link.attributes
    ]
    if not link.states:
        return replace(link, attributes=attributes)
    digits = [
        pl.col("state").str.slice(k, 1) if digit != "-" else pl.lit("-")
        for k, digit in enumerate(min(link.states))
    ]
    shares = dict(
        after.read(STATE_COUNTS).group_by(pl.concat_str(digits).alias("label")).agg(pl.sum("share")).rows()
    )
    states = {
        state: each.as_published(each.before, shares.get(state, 0)) for state, each in link.states.items()
    }
    return replace(link, attributes=attributes, states=states)


def _link(
    warehouse: Warehouse, before: LinkableRun, after: LinkableRun, anchors: dict[str, str], last: Link | None
) -> Link:
    """Links a year to an earlier one on whose standard it was not published.

    The link is cached by the two calibrations, so a new year, a rollback or an amendment does not recompute
    it.
    """
    # Only the anchors of the link before it matter: the figures start from the published ones.
    last = last and Link(last.kind, [], last.anchors)

    def compute() -> bytes:
        earlier = replace(before.derive(linkable), link=last)
        return STORED_LINK.dump_json(
            link_cohorts(earlier, after.derive(linkable), anchors, after.study.linking.drift)
        )

    key = fingerprint(source_fingerprint(), before.calibration_id, after.calibration_id, last and last.stable)
    link = STORED_LINK.validate_json(warehouse.cached(key, compute))
    assert link is not None
    return link
