"""The technical report's models: whether the diagnosing one fits, and how the others compare."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tasks.reports.contents.results import Results
from tasks.runtime.stored import StoredRow, by, grouped
from tasks.wording.findings import decode, decode_parameters
from warehouse.schema.item_tests import WALD_TESTS
from warehouse.schema.models import ABILITY_FIT, MODEL_FITS
from warehouse.schema.runs import FINDINGS
from warehouse.schema.statistics import ABSOLUTE_FIT, ITEM_FIT

DIAGNOSTIC, ABILITY = "diagnostic", "ability"
MISFITS = "item fit"  # the subject of the finding


@dataclass(frozen=True)
class ModelChoice:
    results: Results

    @cached_property
    def absolute(self) -> dict[str, StoredRow]:
        return by("model", self.results.tables[ABSOLUTE_FIT])

    @property
    def diagnostic(self) -> StoredRow | None:
        """The absolute fit of the model that diagnoses students. Without verdicts, none does."""
        return self.absolute.get(DIAGNOSTIC) if self.results.determined else None

    @property
    def verdict(self) -> str:
        """Whether that model fits, as part of a catalogue's key."""
        if self.results.fits_poorly:
            return "fits_poorly"
        return "fits" if self.diagnostic and self.diagnostic.srmsr is not None else "fit_unknown"

    @cached_property
    def item_fits(self) -> dict[str, StoredRow]:
        rows = self.results.tables[ITEM_FIT] if self.results.determined else []
        return by("item", (row for row in rows if row.model == DIAGNOSTIC))

    @cached_property
    def misfits(self) -> set[str] | None:
        """The items that the diagnosing model misfits, or None if 0.1.0 stored them only as a sentence."""
        rows = [row for row in self.results.tables[FINDINGS] if row.subject == MISFITS and self.item_fits]
        named: Any = next((decode_parameters(row.parameters).get("items") for row in rows), [])
        return None if named is None else {each.parameters["item"] for each in named}

    @cached_property
    def compared(self) -> dict[str, StoredRow]:
        """The fits by maximum likelihood, from the lowest BIC up. A Bayesian fit has no BIC to compare."""
        tables = self.results.tables
        fits = by("model", tables[MODEL_FITS]) | {ABILITY: tables[ABILITY_FIT][0]}
        return dict(sorted(fits.items(), key=lambda entry: entry[1].bic))

    @property
    def selected(self) -> str:
        return str(next(row.model for row in self.results.tables[MODEL_FITS] if row.is_selected))

    @property
    def unmeasured(self) -> list[StoredRow]:
        """For each kind of reason why a compared model lacks an index, the first row that has it."""
        rows = (row for name, row in self.absolute.items() if name in self.compared and row.reason)
        kinds = grouped(rows, lambda row: tuple(each.code for each in decode(row.reason_findings)))
        return [own[0] for own in kinds.values()]

    @cached_property
    def tested(self) -> list[str]:
        """The reduced models of the Wald tests. They are shown only if the mixed model was made of them."""
        rows = self.results.tables[WALD_TESTS] if "mixed" in self.compared else []
        return list(dict.fromkeys(row.model for row in rows))

    @property
    def findings(self) -> list[StoredRow]:
        """The findings on the Wald tests, which stand with them or not at all."""
        return [row for row in self.results.tables[FINDINGS] if row.code == "items.wald_undecided"]
