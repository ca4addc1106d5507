"""Chooses the pairs of years to compare, and links each once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from cdm_engine.findings import reason
from cdm_engine.linking import Link, link_cohorts, unlinked
from tasks.intake.anchors import HOW_TO_LINK
from tasks.linking.cohorts import Cohort, linkable, shared_anchors
from warehouse.fingerprints import fingerprint
from warehouse.store import Warehouse

STORED_LINK = TypeAdapter(Link)


@dataclass(frozen=True)
class Compared:
    before: Cohort
    after: Cohort
    link: Link

    @property
    def years(self) -> dict[str, int]:
        return {"from_year": self.before.year, "to_year": self.after.year}

    @property
    def attributes(self) -> list[str]:
        """Those that both years have."""
        return [change.attribute for change in self.link.attributes]


def compare_years(warehouse: Warehouse, cohorts: Sequence[Cohort]) -> Iterator[Compared]:
    """Each year with the one before it, and with the latest that shares anchors, if that is another."""
    for place, after in enumerate(cohorts):
        for before in reversed(cohorts[:place]):
            if anchors := shared_anchors(before, after):
                yield Compared(before, after, _link(warehouse, before, after, anchors))
                break
            if before is cohorts[place - 1]:
                shared = [name for name in after.qmatrix.attributes if name in before.qmatrix.attributes]
                why = reason(
                    "linking.nothing_shared", later=after.year, earlier=before.year, advice=HOW_TO_LINK
                )
                yield Compared(before, after, unlinked(shared, why))


def _link(warehouse: Warehouse, before: Cohort, after: Cohort, anchors: dict[str, str]) -> Link:
    """Kept by the two calibrations, so a new year, a rollback or an amendment repeats no other link."""

    def compute() -> bytes:
        drift = after.study.linking.drift
        return STORED_LINK.dump_json(
            link_cohorts(before.derive(linkable), after.derive(linkable), anchors, drift)
        )

    key = fingerprint("link", before.calibration_id, after.calibration_id)
    return STORED_LINK.validate_json(warehouse.cached(key, compute))
